package opt

import (
	"errors"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/state"
)

// SGDConfig holds the settings of [SGD]. The zero value is plain gradient descent.
type SGDConfig struct {
	_ [0]func()

	Momentum, Dampening, WeightDecay float64

	// Nesterov needs a Momentum and no Dampening.
	Nesterov bool
}

// SGD is stochastic gradient descent:
//
//	g ← g + WeightDecay·w
//	b ← Momentum·b + (1−Dampening)·g    (b ← g in a parameter's first step)
//	w ← w − lr·b                        (Nesterov: w − lr·(g + Momentum·b))
//
// Without Momentum there is no b, and w ← w − lr·g.
type SGD[A grad.Float] engine[A]

// NewSGD returns SGD for ps.
func NewSGD[A grad.Float](ps *grad.Params[A], cfg SGDConfig) (*SGD[A], error) {
	invalid := errors.Join(
		amount[A]("Momentum", cfg.Momentum),
		share("Dampening", cfg.Dampening),
		amount[A]("WeightDecay", cfg.WeightDecay),
		require(!cfg.Nesterov || cfg.Momentum > 0, "Momentum", "above 0 for Nesterov", cfg.Momentum),
		require(!cfg.Nesterov || cfg.Dampening == 0, "Dampening", "0 for Nesterov", cfg.Dampening),
	)
	e, err := newEngine(ps, rule[A]{
		name:    "sgd",
		kernel:  kernels.OpSGD,
		moments: [maxMoments]string{nameIf(cfg.Momentum > 0, "momentum_buffer")},
		constants: func(op *kernels.Op[A], c clock, lr float64) {
			op.Enable(kernels.SGDL2, cfg.WeightDecay > 0)
			op.Enable(kernels.SGDHeavy, cfg.Momentum > 0 && !cfg.Nesterov)
			op.Enable(kernels.SGDNesterov, cfg.Nesterov)
			op.Set(kernels.SGDDecay, cfg.WeightDecay)
			op.Set(kernels.SGDMomentum, cfg.Momentum)
			op.Set(kernels.SGDRate, lr)
			if op.Set(kernels.SGDGain, 1); c.step > 1 {
				op.Set(kernels.SGDGain, 1-cfg.Dampening)
			}
		},
	}, invalid)
	return (*SGD[A])(e), err
}

// Params returns the parameters that Step updates.
func (o *SGD[A]) Params() *grad.Params[A] { return (*engine[A])(o).public() }

// Check returns the error that Step would.
func (o *SGD[A]) Check(g *grad.Gradients[A], lr float64) error { return (*engine[A])(o).check(g, lr) }

// Step applies g at the learning rate lr.
func (o *SGD[A]) Step(g *grad.Gradients[A], lr float64) error { return (*engine[A])(o).step(g, lr) }

// State makes the momentum and the step counts a [state.Part].
func (o *SGD[A]) State(r *state.Registry) { (*engine[A])(o).state(r) }
