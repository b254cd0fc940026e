package opt

import (
	"bytes"
	"runtime"
	"sync"
)

// weightsLock guards the weights of a Delayed. Pulls share the RWMutex, and an update
// has it alone. Calls of Do, saves and loads hold it for writing too, but they can
// be nested, so they count themselves:
//
//   - A save joins any Do, since that Do may be waiting for it on another goroutine.
//   - A load joins only a Do of its own goroutine.
//   - The saves and loads of two goroutines never overlap.
//
// The zero value is unlocked.
type weightsLock struct {
	sync.RWMutex

	mu           sync.Mutex
	changed      sync.Cond // This wakes the goroutines that wait for the fields below.
	holders      int       // how many calls share the write lock
	doer         string    // the goroutine that is in Do, if any
	checkpointer string    // the goroutine that is saving or loading, if any
}

// lockForDo waits until nothing else holds the lock, and returns the function that releases it.
func (l *weightsLock) lockForDo() (unlock func()) {
	return l.acquire(&l.doer, func(string) bool { return false })
}

// lockForCheckpoint is lockForDo for a save or a load.
func (l *weightsLock) lockForCheckpoint(loading bool) (unlock func()) {
	return l.acquire(&l.checkpointer, func(me string) bool {
		if l.checkpointer != "" {
			return l.checkpointer == me
		}
		return l.doer == me || l.doer != "" && !loading
	})
}

// acquire takes the write lock, or joins its holders once mayJoin allows that. It
// enters the calling goroutine in role until unlock is called.
func (l *weightsLock) acquire(role *string, mayJoin func(me string) bool) (unlock func()) {
	me := goroutineID()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed.L == nil {
		l.changed.L = &l.mu
	}
	for l.holders > 0 && !mayJoin(me) {
		l.changed.Wait()
	}
	if l.holders++; l.holders == 1 {
		l.Lock() // Updates and Pulls never take mu, so they can finish meanwhile.
	}
	outer := *role
	*role = me
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		*role = outer
		if l.holders--; l.holders == 0 {
			l.Unlock()
		}
		l.changed.Broadcast()
	}
}

// goroutineID returns the number that begins the caller's stack trace, as in
// "goroutine 7 [running]:". A State method is handed nothing else by which to tell
// whether it was called from inside a Do.
func goroutineID() string {
	var trace [64]byte
	id, _, _ := bytes.Cut(trace[len("goroutine "):runtime.Stack(trace[:], false)], []byte(" "))
	return string(id)
}

// WithAverage holds the lock while an average is in place. Like a load, that changes
// the weights and may be inside a Do.
func (l *weightsLock) WithAverage(f func() error) error {
	defer l.lockForCheckpoint(true)()
	return f()
}
