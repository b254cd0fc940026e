package opt

import (
	"errors"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// AdadeltaConfig holds the settings of [Adadelta]. Start from [DefaultAdadelta].
type AdadeltaConfig struct {
	_ [0]func()

	Rho, Eps, WeightDecay float64
}

// DefaultAdadelta returns a Rho of 0.9, an Eps of 1e-6 and no decay.
func DefaultAdadelta() AdadeltaConfig { return AdadeltaConfig{Rho: 0.9, Eps: 1e-6} }

// Adadelta scales each element by the size of its recent steps over that of its
// recent gradients (Zeiler 2012). Its usual learning rate is 1.
//
//	g ← g + WeightDecay·w
//	v ← Rho·v + (1−Rho)·g²
//	δ ← g·√(a + Eps)/√(v + Eps)
//	a ← Rho·a + (1−Rho)·δ²
//	w ← w − lr·δ
//
// It refuses, with [grad.ErrNonFinite], a gradient whose squared norm overflows A.
type Adadelta[A grad.Float] struct {
	_        [0]func()
	adadelta engine[A]
}

func adadeltaRule[A grad.Float](cfg AdadeltaConfig) rule.Rule[A] {
	constants := func(op *kernels.Op[A], _ *rule.Clock, lr float64) {
		op.Enable(kernels.AdadeltaL2, cfg.WeightDecay > 0)
		op.Set(kernels.AdadeltaDecay, cfg.WeightDecay)
		op.Set(kernels.AdadeltaRho, cfg.Rho)
		op.Set(kernels.AdadeltaGain, 1-cfg.Rho)
		op.Set(kernels.AdadeltaEps, max(cfg.Eps, kernels.MinNormal[A]())) // It stands in for a v that was stored as 0.
		op.Set(kernels.AdadeltaRate, lr)
	}
	return rule.Rule[A]{
		Name: "adadelta",
		Invalid: errors.Join(
			checkFraction("Rho", cfg.Rho),
			checkEps[A](cfg.Eps, "DefaultAdadelta"),
			rule.Amount[A]("WeightDecay", cfg.WeightDecay),
		),
		Arrays:  []rule.Array{{Name: "square_avg"}, {Name: "acc_delta"}},
		Squares: true,
		Passes:  []rule.Pass[A]{rule.Elementwise(kernels.OpAdadelta, constants)},
	}
}
