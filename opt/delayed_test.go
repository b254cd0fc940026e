package opt_test

import (
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/opt"
)

func delayedSGD(ps *grad.Params[float64], c opt.Compensation, lambda float64) *opt.Delayed[float64] {
	cfg := opt.DefaultDelayed()
	cfg.Compensation, cfg.Lambda = c, lambda
	return must(opt.NewDelayed(plainSGD(ps), cfg))
}

func pull[A grad.Float](d *opt.Delayed[A]) *opt.Snapshot[A] {
	s := new(opt.Snapshot[A])
	check(d.Pull(s))
	return s
}

func TestStaleCompensationsScaleTheRateByHand(t *testing.T) {
	// With Factor 2 and MaxDelay 20, delays of 0, 5 and 20 give f·r = 0, 0.5 and 2.
	for c, want := range map[opt.Compensation][3]float64{
		opt.NoCompensation:   {1, 1, 1},
		opt.StaleLinear:      {1, 0.5, 0.25},
		opt.StaleExponential: {1, 0.6065306597126334, 0.25},
		opt.StaleAdaptive:    {1, 2.0 / 3, 1.0 / 3},
		opt.StaleInverse:     {1, 0.2, 0.05},
		opt.StaleWorkers:     {1, 1, 0.4},
	} {
		for i, delay := range []int{0, 5, 20} {
			ps, w := single([]float64{0})
			d := must(opt.NewDelayed(plainSGD(ps), opt.DelayedConfig{MaxDelay: 20, Capacity: 1, Compensation: c, Factor: 2, MinScale: 0.25, Workers: 8}))
			require.NoError(t, d.Add(gradients(ps, w.Dense([]float64{-1})), delay))
			assert.Equal(t, 1, must(d.Apply(1)))
			assert.InDelta(t, want[i], w.Data()[0], 1e-15, "%v at %d", c, delay)
			assert.Equal(t, 1, d.Stats().Delays[delay])
		}
	}
}

func TestDCASGDCorrectsAgainstThePulledWeights(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) {
		for _, sparse := range []bool{false, true} {
			ps, w := single([]float64{7, 1})
			d := delayedSGD(ps, opt.DCASGD, 0.5)
			s := pull(d)
			step(t, d, 1, w.Dense([]float64{0, -2}))
			g := gradients(ps, w.Dense([]float64{0, 4}))
			if sparse {
				g = gradients(s.Params(), w.Rows([]int{1}, []float64{4}))
			}
			check(g.Rescale(0.5))
			require.NoError(t, d.Push(s, g, 0.25)) // 2 + 0.5·4·(3 − 1) = 6
			assert.Equal(t, []float64{7, 1.5}, w.Data())
		}
	})
}

func TestAdaptiveDCASGDKeepsItsMeanSquareOnlyForStepsTaken(t *testing.T) {
	ps, w := single([]float64{1})
	d := delayedSGD(ps, opt.DCASGDAdaptive, 2)
	s := pull(d)
	step(t, d, 1, w.Dense([]float64{-2})) // w = 3, s = 0.2
	g := gradients(ps, w.Dense([]float64{3}))
	require.ErrorIs(t, d.Push(s, g, -1), grad.ErrConfig)
	require.NoError(t, d.Push(s, g, 0.1)) // s = 0.19 + 0.45 = 0.64
	assert.InDelta(t, 3-0.1*(3+2*9*2/math.Sqrt(0.64+1e-7)), w.Data()[0], 1e-14)
}

func TestALateGradientReachesEveryParameterThroughAnyOptimizer(t *testing.T) {
	for c := opt.NoCompensation; c <= opt.DCASGDAdaptive; c++ {
		ps, w := single([]float64{0})
		table := must(ps.Add("table", make([]float64, 4), 2, 2))
		inner := must(opt.Join[float64](plainSGD(only(ps, "table")), must(opt.NewSparse(plainSGD(only(ps, "w")), opt.DefaultSparse()))))
		d := must(opt.NewDelayed(inner, opt.DelayedConfig{MaxDelay: 1, Capacity: 1, Compensation: c, Workers: 1, Lambda: 1}))
		s := pull(d)
		step(t, d, 1)
		require.NoError(t, d.Push(s, gradients(ps, w.Dense([]float64{1}), table.Rows([]int{1}, []float64{2, 3})), 1))
		assert.Equal(t, []float64{-1, 0, 0, -2, -3}, slices.Concat(w.Data(), table.Data()), c)
		assert.Equal(t, []int{1, 1}, d.Stats().Delays)
	}
}

func TestRefusedGradientsLeaveWeightsAndMomentsAlone(t *testing.T) {
	ps, w := single([]float64{1})
	adam, cfg := must(opt.NewAdam(ps, opt.DefaultAdam())), opt.DefaultDelayed()
	cfg.Capacity = 1
	d, g := must(opt.NewDelayed(adam, cfg)), gradients(ps, w.Dense([]float64{1}))
	old := pull(d)
	for range 21 {
		require.NoError(t, d.Step(g, 0.1))
	}
	before := dump(ps, adam)
	assert.ErrorIs(t, d.Push(old, g, 1), opt.ErrStale)
	assert.ErrorIs(t, d.Add(g, 21), opt.ErrStale)
	assert.ErrorIs(t, d.Add(g, -1), grad.ErrConfig)
	assert.NoError(t, d.Add(g, 20))
	assert.ErrorIs(t, d.Add(g, 0), opt.ErrFull)
	assert.ErrorContains(t, d.Push(new(opt.Snapshot[float64]), g, 1), "never been pulled")
	assert.ErrorContains(t, d.Push(pull(delayedSGD(ps, opt.StaleLinear, 0)), g, 1), "another optimizer")
	assert.ErrorIs(t, delayedSGD(ps, opt.DCASGD, 1).Add(g, 0), grad.ErrConfig)
	assert.Equal(t, before, dump(ps, adam))
	assert.Equal(t, opt.DelayedStats{Applied: 21, Dropped: 2, Waiting: 1, Delays: append([]int{21}, make([]int, 20)...)}, d.Stats())
}

func TestTheQueueCopiesKeepsOrderAndDropsWhatWouldBlockIt(t *testing.T) {
	ps, w := single([]float32{0})
	d := must(opt.NewDelayed(must(opt.NewAdagrad(ps, opt.DefaultAdagrad())), opt.DefaultDelayed()))
	values := []float32{0}
	for _, values[0] = range []float32{3, 1e30, 4} {
		require.NoError(t, d.Add(gradients(ps, w.Dense(values)), 0))
	}
	n, err := d.Apply(1)
	assert.ErrorIs(t, err, grad.ErrNonFinite)
	assert.Equal(t, []int{1, 1, 1}, []int{n, d.Stats().Dropped, d.Stats().Waiting})
	assert.Equal(t, 1, must(d.Apply(1)))
	assert.InDelta(t, -1.8, w.Data()[0], 1e-6) // 3/3 + 4/5
}

func TestConcurrentWorkersLoseNoPushAndSeeNoTornSnapshot(t *testing.T) {
	const workers, pushes = 8, 40
	ps, w := single(make([]float64, 3000))
	b := must(ps.Add("b", make([]float64, 100)))
	table := must(ps.Add("table", nil, 0, 2))
	d := must(opt.NewDelayed(plainSGD(ps), opt.DelayedConfig{MaxDelay: math.MaxInt, Capacity: workers * pushes}))
	down := slices.Repeat([]float64{-1}, 3000)
	path := save(t, ps)
	var group sync.WaitGroup
	for worker := range workers {
		group.Add(1)
		go func() {
			defer group.Done()
			var s opt.Snapshot[float64]
			g := grad.NewGradients(ps)
			for n := range pushes {
				assert.NoError(t, d.Pull(&s))
				var seen []float64
				for p := range s.Params().All() {
					if p.Name() != "table" {
						seen = append(seen, p.Data()...)
					}
				}
				assert.Equal(t, slices.Min(seen), slices.Max(seen))
				assert.NoError(t, g.Set(w.Dense(down), b.Dense(down[:100])))
				if n%4 == 0 {
					assert.NoError(t, d.Add(g, 1))
					must(d.Apply(1))
				} else {
					assert.NoError(t, d.Push(&s, g, 1))
				}
				if n == 5*worker {
					assert.NoError(t, d.Do(func() error {
						check(ps.Rebind("table", append(table.Data(), 0, 0)))
						return checkpoint.Save(path, ps, d)
					}))
				}
			}
		}()
	}
	group.Wait()
	assert.Equal(t, []float64{workers * pushes, workers * pushes}, []float64{w.Data()[2999], b.Data()[0]})
	assert.Equal(t, workers*pushes, d.Stats().Applied)
}

func TestRowsAddedSinceThePullNeedNoCorrection(t *testing.T) {
	ps, w := single([]float64{1})
	d := delayedSGD(ps, opt.DCASGDAdaptive, 2)
	s := pull(d)
	require.NoError(t, d.Do(func() error { return ps.Rebind("w", []float64{1, 5}) }))
	require.NoError(t, d.Push(s, gradients(ps, w.Dense([]float64{1, 2})), 1))
	assert.Equal(t, []float64{0, 3}, w.Data())
}

func TestALoadRestoresTheQueueAndOutdatesSnapshots(t *testing.T) {
	ps, w := single([]float64{0})
	d := delayedSGD(ps, opt.StaleInverse, 0)
	g := gradients(ps, w.Dense([]float64{8}))
	require.NoError(t, d.Add(g, 4))
	require.NoError(t, ps.Rebind("w", []float64{0, 0}))
	path := save(t, ps, d)

	fresh, v := single([]float64{5, 5})
	resumed := delayedSGD(fresh, opt.StaleInverse, 0)
	s := pull(resumed)
	require.NoError(t, resumed.Do(func() error { return checkpoint.Load(path, fresh, resumed) }))
	assert.ErrorIs(t, resumed.Push(s, grad.NewGradients(fresh), 1), opt.ErrStale)
	assert.Equal(t, 1, must(resumed.Apply(1)))
	assert.Equal(t, []float64{-2, 0}, v.Data())
}

func TestDoReleasesTheWeightsAfterAPanic(t *testing.T) {
	ps, _ := single([]float64{0})
	d := delayedSGD(ps, opt.NoCompensation, 0)
	assert.Panics(t, func() { check(d.Do(func() error { panic("in f") })) })
	assert.NotNil(t, pull(d).Params())
}

func TestBadDelayedSettingsAreRefusedByName(t *testing.T) {
	ps, _ := single([]float64{0})
	for want, cfg := range map[string]opt.DelayedConfig{
		"MaxDelay":     {Capacity: 1},
		"Capacity":     {MaxDelay: 1},
		"Workers":      {MaxDelay: 1, Capacity: 1, Compensation: opt.StaleWorkers},
		"Lambda":       {MaxDelay: 1, Capacity: 1, Compensation: opt.DCASGD},
		"MinScale":     {MaxDelay: 1, Capacity: 1, MinScale: 2},
		"Compensation": {MaxDelay: 1, Capacity: 1, Compensation: 99},
	} {
		_, err := opt.NewDelayed(plainSGD(ps), cfg)
		assert.ErrorIs(t, err, grad.ErrConfig)
		assert.ErrorContains(t, err, want)
	}
}

func TestWarmDelayedCallsAllocateNothing(t *testing.T) {
	ps, w := single(make([]float64, 100))
	table := must(ps.Add("table", make([]float64, 100), 50, 2))
	g := gradients(ps, w.Dense(noise[float64](1, 100)), table.Rows([]int{4}, []float64{1, 2}))
	queued, corrected := delayedSGD(ps, opt.StaleExponential, 0), delayedSGD(ps, opt.DCASGDAdaptive, 2)
	var s opt.Snapshot[float64]
	kernelstest.NoAllocs(t, func() {
		check(corrected.Pull(&s))
		check(corrected.Push(&s, g, 1e-3))
		check(queued.Add(g, 1))
		check(queued.Add(g, 2))
		must(queued.Apply(1e-3))
	})
}

func TestALoadedGradientBeyondMaxDelayIsDropped(t *testing.T) {
	ps, w := single([]float64{0})
	lenient := delayedSGD(ps, opt.StaleLinear, 0)
	require.NoError(t, lenient.Add(gradients(ps, w.Dense([]float64{1})), 20))
	strict := must(opt.NewDelayed(plainSGD(ps), opt.DelayedConfig{MaxDelay: 2, Capacity: 1}))
	require.NoError(t, checkpoint.Load(save(t, lenient), strict))
	_, err := strict.Apply(1)
	assert.ErrorIs(t, err, opt.ErrStale)
	assert.Equal(t, []int{0, 1, 0}, []int{strict.Stats().Applied, strict.Stats().Dropped, strict.Stats().Waiting})
}
