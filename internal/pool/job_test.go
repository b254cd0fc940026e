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
)

// tally counts without atomics, so the race detector sees a missing barrier.
type tally struct{ counts []int }

func (t *tally) Do(chunk int) {
	if t.counts[chunk]++; chunk%7 == 0 {
		runtime.Gosched()
	}
}

// forgive ends a rest, so that the next job is shared.
func forgive() {
	account.mu.Lock()
	defer account.mu.Unlock()
	account.balance, account.rest, account.strikes = 0, 0, 0
}

func withProcs(t *testing.T, n int) {
	forgive()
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
				forgive()
				job.Run(work, len(work.counts), n%7, n%3 == 0)
				assert.Equal(t, slices.Repeat([]int{1}, len(work.counts)), work.counts)
			}
		}()
	}
	group.Wait()
}

// meeting ends only if its two chunks run at the same time. The helper's chunk
// then lingers, so that the caller must go to sleep and be woken.
type meeting struct {
	met      chan struct{}
	finished bool
}

func (m *meeting) Do(chunk int) {
	if chunk == 0 {
		<-m.met
		return
	}
	close(m.met)
	time.Sleep(20 * patience)
	m.finished = true
}

func TestAHelperTakesPartAndIsWaitedFor(t *testing.T) {
	withProcs(t, 2)
	work := &meeting{met: make(chan struct{})}
	new(Job).Run(work, 2, 2, false)
	assert.True(t, work.finished)
}

func TestAHelperThatHeldTheCallerUpIsLeftOutForAWhile(t *testing.T) {
	withProcs(t, 2)
	new(Job).Run(&meeting{met: make(chan struct{})}, 2, 2, false)
	assert.GreaterOrEqual(t, account.rest, 2*20*patience)

	var job Job
	work := &tally{make([]int, 8)}
	job.Run(work, 8, 2, false)
	assert.Equal(t, slices.Repeat([]int{1}, 8), work.counts)
	assert.Empty(t, job.shares)
}

func TestIdleHelpersSleepAndKeepNothingAlive(t *testing.T) {
	withProcs(t, 2)
	type owner struct {
		meeting
		job Job
	}
	work := &owner{meeting: meeting{met: make(chan struct{})}}
	work.job.Run(work, 2, 2, false)
	gone := weak.Make(work)
	require.Eventually(t, func() bool {
		runtime.GC()
		return gone.Value() == nil && !slices.ContainsFunc(helpers(1), func(h *helper) bool { return !h.asleep.Load() })
	}, time.Minute, time.Millisecond)
}
