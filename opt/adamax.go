package opt

import (
	"errors"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// AdamaxConfig holds the settings of [Adamax]. Start from [DefaultAdamax].
type AdamaxConfig struct {
	_ [0]func()

	Beta1, Beta2, Eps, WeightDecay float64
}

// DefaultAdamax returns betas of 0.9 and 0.999, an Eps of 1e-8 and no decay.
func DefaultAdamax() AdamaxConfig { return AdamaxConfig{Beta1: 0.9, Beta2: 0.999, Eps: 1e-8} }

// Adamax is Adam with a decaying maximum in place of the root mean square (Kingma
// and Ba 2015). In a parameter's step t:
//
//	g ← g + WeightDecay·w
//	m ← Beta1·m + (1−Beta1)·g
//	u ← max(Beta2·u, |g| + Eps)
//	w ← w − lr/(1−Beta1ᵗ) · m/u
type Adamax[A grad.Float] struct {
	_      [0]func()
	adamax engine[A]
}

func adamaxRule[A grad.Float](cfg AdamaxConfig) rule.Rule[A] {
	constants := func(op *kernels.Op[A], c *rule.Clock, lr float64) {
		op.Enable(kernels.AdamaxL2, cfg.WeightDecay > 0)
		op.Set(kernels.AdamaxDecay, cfg.WeightDecay)
		op.Set(kernels.AdamaxBeta1, cfg.Beta1)
		op.Set(kernels.AdamaxGain1, 1-cfg.Beta1)
		op.Set(kernels.AdamaxBeta2, cfg.Beta2)
		op.Set(kernels.AdamaxEps, max(cfg.Eps, kernels.MinNormal[A]())) // This keeps u from being subnormal.
		op.Set(kernels.AdamaxRate, lr/(1-c.Powers[0]))
	}
	return rule.Rule[A]{
		Name: "adamax",
		Invalid: errors.Join(
			checkBeta("Beta1", cfg.Beta1),
			checkBeta("Beta2", cfg.Beta2),
			checkEps[A](cfg.Eps, "DefaultAdamax"),
			rule.Amount[A]("WeightDecay", cfg.WeightDecay),
		),
		Arrays: []rule.Array{{Name: "exp_avg"}, {Name: "exp_inf"}},
		Betas:  []float64{cfg.Beta1},
		Passes: []rule.Pass[A]{rule.Elementwise(kernels.OpAdamax, constants)},
	}
}
