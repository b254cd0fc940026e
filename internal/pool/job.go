// Package pool shares a job's chunks between the caller and helper goroutines.
//
// The caller always works, never waits for a helper that has not started, and
// does without helpers for a while when they have cost it time. So a job on a
// busy machine costs little more than it does alone. Between jobs the helpers
// hold no reference to any. They soon sleep, and end when no job follows.
package pool

import (
	"runtime"
	"sync/atomic"
	"time"
)

// Work is a number of chunks that may be done in any order, and at the same time.
type Work interface{ Do(chunk int) }

// Job runs Work. Its zero value is ready, it is for one goroutine, and running
// it again allocates nothing.
type Job struct {
	work     Work
	chunks   int
	backward bool
	ranges   []chunkRange // one for each goroutine, the caller's first
	offered  []*helper
	arrived  atomic.Int32 // the number of helpers that have accepted the job
	pending  atomic.Int32 // the caller, plus the helpers that may still touch the job
	worked   atomic.Int64 // the nanoseconds of work by all goroutines together
	done     chan struct{}
}

// Run does all chunks on at most workers goroutines, where 0 means GOMAXPROCS.
// Each starts on a range of its own, the same one in every job, so that it
// finds its data in its core's cache. It goes through that range backward if
// asked to, and then takes what is left of the others.
func (j *Job) Run(work Work, chunks, workers int, backward bool) {
	if workers != 1 {
		if limit := runtime.GOMAXPROCS(0); workers <= 0 || workers > limit {
			workers = limit
		}
	}
	workers = min(workers, chunks)
	if workers <= 1 {
		runAlone(work, chunks, backward)
		return
	}
	if start := time.Now(); sharing.paused() || frozen(start) {
		runAlone(work, chunks, backward)
		sharing.recordAlone(time.Since(start))
	} else {
		j.divide(work, chunks, workers, backward)
		j.runShared(start)
	}
}

// frozen reports whether a time lacks a monotonic reading, as in a
// testing/synctest bubble. There the clock stands still, and a spin would never end.
func frozen(now time.Time) bool {
	return now == now.Round(0) //nolint:staticcheck // Equal ignores that reading
}

func runAlone(work Work, chunks int, backward bool) {
	for i := range chunks {
		if backward {
			i = chunks - 1 - i
		}
		work.Do(i)
	}
}

// runShared does a divided job with the helpers that are free, and records what they saved.
func (j *Job) runShared(start time.Time) {
	workers := len(j.ranges)
	for _, h := range helpers(workers - 1) {
		if len(j.offered) < workers-1 && h.offer(j) {
			j.offered = append(j.offered, h)
		}
	}
	sharing.offered(j)
	j.doChunks(0)
	j.wait(workers)
	j.work = nil
	if len(j.offered) > 0 {
		sharing.recordShared(time.Duration(j.worked.Load())-time.Since(start), j.arrived.Load() == 0)
	}
}

func (j *Job) divide(work Work, chunks, workers int, backward bool) {
	if cap(j.ranges) < workers {
		j.ranges, j.offered, j.done = make([]chunkRange, workers), make([]*helper, workers), make(chan struct{}, 1)
	}
	j.work, j.backward, j.ranges, j.offered = work, backward, j.ranges[:workers], j.offered[:0]
	j.chunks = chunks
	for i := range j.ranges {
		j.ranges[i].set(j.firstChunk(i), j.firstChunk(i+1))
	}
	j.arrived.Store(0)
	j.worked.Store(0)
	j.pending.Store(int32(workers))
}

// firstChunk returns where a worker's range starts.
func (j *Job) firstChunk(worker int) int {
	return int(int64(worker) * int64(j.chunks) / int64(len(j.ranges)))
}

// doChunks does the range of one worker, and then the other ranges from their far ends.
// The caller is worker 0.
func (j *Job) doChunks(worker int) {
	watch := stopwatch{start: time.Now()}
	for i := range j.ranges {
		r, fromEnd := &j.ranges[(worker+i)%len(j.ranges)], j.backward == (i == 0)
		for chunk, ok := r.next(fromEnd); ok; chunk, ok = r.next(fromEnd) {
			j.work.Do(chunk)
			watch.lap(time.Since(watch.start))
		}
	}
	worked := watch.worked()
	if worker > 0 {
		worked /= 2 // Cores slow each other down, so the caller alone would have needed less.
	}
	j.worked.Add(int64(worked))
}

// wait withdraws the offers that no helper took, and waits for the others.
func (j *Job) wait(workers int) {
	absent := workers - 1
	for _, h := range j.offered {
		if !h.withdraw(j) {
			absent--
		}
	}
	if j.pending.Add(int32(-absent)) == 1 {
		return
	}
	for start := time.Now(); time.Since(start) < spinTime; {
		if j.pending.Load() == 1 {
			return
		}
	}
	if j.pending.Add(-1) > 0 {
		<-j.done
	}
}

// leave is a helper's last access to the job, unless the caller has gone to sleep.
func (j *Job) leave() {
	if j.pending.Add(-1) == 0 {
		j.done <- struct{}{}
	}
}
