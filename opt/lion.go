package opt

import (
	"errors"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// LionConfig holds the settings of [Lion]. Start from [DefaultLion].
type LionConfig struct {
	_ [0]func()

	Beta1, Beta2, WeightDecay float64

	// Moments is the precision in which m is stored. SetConfig cannot change it.
	Moments Precision
}

// DefaultLion returns betas of 0.9 and 0.99, and no decay.
func DefaultLion() LionConfig { return LionConfig{Beta1: 0.9, Beta2: 0.99} }

// Lion moves each weight by the learning rate, in the direction of a blend of
// gradient and momentum (Chen et al. 2023):
//
//	w ← w·(1 − lr·WeightDecay) − lr·sign(Beta1·m + (1−Beta1)·g)
//	m ← Beta2·m + (1−Beta2)·g
type Lion[A grad.Float] struct {
	_    [0]func()
	lion engine[A]
}

func lionRule[A grad.Float](cfg LionConfig) rule.Rule[A] {
	constants := func(op *kernels.Op[A], _ *rule.Clock, lr float64) {
		op.Set(kernels.LionBeta1, cfg.Beta1)
		op.Set(kernels.LionGain1, 1-cfg.Beta1)
		op.Set(kernels.LionBeta2, cfg.Beta2)
		op.Set(kernels.LionGain2, 1-cfg.Beta2)
		op.Set(kernels.LionShrink, 1-float64(lr*cfg.WeightDecay))
		op.Set(kernels.LionRate, lr)
	}
	return rule.Rule[A]{
		Name: "lion",
		Invalid: errors.Join(
			checkBeta("Beta1", cfg.Beta1),
			checkBeta("Beta2", cfg.Beta2),
			rule.Amount[A]("WeightDecay", cfg.WeightDecay),
			cfg.Moments.check(),
		),
		Fixed:  cfg.Moments.fixed(),
		Arrays: []rule.Array{cfg.Moments.array("exp_avg")},
		Passes: []rule.Pass[A]{rule.Elementwise(cfg.Moments.kernel(kernels.OpLion, kernels.OpLionBFloat16), constants)},
	}
}
