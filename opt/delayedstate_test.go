package opt_test

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

// during is a part that runs a function in the middle of a save or a load.
type during func()

func (f during) State(*state.Registry) { f() }

func inBackground(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return done
}

// startWaiting runs f on another goroutine, and returns once that waits for a Delayed.
// The test fails if f ends instead.
func startWaiting(t *testing.T, f func() error) <-chan error {
	done, stacks := inBackground(f), make([]byte, 1<<20)
	assert.Eventually(t, func() bool {
		return len(done) > 0 || strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "sync.(*Cond).Wait")
	}, time.Minute, time.Millisecond)
	assert.Empty(t, done, "the call did not wait")
	return done
}

func TestSavesLoadsAndDoWaitForEachOther(t *testing.T) {
	ps, _ := single([]float64{0})
	d := delayedSGD(ps, opt.NoCompensation, 0)
	path := save(t, ps, d)
	do := func(f during) error { return d.Do(func() error { f(); return nil }) }
	saving := func(f during) error { return checkpoint.Save(path, ps, d, f) }
	loading := func(f during) error { return checkpoint.Load(path, ps, d, f) }
	inDo := func(call func(during) error) func(during) error {
		return func(f during) error { return d.Do(func() error { return call(f) }) }
	}
	for name, calls := range map[string][2]func(during) error{
		"a load during a save":              {saving, loading},
		"a load during Do":                  {do, loading},
		"a load during a load":              {loading, loading},
		"a load during a save in Do":        {inDo(saving), loading},
		"a save during a load":              {loading, saving},
		"a save during a load in Do":        {inDo(loading), saving},
		"a save during a save":              {saving, saving},
		"Do during Do, from the same place": {do, do},
		"Do during a save":                  {saving, do},
		"Do during a load":                  {loading, do},
	} {
		t.Run(name, func(t *testing.T) {
			var second <-chan error
			require.NoError(t, calls[0](func() { second = startWaiting(t, func() error { return calls[1](func() {}) }) }))
			require.NoError(t, <-second)
		})
	}
}

func TestDoMayWaitForASaveOnAnotherGoroutine(t *testing.T) {
	ps, _ := single([]float64{0})
	d := delayedSGD(ps, opt.NoCompensation, 0)
	path := save(t, ps)
	require.NoError(t, d.Do(func() error {
		if err := <-inBackground(func() error { return checkpoint.Save(path, ps, d, state.Prefix("again", d)) }); err != nil {
			return err
		}
		return checkpoint.Load(path, ps, d, state.Prefix("again", d))
	}))
}

func TestALoadThatWaitedForARebindDoesNotFillTheOldMemory(t *testing.T) {
	ps, w := single([]float64{7})
	d := delayedSGD(ps, opt.NoCompensation, 0)
	path := save(t, ps, d)
	loadDuringRebind := func(parts ...state.Part) error {
		var loaded <-chan error
		check(d.Do(func() error {
			loaded = startWaiting(t, func() error { return checkpoint.Load(path, parts...) })
			return ps.Rebind("w", []float64{1})
		}))
		return <-loaded
	}
	require.ErrorContains(t, loadDuringRebind(ps, d), `"w" was rebound`)
	require.NoError(t, loadDuringRebind(d, ps))
	assert.Equal(t, []float64{7}, w.Data())
}

func TestLoadedGradientsAreFreedOnceApplied(t *testing.T) {
	const size = 1 << 15
	ps, w := single(make([]float64, size))
	d := delayedSGD(ps, opt.NoCompensation, 0)
	g := gradients(ps, w.Dense(noise[float64](1, size)))
	check(d.Add(g, 0))
	path := save(t, d)
	heapAfter := func(rounds int) int64 {
		for range rounds {
			check(d.Add(g, 0))
			check(checkpoint.Load(path, d))
			require.Equal(t, 1, must(d.Apply(1)))
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heapAfter(1)
	assert.Less(t, heapAfter(20)-before, int64(8*size))
	runtime.KeepAlive(d)
}

func TestDelayedKeepsItsQueueWhenANewParameterSortsFirst(t *testing.T) {
	ps, w := single([]float64{0})
	must(ps.Add("body", []float64{0}))
	head := delayedSGD(only(ps, "w"), opt.NoCompensation, 0)
	check(head.Add(gradients(ps, w.Dense([]float64{3})), 0))
	all := delayedSGD(ps, opt.NoCompensation, 0)
	require.NoError(t, checkpoint.Load(save(t, head), state.OptionalNames(all, func(name string) bool { return strings.Contains(name, ".body.") })))
	must(all.Apply(1))
	assert.Equal(t, []float64{-3}, w.Data())
}

func TestADoOfAnotherDelayedFromTheSamePlaceIsNotTakenForANestedOne(t *testing.T) {
	var delayeds [2]*opt.Delayed[float64]
	for i := range delayeds {
		ps, _ := single([]float64{0})
		delayeds[i] = delayedSGD(ps, opt.NoCompensation, 0)
	}
	inDo := func(d *opt.Delayed[float64], f func() error) <-chan error {
		return inBackground(func() error { return d.Do(f) })
	}
	held, release, entered := make(chan struct{}), make(chan struct{}), make(chan struct{})
	first := inDo(delayeds[0], func() error { close(held); <-release; return nil })
	<-held
	second := inDo(delayeds[1], func() error {
		return delayeds[0].Do(func() error { close(entered); return nil })
	})
	select {
	case <-entered:
		t.Error("two goroutines were in the Do of one Delayed")
	case <-time.After(50 * time.Millisecond):
	}
	close(release)
	require.NoError(t, errors.Join(<-first, <-second))
}

// evaluating is a user's wrapper that looks at the average after each step.
type evaluating struct {
	*opt.EMA[float64]
	seen [][]float64
}

func (e *evaluating) Step(g *grad.Gradients[float64], lr float64) error {
	err := e.EMA.Step(g, lr)
	e.seen = append(e.seen, averagedWeights(e.EMA, e.Params()))
	return err
}

func TestNoCallOfADelayedWaitsForItsOwnCaller(t *testing.T) {
	ps, w := single([]float64{0})
	inner := &evaluating{EMA: withEMA(plainSGD(ps), 0.5)}
	d := must(opt.NewDelayed[float64](inner, opt.DefaultDelayed()))
	climb(t, d, 2)
	assert.Equal(t, [][]float64{{1}, {1.5}}, inner.seen)

	g := grad.NewGradients(ps)
	check(g.Set(w.Dense([]float64{-1})))
	require.NoError(t, inner.WithAverage(func() error {
		var s opt.Snapshot[float64]
		require.NoError(t, d.Pull(&s))
		for p := range s.Params().All() {
			assert.Equal(t, []float64{1.5}, p.Data())
		}
		_, err := d.Apply(1)
		for _, err := range []error{err, d.Check(g, 1), d.Step(g, 1), d.Push(&s, g, 1)} {
			assert.ErrorIs(t, err, grad.ErrConfig)
		}
		return nil
	}))
	assert.Equal(t, []float64{2}, w.Data())
}

func TestABareRuleDoesNotTrainOnWithoutAWrappersUnappliedGradients(t *testing.T) {
	ps, w := single([]float64{0})
	g := grad.NewGradients(ps)
	check(g.Set(w.Dense([]float64{-1})))
	sgd := must(opt.NewSGD(ps, opt.SGDConfig{}))
	sparse := must(opt.NewSparse[float64](sgd, opt.SparseConfig{Threshold: 10}))
	outer := must(opt.NewSparse[float64](sparse, opt.SparseConfig{Threshold: 10}))
	d := must(opt.NewDelayed[float64](sgd, opt.DefaultDelayed()))
	for _, c := range []struct {
		wrapper, bare opt.Optimizer[float64]
		holdBack      func() error
		name          string
	}{
		{outer, sparse, func() error { return outer.Step(g, 1) }, "sparse2.w.residual"},
		{sparse, sgd, func() error { return sparse.Step(g, 1) }, "sparse.w.residual"},
		{d, sgd, func() error { return d.Add(g, 0) }, "delayed.w.queue_0"},
	} {
		load := func(path string, o opt.Optimizer[float64]) error {
			require.NoError(t, checkpoint.Load(path, ps, state.Prefix("run", o)))
			return sgd.Check(g, 1)
		}
		require.NoError(t, load(save(t, ps, state.Prefix("run", c.wrapper)), c.bare), "nothing is held back yet")
		require.NoError(t, c.holdBack())
		path := save(t, ps, state.Prefix("run", c.wrapper))
		require.ErrorIs(t, load(path, c.bare), checkpoint.ErrMismatch)
		require.ErrorContains(t, sgd.Step(g, 1), c.name)
		require.NoError(t, load(path, c.wrapper))
		require.Error(t, load(path, c.bare))
		require.NoError(t, sgd.SetConfig(opt.SGDConfig{}))
		require.NoError(t, sgd.Check(g, 1))
	}
}
