package pool

import (
	"sync"
	"sync/atomic"
	"time"
)

// patience is how long a goroutine spins before it sleeps. It is about what a
// sleep and a wake-up cost, and spans the gap between the passes of a window.
const patience = 50 * time.Microsecond

// helper is a goroutine that works on one job at a time.
type helper struct {
	job    atomic.Pointer[Job] // nil, an offer, or busy
	asleep atomic.Bool
	wake   chan struct{}
	_      [104]byte
}

var busy = new(Job)

var (
	started  atomic.Pointer[[]*helper]
	starting sync.Mutex
)

// helpers returns all helpers, of which there are then at least n.
func helpers(n int) []*helper {
	if all := started.Load(); all != nil && len(*all) >= n {
		return *all
	}
	starting.Lock()
	defer starting.Unlock()
	var all []*helper
	if before := started.Load(); before != nil {
		all = append(all, *before...)
	}
	for len(all) < n {
		h := &helper{wake: make(chan struct{}, 1)}
		all = append(all, h)
		go h.serve()
	}
	started.Store(&all)
	return all
}

// offer reports whether the helper was free.
func (h *helper) offer(j *Job) bool {
	if !h.job.CompareAndSwap(nil, j) {
		return false
	}
	if h.asleep.Load() {
		select {
		case h.wake <- struct{}{}:
		default:
		}
	}
	return true
}

// withdraw reports whether the helper had not yet taken the offer.
func (h *helper) withdraw(j *Job) bool { return h.job.CompareAndSwap(j, nil) }

func (h *helper) serve() {
	for {
		for idle := time.Now(); time.Since(idle) < patience; {
			if h.help() {
				idle = time.Now()
			}
		}
		h.asleep.Store(true)
		if h.job.Load() == nil {
			<-h.wake
		}
		h.asleep.Store(false)
	}
}

func (h *helper) help() bool {
	j := h.job.Load()
	if j == nil || !h.job.CompareAndSwap(j, busy) {
		return false
	}
	j.take(int(j.seats.Add(1)))
	h.job.Store(nil)
	j.leave()
	return true
}
