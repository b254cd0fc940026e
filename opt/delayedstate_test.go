package opt_test

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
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
