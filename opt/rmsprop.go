package opt

import (
	"errors"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/state"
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
type RMSprop[A grad.Float] engine[A]

// NewRMSprop returns RMSprop for ps.
func NewRMSprop[A grad.Float](ps *grad.Params[A], cfg RMSpropConfig) (*RMSprop[A], error) {
	invalid := errors.Join(
		beta("Alpha", cfg.Alpha),
		epsilon[A](cfg.Eps, "DefaultRMSprop"),
		amount[A]("Momentum", cfg.Momentum),
		amount[A]("WeightDecay", cfg.WeightDecay),
	)
	e, err := newEngine(ps, rule[A]{
		name:    "rmsprop",
		kernel:  kernels.OpRMSprop,
		moments: [maxMoments]string{"square_avg", nameIf(cfg.Centered, "grad_avg"), nameIf(cfg.Momentum > 0, "momentum_buffer")},
		squares: true,
		constants: func(op *kernels.Op[A], _ clock, lr float64) {
			op.Enable(kernels.RMSpropL2, cfg.WeightDecay > 0)
			op.Enable(kernels.RMSpropCentered, cfg.Centered)
			op.Enable(kernels.RMSpropHeavy, cfg.Momentum > 0)
			op.Set(kernels.RMSpropDecay, cfg.WeightDecay)
			op.Set(kernels.RMSpropAlpha, cfg.Alpha)
			op.Set(kernels.RMSpropGain, 1-cfg.Alpha)
			op.Set(kernels.RMSpropEps, cfg.Eps)
			op.Set(kernels.RMSpropMomentum, cfg.Momentum)
			op.Set(kernels.RMSpropRate, lr)
		},
	}, invalid)
	return (*RMSprop[A])(e), err
}

// Params returns the parameters that Step updates.
func (o *RMSprop[A]) Params() *grad.Params[A] { return (*engine[A])(o).public() }

// Check returns the error that Step would.
func (o *RMSprop[A]) Check(g *grad.Gradients[A], lr float64) error {
	return (*engine[A])(o).check(g, lr)
}

// Step applies g at the learning rate lr.
func (o *RMSprop[A]) Step(g *grad.Gradients[A], lr float64) error { return (*engine[A])(o).step(g, lr) }

// State makes the averages and the step counts a [state.Part].
func (o *RMSprop[A]) State(r *state.Registry) { (*engine[A])(o).state(r) }
