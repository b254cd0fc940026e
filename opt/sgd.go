package opt

import (
	"errors"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/state"
)

// SGDConfig holds the settings of [SGD]. The zero value is plain gradient descent.
type SGDConfig struct {
	_ [0]func()

	Momentum, Dampening, WeightDecay float64

	// Nesterov needs a Momentum and no Dampening.
	Nesterov bool

	// Moments is the precision in which the momentum is stored.
	Moments Precision
}

// SGD is stochastic gradient descent:
//
//	g ← g + WeightDecay·w
//	b ← Momentum·b + (1−Dampening)·g    (b ← g in a parameter's first step)
//	w ← w − lr·b                        (Nesterov: w − lr·(g + Momentum·b))
//
// Without Momentum there is no b, and w ← w − lr·g.
type SGD[A grad.Float] struct {
	_   [0]func()
	sgd engine[A]
}

// NewSGD returns SGD for ps.
func NewSGD[A grad.Float](ps *grad.Params[A], cfg SGDConfig) (*SGD[A], error) {
	o := new(SGD[A])
	return start(o, &o.sgd, ps, cfg)
}

// SetConfig changes the settings between steps. Turning Momentum on starts b at
// 0, and turning it off drops b. Moments cannot change.
func (o *SGD[A]) SetConfig(cfg SGDConfig) error { return orZero(o).sgd.setConfig(cfg) }

func (c SGDConfig) rule(size int) rule.Any {
	return rule.For(size, c, sgdRule[float32], sgdRule[float64])
}

func sgdRule[A grad.Float](cfg SGDConfig) rule.Rule[A] {
	constants := func(op *kernels.Op[A], c *rule.Clock, lr float64) {
		op.Enable(kernels.SGDL2, cfg.WeightDecay > 0)
		op.Enable(kernels.SGDHeavy, cfg.Momentum > 0 && !cfg.Nesterov)
		op.Enable(kernels.SGDNesterov, cfg.Nesterov)
		op.Set(kernels.SGDDecay, cfg.WeightDecay)
		op.Set(kernels.SGDMomentum, cfg.Momentum)
		op.Set(kernels.SGDRate, lr)
		op.Set(kernels.SGDGain, 1)
		if c.Step > 1 {
			op.Set(kernels.SGDGain, 1-cfg.Dampening)
		}
	}
	return rule.Rule[A]{
		Name: "sgd",
		Invalid: errors.Join(
			rule.Amount[A]("Momentum", cfg.Momentum),
			checkFraction("Dampening", cfg.Dampening),
			rule.Amount[A]("WeightDecay", cfg.WeightDecay),
			require(!cfg.Nesterov || cfg.Momentum > 0, "Momentum", "above 0 for Nesterov", cfg.Momentum),
			require(!cfg.Nesterov || cfg.Dampening == 0, "Dampening", "0 for Nesterov", cfg.Dampening),
			cfg.Moments.check(),
		),
		Fixed:  cfg.Moments.fixed(),
		Arrays: []rule.Array{cfg.Moments.array("momentum_buffer").If(cfg.Momentum > 0)},
		Passes: []rule.Pass[A]{rule.Elementwise(cfg.Moments.kernel(kernels.OpSGD, kernels.OpSGDBFloat16), constants)},
	}
}

// Params returns the parameters that Step updates.
func (o *SGD[A]) Params() *grad.Params[A] { return orZero(o).sgd.Params() }

// Check returns the error that Step would.
func (o *SGD[A]) Check(g *grad.Gradients[A], lr float64) error { return orZero(o).sgd.Check(g, lr) }

// Step applies g at the learning rate lr.
func (o *SGD[A]) Step(g *grad.Gradients[A], lr float64) error { return orZero(o).sgd.Step(g, lr) }

// State makes the momentum and the step counts a [state.Part].
func (o *SGD[A]) State(r *state.Registry) { orZero(o).sgd.State(r) }
