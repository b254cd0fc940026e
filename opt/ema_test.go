package opt_test

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/internal/pool/pooltest"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

func withEMA[A grad.Float](inner opt.Optimizer[A], decay float64) *opt.EMA[A] {
	return must(opt.NewEMA(inner, opt.EMAConfig{Decay: decay}))
}

// averagedWeights returns all weights, end to end, as they are inside WithAverage.
func averagedWeights[A grad.Float](a opt.Averager, ps *grad.Params[A]) (all []A) {
	check(a.WithAverage(func() error {
		for p := range ps.All() {
			all = append(all, p.Data()...)
		}
		return nil
	}))
	return all
}

func TestEMAByHandWithRowsGrowthAndAResume(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) {
		ps, w := single([]float64{8, 8})
		e := withEMA(plainSGD(ps), 0.75)
		assert.Equal(t, []float64{8, 8}, averagedWeights(e, ps))
		step(t, e, 1, w.Rows([]int{0}, []float64{8})) // w = 0, 8
		assert.Equal(t, []float64{0, 8}, averagedWeights(e, ps))
		step(t, e, 1, w.Dense([]float64{-16, 8})) // w = 16, 0
		check(ps.Rebind("w", append(w.Data(), 5)))
		assert.Equal(t, []float64{4, 6, 5}, averagedWeights(e, ps))

		path := save(t, ps, e)
		ps, w = single(make([]float64, 3))
		e = withEMA(plainSGD(ps), 0.75)
		require.NoError(t, checkpoint.Load(path, ps, e))
		step(t, e, 1, w.Rows([]int{2}, []float64{2})) // The averages of the other rows move too.
		assert.Equal(t, []float64{7, 4.5, 3}, averagedWeights(e, ps))

		require.NoError(t, e.SetConfig(opt.EMAConfig{Decay: 0.5}))
		step(t, e, 1)
		assert.Equal(t, []float64{11.5, 2.25, 3}, averagedWeights(e, ps))
		assert.Equal(t, []float64{16, 0, 3}, w.Data())
	})
}

func TestTheFloat32AverageOfConstantWeightsDoesNotDrift(t *testing.T) {
	ps, w := single(noise[float32](1, 100))
	e := withEMA(plainSGD(ps), 0.9999)
	for range 1000 {
		step(t, e, 1)
	}
	assert.Equal(t, w.Data(), averagedWeights(e, ps))
}

func TestWhateverHappensInsideWithAverageChangesNothing(t *testing.T) {
	ps, w := single([]float64{1})
	e := withEMA(plainSGD(ps), 0.5)
	g := gradients(ps, w.Dense([]float64{1}))
	check(errors.Join(e.Step(g, 1), e.Step(g, 1)))
	before, path, failure := dump(ps, e), save(t, ps, e), errors.New("in f")

	assert.ErrorIs(t, e.WithAverage(func() error {
		assert.Equal(t, []float64{-0.5}, averagedWeights(e, ps))
		assert.ErrorIs(t, e.Check(g, 1), grad.ErrConfig)
		assert.ErrorIs(t, e.Step(g, 1), grad.ErrConfig)
		assert.ErrorContains(t, checkpoint.Save(path, ps, e), "inside WithAverage")
		assert.ErrorContains(t, checkpoint.Load(path, ps, e), "inside WithAverage")
		w.Data()[0] = 99
		check(ps.Rebind("w", []float64{98}))
		return failure
	}), failure)
	assert.Panics(t, func() { check(e.WithAverage(func() error { panic("in f") })) })
	assert.ErrorIs(t, e.WithAverage(nil), grad.ErrConfig)
	assert.ErrorIs(t, e.Step(g, -1), grad.ErrConfig)
	assert.Equal(t, before, dump(ps, e))
}

func TestAveragerOfReachesEveryPartThroughEveryWrapper(t *testing.T) {
	ps, w := single([]float64{0})
	b, plain := must(ps.Add("b", []float64{0})), must(ps.Add("plain", []float64{0}))
	d := must(opt.NewDelayed(must(opt.Join[float64](
		must(opt.ScaleLR(withEMA(plainSGD(only(ps, "w")), 0.5), 2)),
		must(opt.NewSparse(withEMA(withEMA(plainSGD(only(ps, "b")), 0), 0.75), opt.DefaultSparse())),
		plainSGD(only(ps, "plain")),
	)), opt.DefaultDelayed()))
	for range 2 {
		down := []float64{-4}
		require.NoError(t, d.Push(pull(d), gradients(ps, w.Dense(down), b.Dense(down), plain.Dense(down)), 1))
	}
	a, ok := opt.AveragerOf(d)
	require.True(t, ok)
	assert.Equal(t, []float64{12, 5, 8}, averagedWeights(a, ps))
	check(d.Do(func() error {
		assert.Equal(t, []float64{12, 5, 8}, averagedWeights(a, ps))
		return nil
	}))

	// Another goroutine's checkpoint must not get the average in place of the weights.
	path := save(t, ps)
	var saved <-chan error
	check(a.WithAverage(func() error {
		saved = startWaiting(t, func() error { return checkpoint.Save(path, ps, d) })
		return nil
	}))
	require.NoError(t, errors.Join(<-saved, checkpoint.Load(path, ps, d)))
	assert.Equal(t, []float64{16}, w.Data())

	for _, none := range []opt.Optimizer[float64]{nil, new(opt.Sparse[float64]), must(opt.Join[float64](plainSGD(ps)))} {
		_, ok := opt.AveragerOf(none)
		assert.False(t, ok)
	}
}

func TestAnEMAAddedToAnOlderRunStartsWithItsNextStep(t *testing.T) {
	ps, w := single([]float64{3})
	path, e := save(t, ps, plainSGD(ps)), withEMA(opaque{withEMA(plainSGD(ps), 0.5)}, 0.9)
	require.ErrorIs(t, checkpoint.Load(path, ps, e), checkpoint.ErrMismatch)
	require.NoError(t, checkpoint.Load(path, ps, state.OptionalNames(e, func(name string) bool { return strings.HasPrefix(name, "gradfold.ema") })))
	step(t, e, 1, w.Dense([]float64{1}))
	assert.Equal(t, []float64{2}, averagedWeights(e, ps))
}

func TestEMADoesNotDependOnTheWorkers(t *testing.T) {
	const size = 140_000
	for _, workers := range []int{1, 3} {
		ps, w := single(make([]float32, size))
		ps.SetWorkers(workers)
		e := withEMA(plainSGD(ps), 0.5)
		pooltest.RequireHelpers(t, workers, func() { // The inner step has no gradient, and so nothing to share.
			step(t, e, 1)
			for i := range w.Data() {
				w.Data()[i] = 2
			}
			step(t, e, 1)
		})
		assert.True(t, slices.Equal(slices.Repeat([]float32{1}, size), averagedWeights(e, ps)))
	}
}

func TestABadDecayIsRefused(t *testing.T) {
	ps, _ := single([]float32{0})
	for _, decay := range []float64{-0.1, 1, 1 - 1e-9, math.NaN()} {
		_, err := opt.NewEMA(plainSGD(ps), opt.EMAConfig{Decay: decay})
		assert.ErrorIs(t, err, grad.ErrConfig)
		assert.ErrorContains(t, err, "Decay")
	}
}

func TestAWarmEMAStepAllocatesNothing(t *testing.T) {
	ps, w := single(make([]float32, 100))
	e, g := withEMA(plainSGD(ps), 0.9), gradients(ps, w.Dense(noise[float32](1, 100)))
	check(e.Step(g, 1e-3))
	kernelstest.NoAllocs(t, func() { check(e.Step(g, 1e-3)) })
}

func TestAnEMAFollowsEveryUpdateOfTheDelayedsInsideIt(t *testing.T) {
	ps, w := single([]float64{0})
	b, plain := must(ps.Add("b", []float64{0})), must(ps.Add("plain", []float64{0}))
	inner := delayedSGD(only(ps, "w"), opt.NoCompensation, 0)
	outer := must(opt.NewDelayed(must(opt.Join[float64](inner, plainSGD(only(ps, "b")))), opt.DefaultDelayed()))
	e := withEMA(must(opt.Join[float64](opaque{outer}, plainSGD(only(ps, "plain")))), 0.5)
	down := []float64{-8}
	g := gradients(ps, w.Dense(down), b.Dense(down), plain.Dense(down))
	require.NoError(t, e.Step(g, 1))
	require.NoError(t, outer.Push(pull(outer), g, 1))
	assert.Equal(t, []float64{12, 12, 8}, averagedWeights(e, ps))
	require.NoError(t, inner.Add(g, 0))
	must(inner.Apply(1))
	assert.Equal(t, []float64{18, 12, 8}, averagedWeights(e, ps))
	require.NoError(t, e.Step(g, 1))
	assert.Equal(t, []float64{25, 18, 12}, averagedWeights(e, ps))
}

func TestAnAverageAndADelayedShareTheWeightsInEitherOrder(t *testing.T) {
	for _, emaInside := range []bool{true, false} {
		ps, w := single([]float64{0})
		e := withEMA(plainSGD(ps), 0.5)
		d := must(opt.NewDelayed(e, opt.DefaultDelayed()))
		var whole opt.Optimizer[float64] = d
		if !emaInside {
			d = delayedSGD(ps, opt.NoCompensation, 0)
			e = withEMA(d, 0.5)
			whole = e
		}
		climb(t, whole, 2)
		found, _ := opt.AveragerOf(whole)
		for _, a := range []opt.Averager{e, found} {
			var saved, done <-chan error
			require.NoError(t, d.Do(func() error {
				return a.WithAverage(func() error {
					return d.Do(func() error {
						assert.Equal(t, []float64{1.5}, averagedWeights(a, ps))
						assert.ErrorIs(t, checkpoint.Save(filepath.Join(t.TempDir(), "inside"), whole), grad.ErrConfig)
						return nil
					})
				})
			}))
			check(a.WithAverage(func() error {
				done = startWaiting(t, func() error {
					return d.Do(func() error { assert.Equal(t, []float64{2}, w.Data()); return nil })
				})
				saved = inBackground(func() error { return checkpoint.Save(filepath.Join(t.TempDir(), "outside"), ps, whole) })
				return nil
			}))
			require.NoError(t, errors.Join(<-done, <-saved))
		}
	}
}
