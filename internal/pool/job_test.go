package pool

import (
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// tally counts without atomics, so the race detector sees a missing barrier.
type tally struct{ counts []int }

func (t *tally) Do(chunk int) {
	t.counts[chunk]++
	if chunk%7 == 0 {
		runtime.Gosched()
	}
}

// resetBackoff ends a pause, so that the next job is shared.
func resetBackoff() {
	b := sharing.(*backoff)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.saved, b.pause, b.losses = 0, 0, 0
}

func withProcs(t *testing.T, n int) {
	resetBackoff()
	before := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

func TestEveryChunkIsDoneOnceWhileJobsCompeteForHelpers(t *testing.T) {
	withProcs(t, 5)
	var group sync.WaitGroup
	for range 3 {
		group.Add(1)
		go func() {
			defer group.Done()
			var job Job
			for n := range 300 {
				work := &tally{make([]int, n%40)}
				resetBackoff()
				job.Run(work, len(work.counts), n%7, n%3 == 0)
				assert.Equal(t, slices.Repeat([]int{1}, len(work.counts)), work.counts)
			}
		}()
	}
	group.Wait()
}

// rendezvous ends only if its two chunks run at the same time. The helper's chunk
// then lingers, so that the caller must go to sleep and be woken.
type rendezvous struct {
	met      chan struct{}
	finished bool
}

func (m *rendezvous) Do(chunk int) {
	if chunk == 0 {
		<-m.met
		return
	}
	close(m.met)
	time.Sleep(20 * spinTime)
	m.finished = true
}

func TestAHelperTakesPartAndIsWaitedFor(t *testing.T) {
	withProcs(t, 2)
	work := &rendezvous{met: make(chan struct{})}
	new(Job).Run(work, 2, 2, false)
	assert.True(t, work.finished)
}

func TestAHelperThatHeldTheCallerUpIsLeftOutForAWhile(t *testing.T) {
	withProcs(t, 2)
	new(Job).Run(&rendezvous{met: make(chan struct{})}, 2, 2, false)
	assert.GreaterOrEqual(t, sharing.(*backoff).pause, 2*20*spinTime)

	var job Job
	work := &tally{make([]int, 8)}
	job.Run(work, 8, 2, false)
	assert.Equal(t, slices.Repeat([]int{1}, 8), work.counts)
	assert.Empty(t, job.ranges)
}

func TestIdleHelpersEndAndKeepNothingAlive(t *testing.T) {
	withProcs(t, 2)
	type owner struct {
		rendezvous
		job Job
	}
	work := &owner{rendezvous: rendezvous{met: make(chan struct{})}}
	work.job.Run(work, 2, 2, false)
	gone := weak.Make(work)
	require.Eventually(t, func() bool {
		runtime.GC()
		return gone.Value() == nil && !slices.ContainsFunc(helpers(1), func(h *helper) bool { return h.state.Load() != ended })
	}, time.Minute, time.Millisecond)
	goleak.VerifyNone(t)
}

// Under CountHelped a job would never end if its offer were lost.
func TestAnOfferIsNotLostWhileAHelperEnds(t *testing.T) {
	withProcs(t, 2)
	var job Job
	for range 300 {
		helped := CountHelped(func() { job.Run(&tally{make([]int, 2)}, 2, 2, false) })
		require.Equal(t, 1, helped)
		for _, h := range helpers(1) {
			for h.state.Load() == awake {
				runtime.Gosched()
			}
			h.idle.Reset(0)
		}
	}
}

type nothing struct{}

func (nothing) Do(int) {}

// testing.AllocsPerRun would not do, because it runs on one core and so without helpers.
func TestWakingOrRestartingAHelperAllocatesNothing(t *testing.T) {
	withProcs(t, 2)
	var job Job
	cycle := func(jobs int) {
		for i := range jobs {
			job.Run(nothing{}, 2, 2, false)
			for _, h := range helpers(1) {
				for h.state.Load() == awake || i%2 == 0 && h.state.Load() == asleep {
					h.idle.Reset(0)
					runtime.Gosched()
				}
			}
		}
	}
	const jobs = 200
	var before, after runtime.MemStats
	require.Equal(t, 2*jobs, CountHelped(func() {
		cycle(jobs)
		runtime.ReadMemStats(&before)
		cycle(jobs)
		runtime.ReadMemStats(&after)
	}))
	// The runtime's own caches of goroutines may still be filling.
	assert.Less(t, after.Mallocs-before.Mallocs, uint64(jobs/4))
}
