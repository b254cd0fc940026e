package opt

import (
	"errors"
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// FTRLConfig holds the settings of [FTRL]. Start from [DefaultFTRL].
type FTRLConfig struct {
	_ [0]func()

	// InitialSum is where the sum of squares starts, and Beta is added to its root.
	// One given to SetConfig counts for all rows, as if they had started from it.
	InitialSum, Beta float64

	// L1 and L2 are the strengths of the penalties. L1 sets weights to exactly 0.
	L1, L2 float64

	// L2Shrinkage is an L2 penalty that is added to each gradient, and so acts only
	// on the rows that have one.
	L2Shrinkage float64
}

// DefaultFTRL returns an InitialSum of 0.1 and everything else off, as Keras does.
func DefaultFTRL() FTRLConfig { return FTRLConfig{InitialSum: 0.1} }

// FTRL is FTRL-Proximal, for large sparse linear models (McMahan et al. 2013). It
// has the arithmetic of Keras's Ftrl at the usual power of −0.5. With h the highest
// learning rate so far:
//
//	σ ← (√(n + g²) − √n)/h          (n starts at InitialSum)
//	n ← n + g²
//	z ← z + lr/h·(g + 2·L2Shrinkage·w) − σ·w
//	w ← −sign(z)·max(|z| − L1, 0) / ((√n + Beta)/h + 2·L2)
//
// Each step computes a weight afresh from z and n, so most of an initial weight is
// lost in its first step. Keras has lr in place of h, with which a decaying rate takes
// the weights to 0. A step at the rate 0 leaves w, z and n as they are.
//
// It refuses, with [grad.ErrNonFinite], a gradient whose squared norm overflows A.
type FTRL[A grad.Float] struct {
	_    [0]func()
	ftrl engine[A]
}

func ftrlRule[A grad.Float](cfg FTRLConfig) rule.Rule[A] {
	floor := rootFloor[A](FullPrecision, 1)
	pass := rule.Elementwise(kernels.OpFTRL, func(op *kernels.Op[A], c *rule.Clock, lr float64) {
		highest := c.Scalars[0]
		op.Enable(kernels.FTRLFloored, math.Sqrt(cfg.InitialSum) < floor)
		op.Set(kernels.FTRLInitialSum, cfg.InitialSum)
		op.Set(kernels.FTRLMaxSum, (kernels.Max[A]()-cfg.InitialSum)*0.999) // This leaves room for rounding.
		op.Set(kernels.FTRLShrinkage, 2*cfg.L2Shrinkage)
		op.Set(kernels.FTRLGain, lr/highest)
		op.Set(kernels.FTRLHigh, cfg.L1)
		op.Set(kernels.FTRLLow, -cfg.L1)
		op.Set(kernels.FTRLEps, cfg.Beta+float64(2*cfg.L2*highest))
		op.Set(kernels.FTRLFloor, floor)
		op.Set(kernels.FTRLRate, highest)
		op.Set(kernels.FTRLInverseRate, 1/highest)
	})
	return rule.Rule[A]{
		Name: "ftrl",
		Invalid: errors.Join(
			rule.Amount[A]("InitialSum", cfg.InitialSum),
			rule.Amount[A]("Beta", cfg.Beta),
			rule.Amount[A]("L1", cfg.L1),
			rule.Amount[A]("L2", cfg.L2),
			rule.Amount[A]("L2Shrinkage", cfg.L2Shrinkage),
		),
		Arrays:  []rule.Array{{Name: "sum"}, {Name: "linear"}}, // The sum is n − InitialSum.
		Scalars: []rule.Scalar{{Name: "lr_max", Optional: true}},
		Advance: func(c *rule.Clock, lr float64) { c.Scalars[0] = max(c.Scalars[0], lr) },
		Squares: true,
		Passes: []rule.Pass[A]{func(s *rule.Step[A]) {
			if A(s.LR) > 0 {
				pass(s)
			}
		}},
	}
}
