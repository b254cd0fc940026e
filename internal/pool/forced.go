package pool

import (
	"runtime"
	"sync/atomic"
	"time"
)

// CountHelped runs f, and returns the number of jobs in which a helper did a chunk.
// It is for tests: meanwhile every job is shared, however busy the machine is.
// No job may be running when f starts or ends.
func CountHelped(f func()) int {
	before, counter := sharing, new(forced)
	sharing = counter
	defer func() { sharing = before }()
	f()
	return int(counter.helped.Load())
}

// forced is the policy that never pauses, and holds a caller back until its first helper has begun.
type forced struct{ helped atomic.Int64 }

func (*forced) paused() bool                     { return false }
func (*forced) recordShared(time.Duration, bool) {}
func (*forced) recordAlone(time.Duration)        {}

func (f *forced) offered(j *Job) {
	if len(j.offered) == 0 {
		return
	}
	for j.ranges[1].left() == j.firstChunk(2)-j.firstChunk(1) {
		runtime.Gosched()
	}
	f.helped.Add(1)
}
