package opt

import (
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// RAdamConfig holds the settings of [RAdam]. Start from [DefaultRAdam].
type RAdamConfig struct {
	_ [0]func()

	Beta1, Beta2, Eps, WeightDecay float64

	// DecoupledWeightDecay applies the decay to the weights, as AdamW does, instead
	// of adding it to the gradient.
	DecoupledWeightDecay bool
}

// DefaultRAdam returns betas of 0.9 and 0.999, an Eps of 1e-8 and no decay.
func DefaultRAdam() RAdamConfig { return RAdamConfig{Beta1: 0.9, Beta2: 0.999, Eps: 1e-8} }

// RAdam is [Adam] with a built-in warmup, which lasts while v rests on few
// gradients (Liu et al. 2020). It has Adam's decay, m and v, and refuses the same
// gradients. In a parameter's step t:
//
//	ρ∞ = 2/(1−Beta2) − 1
//	ρ  = ρ∞ − 2t·Beta2ᵗ/(1−Beta2ᵗ)
//	r  = √((ρ−4)·(ρ−2)·ρ∞ / ((ρ∞−4)·(ρ∞−2)·ρ))
//	w ← w − lr/(1−Beta1ᵗ) · m                                 (while ρ ≤ 5)
//	w ← w − lr/(1−Beta1ᵗ) · m · r·√(1−Beta2ᵗ)/(√v + Eps)      (afterwards)
type RAdam[A grad.Float] struct {
	_     [0]func()
	radam engine[A]
}

func radamRule[A grad.Float](cfg RAdamConfig) rule.Rule[A] {
	adam := AdamConfig{Beta1: cfg.Beta1, Beta2: cfg.Beta2, Eps: cfg.Eps, WeightDecay: cfg.WeightDecay}
	shared, limit := adamConstants[A](adam, cfg.DecoupledWeightDecay), 2/(1-cfg.Beta2)-1
	return adamLike("RAdam", adam, rule.Elementwise(kernels.OpAdamVariant, func(op *kernels.Op[A], c *rule.Clock, lr float64) {
		shared(op, c, lr)
		rate, eps, correction := lr/(1-c.Powers[0]), cfg.Eps, 1-c.Powers[1]
		if rho := limit - 2*float64(c.Step)*c.Powers[1]/correction; rho > 5 {
			rate *= math.Sqrt(correction * (rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
		} else {
			op.Enable(kernels.AdamVariantWithoutRoot, true)
			eps = 1
		}
		op.Set(kernels.AdamEps, eps)
		op.Set(kernels.AdamRate, rate)
	}))
}
