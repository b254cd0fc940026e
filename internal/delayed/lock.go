package delayed

import (
	"runtime"
	"slices"
	"sync"

	"github.com/gradfold/gradfold/state"
)

// weightsLock guards the weights. Pulls share the RWMutex, and an update has it alone. Calls of
// Do and WithAverage, saves and loads hold it for writing too, but they can be nested:
//
//   - What Do or WithAverage calls, directly or not, joins it.
//   - A save also joins a Do from outside, since that Do may be waiting for it.
//   - A save or a load joins itself, if it lists the optimizer twice.
//
// All else waits. The zero value is unlocked.
type weightsLock struct {
	sync.RWMutex

	mu      sync.Mutex
	changed sync.Cond // This wakes the goroutines that wait for holders to change.
	holders []*holder // the calls that share the write lock, the innermost last
}

// holder is a call that holds the lock, or waits to.
type holder struct {
	callers    []uintptr       // the chain of calls that led to it, the nearest first
	checkpoint *state.Registry // nil unless it is a save or a load
	averaging  bool
}

// Do runs f with the weights to itself.
func (l *weightsLock) Do(f func() error) error { return l.hold(f, false) }

// WithAverage is Do for a function that puts an average in the weights' place.
func (l *weightsLock) WithAverage(f func() error) error { return l.hold(f, true) }

func (l *weightsLock) hold(f func() error, averaging bool) error {
	h := &holder{callers: callers(), averaging: averaging}
	l.acquire(h)
	defer l.release(h)
	return f()
}

// holdForCheckpoint holds the lock until the save or load ends.
func (l *weightsLock) holdForCheckpoint(r *state.Registry) {
	h := &holder{callers: callers(), checkpoint: r}
	l.acquire(h)
	r.Defer(func() { l.release(h) })
}

func (l *weightsLock) acquire(h *holder) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed.L == nil {
		l.changed.L = &l.mu
	}
	for len(l.holders) > 0 && !l.mayJoin(h) {
		l.changed.Wait()
	}
	if len(l.holders) == 0 {
		l.Lock() // Updates and Pulls never take mu, so they can finish meanwhile.
	}
	l.holders = append(l.holders, h)
}

func (l *weightsLock) mayJoin(h *holder) bool {
	innermost := l.holders[len(l.holders)-1]
	if innermost.checkpoint != nil {
		return innermost.checkpoint == h.checkpoint
	}
	saving := h.checkpoint != nil && !h.checkpoint.Loading()
	averaging := slices.ContainsFunc(l.holders, func(h *holder) bool { return h.averaging })
	return h.isInside(innermost) || saving && !averaging
}

func (l *weightsLock) release(h *holder) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holders = slices.DeleteFunc(l.holders, func(other *holder) bool { return other == h })
	if len(l.holders) == 0 {
		l.Unlock()
	}
	l.changed.Broadcast()
}

// isInside reports whether h's chain of calls continues that of outer. A State method is
// handed nothing else by which to tell. A call in the same place for another lock has the
// same chain, so it must not reach into this one while this one is held from there.
func (h *holder) isInside(outer *holder) bool {
	deeper := len(h.callers) - len(outer.callers)
	return deeper > 0 && slices.Equal(h.callers[deeper:], outer.callers)
}

// callers returns the chain of calls that led to its caller.
func callers() []uintptr {
	const skip = 3 // runtime.Callers, this function and its caller
	for room := 64; ; room *= 2 {
		chain := make([]uintptr, room)
		if n := runtime.Callers(skip, chain); n < room {
			return chain[:n]
		}
	}
}
