package delayed

import (
	"fmt"
	"slices"
	"sync"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/state"
)

// weightsLock guards the weights. Pulls share rw, and an update has it alone. Calls of
// Do and WithAverage, saves and loads hold it for writing too, but they can be nested:
//
//   - What Do or WithAverage calls, directly or not, joins it.
//   - A save also joins a Do from outside, since that Do may be waiting for it.
//   - A save or a load joins itself, if it lists the optimizer twice.
//
// All else waits, or fails if it would wait for its own caller.
type weightsLock struct {
	rw               sync.RWMutex
	inHold, inUpdate *mark

	mu      sync.Mutex
	changed sync.Cond // This wakes the goroutines that wait for holders to change.
	holders []*holder // the calls that share the write lock, the innermost last
}

// holder is a call that holds the lock, or waits to.
type holder struct {
	nested     bool            // whether a Do or a WithAverage of this lock has called it
	checkpoint *state.Registry // nil unless it is a save or a load
	averaging  bool
}

var errOwnLock = fmt.Errorf("%w: a Delayed cannot be updated inside its own Do, WithAverage or update", check.ErrConfig)

func newWeightsLock() *weightsLock {
	l := &weightsLock{inHold: newMark(), inUpdate: newMark()}
	l.changed.L = &l.mu
	return l
}

// heldByCaller reports whether a function that this goroutine is in has the lock.
func (l *weightsLock) heldByCaller() bool {
	stack := callers()
	return l.inHold.isOn(stack) || l.inUpdate.isOn(stack)
}

// writing runs an update with the weights to itself. It looks at the stack only if it has to wait anyway.
func (l *weightsLock) writing(f func() error) error {
	if !l.rw.TryLock() {
		if l.heldByCaller() {
			return errOwnLock
		}
		l.rw.Lock()
	}
	defer l.rw.Unlock()
	return l.inUpdate.run(f)
}

// reading runs f while nothing changes the weights.
func (l *weightsLock) reading(f func() error) error {
	if !l.rw.TryRLock() {
		if l.heldByCaller() {
			return f()
		}
		l.rw.RLock()
	}
	defer l.rw.RUnlock()
	return f()
}

// Do runs f with the weights to itself.
func (l *weightsLock) Do(f func() error) error { return l.hold(f, false) }

// WithAverage is Do for a function that puts an average in the weights' place.
func (l *weightsLock) WithAverage(f func() error) error { return l.hold(f, true) }

func (l *weightsLock) hold(f func() error, averaging bool) error {
	stack := callers()
	if l.inUpdate.isOn(stack) { // The inner optimizer's Step has the weights to itself already.
		return f()
	}
	h := &holder{nested: l.inHold.isOn(stack), averaging: averaging}
	l.acquire(h)
	defer l.release(h)
	return l.inHold.run(f)
}

// holdForCheckpoint holds the lock until the save or load ends.
func (l *weightsLock) holdForCheckpoint(r *state.Registry) {
	h := &holder{nested: l.inHold.isOn(callers()), checkpoint: r}
	l.acquire(h)
	r.Defer(func() { l.release(h) })
}

func (l *weightsLock) acquire(h *holder) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.holders) > 0 && !l.mayJoin(h) {
		l.changed.Wait()
	}
	if len(l.holders) == 0 {
		l.rw.Lock() // Updates and Pulls never take mu, so they can finish meanwhile.
	}
	l.holders = append(l.holders, h)
}

func (l *weightsLock) mayJoin(h *holder) bool {
	if innermost := l.holders[len(l.holders)-1]; innermost.checkpoint != nil {
		return innermost.checkpoint == h.checkpoint
	}
	saving := h.checkpoint != nil && !h.checkpoint.Loading()
	averaging := slices.ContainsFunc(l.holders, func(h *holder) bool { return h.averaging })
	return h.nested || saving && !averaging
}

func (l *weightsLock) release(h *holder) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holders = slices.DeleteFunc(l.holders, func(other *holder) bool { return other == h })
	if len(l.holders) == 0 {
		l.rw.Unlock()
	}
	l.changed.Broadcast()
}
