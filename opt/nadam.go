package opt

import (
	"errors"
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/exact"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// NAdamConfig holds the settings of [NAdam]. Start from [DefaultNAdam].
type NAdamConfig struct {
	_ [0]func()

	Beta1, Beta2, Eps, WeightDecay float64

	// MomentumDecay is the pace at which μ rises from Beta1/2 to Beta1.
	MomentumDecay float64

	// DecoupledWeightDecay applies the decay to the weights, as AdamW does, instead
	// of adding it to the gradient.
	DecoupledWeightDecay bool
}

// DefaultNAdam returns betas of 0.9 and 0.999, an Eps of 1e-8, a MomentumDecay of
// 0.004 and no weight decay.
func DefaultNAdam() NAdamConfig {
	return NAdamConfig{Beta1: 0.9, Beta2: 0.999, Eps: 1e-8, MomentumDecay: 0.004}
}

// NAdam is [Adam] with Nesterov momentum (Dozat 2016). It has Adam's decay, m and
// v, and refuses the same gradients. In a parameter's step t:
//
//	μ(t) = Beta1·(1 − 0.96^(t·MomentumDecay)/2)
//	P(t) = μ(1)·μ(2)·…·μ(t)
//	u ← μ(t+1)·m/(1−P(t+1)) + (1−μ(t))·g/(1−P(t))
//	w ← w − lr·u/(√(v/(1−Beta2ᵗ)) + Eps)
type NAdam[A grad.Float] struct {
	_     [0]func()
	nadam engine[A]
}

func nadamRule[A grad.Float](cfg NAdamConfig) rule.Rule[A] {
	adam := AdamConfig{Beta1: cfg.Beta1, Beta2: cfg.Beta2, Eps: cfg.Eps, WeightDecay: cfg.WeightDecay}
	shared := adamConstants[A](adam, cfg.DecoupledWeightDecay)
	mu := func(step int) float64 {
		return float64(cfg.Beta1 * (1 - float64(0.5*exact.Power(0.96, float64(step)*cfg.MomentumDecay))))
	}
	r := adamLike("NAdam", adam, rule.Elementwise(kernels.OpAdamVariant, func(op *kernels.Op[A], c *rule.Clock, lr float64) {
		shared(op, c, lr)
		product, next := c.Scalars[0], mu(c.Step+1)
		ofM, ofG := next/(1-float64(product*next)), (1-mu(c.Step))/(1-product)
		// The kernel steps along (1−Beta1)·g + Lookahead·m. It is g that has the fixed
		// factor, because that of m can be 0.
		unit := ofG / (1 - cfg.Beta1)
		op.Enable(kernels.AdamVariantNesterov, true)
		op.Set(kernels.AdamVariantLookahead, ofM/unit)
		op.Set(kernels.AdamRate, lr*math.Sqrt(1-c.Powers[1])*unit)
	}))
	r.Invalid = errors.Join(r.Invalid, rule.Amount[A]("MomentumDecay", cfg.MomentumDecay))
	r.Scalars = []rule.Scalar{{Name: "mu_product", Initial: 1}}
	r.Advance = func(c *rule.Clock, _ float64) { c.Scalars[0] = kernels.Flush(c.Scalars[0] * mu(c.Step)) }
	return r
}
