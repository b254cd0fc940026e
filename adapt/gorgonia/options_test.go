package gorgonia_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"gorgonia.org/gorgonia"

	fold "github.com/gradfold/gradfold/adapt/gorgonia"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// gap returns the largest difference in a weight after ten steps of each solver.
func gap(t *testing.T, a, b gorgonia.Solver) (largest float64) {
	first, second := newNetwork[float64](t, samples, "dual values"), newNetwork[float64](t, samples, "dual values")
	// The scalar is left out, as Gorgonia treats scalars differently.
	first.model, second.model = first.model[:2], second.model[:2]
	first.train(a, 0, 10)
	second.train(b, 0, 10)
	for i, w := range second.weights() {
		largest = max(largest, math.Abs(w-first.weights()[i]))
	}
	return largest
}

// These are the rows of the tables in docs/adapters.md.
func TestGorgoniasOptionsTranslateAsDocumented(t *testing.T) {
	const r, decay, n, c = 0.05, 0.1, 4, 0.02
	rate, l2, batch, clip := gorgonia.WithLearnRate(r), gorgonia.WithL2Reg(decay), gorgonia.WithBatchSize(n), gorgonia.WithClip(c)
	ourSGD := func(cfg opt.SGDConfig, acc grad.Config) gorgonia.Solver {
		return fold.NewSolver(opt.NewSGD[float64], cfg, opt.Constant(r), acc)
	}
	ourAdam := func(weightDecay float64, acc grad.Config) gorgonia.Solver {
		return fold.NewSolver(opt.NewAdam[float64], opt.AdamConfig{Beta1: 0.8, Beta2: 0.95, Eps: 1e-4, WeightDecay: weightDecay}, opt.Constant(r), acc)
	}
	theirAdam := func(more ...gorgonia.SolverOpt) gorgonia.Solver {
		return gorgonia.NewAdamSolver(append(more, rate, gorgonia.WithBeta1(0.8), gorgonia.WithBeta2(0.95), gorgonia.WithEps(1e-4))...)
	}
	// With a tiny Eps it does not matter on which side of the root it is added.
	ourRMSprop := func(weightDecay float64, acc grad.Config) gorgonia.Solver {
		return fold.NewSolver(opt.NewRMSprop[float64], opt.RMSpropConfig{Alpha: 0.9, Eps: 1e-15, WeightDecay: weightDecay}, opt.Constant(r), acc)
	}
	theirRMSProp := func(more ...gorgonia.SolverOpt) gorgonia.Solver {
		return gorgonia.NewRMSPropSolver(append(more, rate, gorgonia.WithRho(0.9), gorgonia.WithEps(1e-30))...)
	}
	none, scaled, clamped := grad.Config{}, grad.Config{Scale: 1.0 / n}, grad.Config{Scale: 1.0 / n, MaxValue: c}

	for name, pair := range map[string][2]gorgonia.Solver{
		"Vanilla, batch and clip":  {gorgonia.NewVanillaSolver(rate, batch, clip), ourSGD(opt.SGDConfig{}, clamped)},
		"Vanilla, L2 and batch":    {gorgonia.NewVanillaSolver(rate, l2, batch), ourSGD(opt.SGDConfig{WeightDecay: decay / n}, scaled)},
		"Momentum, batch and clip": {gorgonia.NewMomentum(rate, gorgonia.WithMomentum(0.7), batch, clip), ourSGD(opt.SGDConfig{Momentum: 0.7}, clamped)},
		"Adam, batch and clip":     {theirAdam(batch, clip), ourAdam(0, clamped)},
		"Adam, L2 and batch":       {theirAdam(l2, batch), ourAdam(decay/n, scaled)},
		"RMSProp ignores batch":    {theirRMSProp(batch), ourRMSprop(0, none)},
		"AdaGrad ignores options":  {gorgonia.NewAdaGradSolver(rate, l2, batch, clip), gorgonia.NewAdaGradSolver()},
	} {
		assert.Less(t, gap(t, pair[0], pair[1]), 1e-12, name)
	}
	for name, pair := range map[string][2]gorgonia.Solver{
		"Momentum, L2":         {gorgonia.NewMomentum(rate, l2), ourSGD(opt.SGDConfig{Momentum: 0.9, WeightDecay: decay}, none)},
		"RMSProp, L2":          {theirRMSProp(l2), ourRMSprop(decay, none)},
		"RMSProp, clip":        {theirRMSProp(clip), ourRMSprop(0, grad.Config{MaxValue: c})},
		"Vanilla, L2 and clip": {gorgonia.NewVanillaSolver(rate, l2, batch, clip), ourSGD(opt.SGDConfig{WeightDecay: decay / n}, clamped)},
	} {
		assert.Greater(t, gap(t, pair[0], pair[1]), 1e-4, name)
	}
}
