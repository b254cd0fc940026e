package pool

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// spinTime is how long a goroutine spins before it sleeps. It is about what a
	// sleep and a wake-up cost, and spans the gap between the passes of a window.
	spinTime = 50 * time.Microsecond

	// idleTime is how long a helper sleeps before its goroutine ends. Checks for
	// leaked goroutines, such as goleak's, wait several times as long.
	idleTime = 50 * time.Millisecond
)

// The states of a helper's goroutine.
const (
	ended = iota
	awake
	asleep
)

// helper works on one job at a time. It has a goroutine only while jobs keep coming.
type helper struct {
	job   atomic.Pointer[Job] // nil, a job on offer, or busy
	state atomic.Int32
	wake  chan struct{}
	idle  *time.Timer
	start func()   // This is serve, bound once so that a go statement allocates no closure.
	_     [88]byte // Padding keeps helpers out of each other's cache lines.
}

// busy stands in a helper's job field while it works.
var busy = new(Job)

var (
	allHelpers atomic.Pointer[[]*helper]
	adding     sync.Mutex
)

// helpers returns all helpers, of which there are then at least n.
func helpers(n int) []*helper {
	if all := allHelpers.Load(); all != nil && len(*all) >= n {
		return *all
	}
	adding.Lock()
	defer adding.Unlock()
	var all []*helper
	if before := allHelpers.Load(); before != nil {
		all = append(all, *before...)
	}
	for len(all) < n {
		h := &helper{wake: make(chan struct{}, 1), idle: time.NewTimer(idleTime)}
		h.start = h.serve
		all = append(all, h)
	}
	allHelpers.Store(&all)
	return all
}

// offer hands a job to the helper if it is free, and reports whether it was.
func (h *helper) offer(j *Job) bool {
	if !h.job.CompareAndSwap(nil, j) {
		return false
	}
	switch h.state.Load() {
	case asleep:
		select {
		case h.wake <- struct{}{}:
		default:
		}
	case ended:
		if h.state.CompareAndSwap(ended, awake) {
			go h.start()
		}
	}
	return true
}

// withdraw takes an offer back. It is false if the helper has accepted it.
func (h *helper) withdraw(j *Job) bool { return h.job.CompareAndSwap(j, nil) }

func (h *helper) serve() {
	for {
		for idle := time.Now(); time.Since(idle) < spinTime; {
			if h.help() {
				idle = time.Now()
			}
		}
		if !h.sleep() {
			return
		}
	}
}

// sleep waits for an offer, and returns false if the goroutine should end. It looks
// for an offer after each change of state, while offer reads the state after making
// one, so at least one of the two sees the other.
func (h *helper) sleep() bool {
	h.state.Store(asleep)
	if h.job.Load() == nil {
		h.idle.Reset(idleTime)
		select {
		case <-h.wake:
			h.idle.Stop()
		case <-h.idle.C:
			h.state.Store(ended)
			return h.job.Load() != nil && h.state.CompareAndSwap(ended, awake)
		}
	}
	h.state.Store(awake)
	return true
}

// help works on the job on offer, and reports whether there was one.
func (h *helper) help() bool {
	j := h.job.Load()
	if j == nil || !h.job.CompareAndSwap(j, busy) {
		return false
	}
	j.doChunks(int(j.arrived.Add(1)))
	h.job.Store(nil)
	j.leave()
	return true
}
