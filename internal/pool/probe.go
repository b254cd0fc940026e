package pool

import (
	"runtime"
	"sync/atomic"
)

// probe counts the jobs that helpers have worked on. It is nil except in CountHelped.
var probe atomic.Pointer[atomic.Int64]

// CountHelped runs f, and returns the number of jobs in which a helper did a chunk.
// It is for tests: meanwhile the backoff is ignored and a caller waits for its first
// helper to begin, so that a job is shared however busy the machine is.
func CountHelped(f func()) int {
	var helped atomic.Int64
	defer probe.Store(probe.Swap(&helped))
	f()
	return int(helped.Load())
}

// awaitHelper returns once the first helper has taken a chunk of its range, which
// had those bounds before the job was offered.
func (j *Job) awaitHelper(untouched uint64) {
	for j.ranges[1].bounds.Load() == untouched {
		runtime.Gosched()
	}
}
