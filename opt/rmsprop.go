package opt

import (
	"errors"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// RMSpropConfig holds the settings of [RMSprop]. Start from [DefaultRMSprop].
type RMSpropConfig struct {
	_ [0]func()

	Alpha, Eps, Momentum, WeightDecay float64

	// Centered divides by the gradient's standard deviation instead of its root mean square.
	Centered bool
}

// DefaultRMSprop returns an Alpha of 0.99, an Eps of 1e-8, and everything else off.
func DefaultRMSprop() RMSpropConfig { return RMSpropConfig{Alpha: 0.99, Eps: 1e-8} }

// RMSprop divides the gradient by a running measure of its size:
//
//	g ← g + WeightDecay·w
//	v ← Alpha·v + (1−Alpha)·g²
//	m ← Alpha·m + (1−Alpha)·g       (Centered; otherwise m is 0)
//	b ← Momentum·b + g/(√max(v − m², 0) + Eps)
//	w ← w − lr·b
//
// It refuses, with [grad.ErrNonFinite], a gradient whose squared norm overflows A.
type RMSprop[A grad.Float] struct {
	_       [0]func()
	rmsprop engine[A]
}

func rmspropRule[A grad.Float](cfg RMSpropConfig) rule.Rule[A] {
	floor := rootFloor[A](FullPrecision, 1-cfg.Alpha)
	constants := func(op *kernels.Op[A], _ *rule.Clock, lr float64) {
		op.Enable(kernels.RMSpropL2, cfg.WeightDecay > 0)
		op.Enable(kernels.RMSpropCentered, cfg.Centered)
		op.Enable(kernels.RMSpropHeavy, cfg.Momentum > 0)
		op.Enable(kernels.RMSpropFloored, cfg.Eps < floor)
		op.Set(kernels.RMSpropDecay, cfg.WeightDecay)
		op.Set(kernels.RMSpropAlpha, cfg.Alpha)
		op.Set(kernels.RMSpropGain, 1-cfg.Alpha)
		op.Set(kernels.RMSpropEps, cfg.Eps)
		op.Set(kernels.RMSpropFloor, floor)
		op.Set(kernels.RMSpropMomentum, cfg.Momentum)
		op.Set(kernels.RMSpropRate, lr)
	}
	return rule.Rule[A]{
		Name: "rmsprop",
		Invalid: errors.Join(
			checkBeta("Alpha", cfg.Alpha),
			checkEps[A](cfg.Eps, "DefaultRMSprop"),
			rule.Amount[A]("Momentum", cfg.Momentum),
			rule.Amount[A]("WeightDecay", cfg.WeightDecay),
		),
		Arrays: []rule.Array{
			{Name: "square_avg"},
			rule.Array{Name: "grad_avg"}.If(cfg.Centered),
			rule.Array{Name: "momentum_buffer"}.If(cfg.Momentum > 0),
		},
		Squares: true,
		Passes:  []rule.Pass[A]{rule.Elementwise(kernels.OpRMSprop, constants)},
	}
}
