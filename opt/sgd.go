package opt

import (
	"errors"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// SGDConfig holds the settings of [SGD]. The zero value is plain gradient descent.
type SGDConfig struct {
	_ [0]func()

	Momentum, Dampening, WeightDecay float64

	// Nesterov needs a Momentum and no Dampening.
	Nesterov bool

	// Moments is the precision in which the momentum is stored. SetConfig cannot change it.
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
