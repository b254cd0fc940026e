package opt

import (
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// LAMBConfig holds the settings of [LAMB]. Start from [DefaultLAMB].
type LAMBConfig struct {
	_ [0]func()

	Beta1, Beta2, Eps, WeightDecay float64
}

// DefaultLAMB returns betas of 0.9 and 0.999, an Eps of 1e-6 and no decay, as Optax does.
func DefaultLAMB() LAMBConfig { return LAMBConfig{Beta1: 0.9, Beta2: 0.999, Eps: 1e-6} }

// LAMB is AdamW with each parameter's step scaled to the norm of its weights, which
// keeps large batches stable (You et al. 2020). It has the m and v of [Adam], and
// refuses the same gradients. In a parameter's step t:
//
//	u ← m/(1−Beta1ᵗ) / (√(v/(1−Beta2ᵗ)) + Eps) + WeightDecay·w
//	w ← w − lr·‖w‖/‖u‖ · u          (the ratio is 1 if either norm is 0)
//
// For a sparse gradient, both norms are of the rows that it has.
type LAMB[A grad.Float] struct {
	_    [0]func()
	lamb engine[A]
}

func lambRule[A grad.Float](cfg LAMBConfig) rule.Rule[A] {
	adam := AdamConfig{Beta1: cfg.Beta1, Beta2: cfg.Beta2, Eps: cfg.Eps, WeightDecay: cfg.WeightDecay}
	constants := adamConstants[A](adam, true)

	// The first pass finds the norms and writes nothing. The second is an AdamW step.
	measure := rule.Elementwise(kernels.OpLAMBNorms, func(op *kernels.Op[A], c *rule.Clock, _ float64) {
		constants(op, c, 1)
		op.Set(kernels.LAMBNormsDecay, cfg.WeightDecay)
	})
	descend := rule.Each(func(s *rule.Step[A], u *rule.Update[A]) {
		op := s.NewOp(kernels.OpAdam)
		constants(op, &u.Clock, finite(s.LR*trustRatio(u.Result[0], u.Result[1])))
		s.Add(op, u)
	})
	return adamLike("LAMB", adam, measure, descend)
}

// trustRatio takes the squared norms of the weights and of the update.
func trustRatio(weights, update float64) float64 {
	if weights > 0 && update > 0 {
		return finite(math.Sqrt(finite(weights)) / math.Sqrt(finite(update)))
	}
	return 1
}
