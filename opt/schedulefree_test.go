package opt_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

func averageOf[A grad.Float](o opt.Averager, w grad.Param[A, grad.Dyn]) (x []A) {
	check(o.WithAverage(func() error {
		x = slices.Clone(w.Data())
		return nil
	}))
	return x
}

// The paper's algorithm keeps x and z, and weights the steps directly. Here the
// rate starts at 0, and Beta1 starts at 0 and changes twice.
func TestScheduleFreeFollowsItsPaper(t *testing.T) {
	ps, w := single([]float64{0})
	cfg := opt.ScheduleFreeConfig{Beta2: 0.9, Eps: 0.01, WeightLRPower: 2, WeightStepPower: 1.5}
	o := must(opt.NewScheduleFree(ps, cfg))
	w.Data()[0] = 3 // Weights may be set after the optimizer is made.
	x, z, v, total, highest := 3.0, 3.0, 0.0, 0.0, 0.0
	for n := 1.0; n <= 60; n++ {
		cfg.Beta1 = []float64{0, 0.95, 0.5, 0.5}[int(n/20)]
		require.NoError(t, o.SetConfig(cfg))
		require.InDelta(t, x, averageOf(o, w)[0], 1e-13, "step %v", n)

		lr, g := 0.1*math.Mod(n-1, 7), w.Data()[0]+math.Sin(n)
		v, highest = 0.9*v+0.1*g*g, max(highest, lr)
		z -= lr * g / (math.Sqrt(v/(1-math.Pow(0.9, n))) + 0.01)
		if weight := highest * highest * math.Pow(n, 1.5); weight > 0 {
			total += weight
			x += weight / total * (z - x)
		}
		step(t, o, lr, w.Dense([]float64{g}))
		require.InDelta(t, cfg.Beta1*x+(1-cfg.Beta1)*z, w.Data()[0], 1e-13, "step %v", n)
	}
}

func TestScheduleFreePutsTheTrainingWeightsBack(t *testing.T) {
	ps, w := single(noise[float32](0, 40), 10, 4)
	o := must(opt.NewScheduleFree(ps, opt.DefaultScheduleFree()))
	assert.Equal(t, w.Data(), averageOf(o, w), "before any step")
	noisySteps(t, o, w, 1, 9)
	before, x, g := dump(ps, o), averageOf(o, w), gradients(ps, w.Dense(noise[float32](1, 40)))
	require.NotEqual(t, w.Data(), x)

	failure := errors.New("no data")
	assert.Same(t, failure, o.WithAverage(func() error {
		assert.Equal(t, x, averageOf(o, w), "nested")
		assert.Equal(t, x, w.Data(), "after a nested call")
		assert.ErrorIs(t, o.Check(g, 1), grad.ErrConfig)
		assert.ErrorIs(t, o.Step(g, 1), grad.ErrConfig)
		assert.ErrorIs(t, state.Export(func([]state.Item, map[string]string) error { return nil }, o), grad.ErrConfig)
		clear(w.Data())
		return failure
	}))
	assert.Panics(t, func() { _ = o.WithAverage(func() error { panic("in f") }) })
	assert.ErrorIs(t, o.WithAverage(nil), grad.ErrConfig)
	assert.Equal(t, before, dump(ps, o))

	y := slices.Clone(w.Data())
	require.NoError(t, o.WithAverage(func() error { return ps.Rebind("w", append(slices.Clone(w.Data()), 1, 2, 3, 4)) }))
	assert.Equal(t, append(y, 1, 2, 3, 4), w.Data())
	assert.Equal(t, append(x, 1, 2, 3, 4), averageOf(o, w))
}
