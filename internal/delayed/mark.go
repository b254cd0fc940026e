package delayed

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// A mark lets a function tell whether it was called, directly or not, from the mark's run.
// A State method is handed nothing else by which to tell a load inside Do, which must go
// ahead, from a load on another goroutine, which must wait.
//
// Each mark has a number, which run spells out in stack frames. So no two marks look alike.
type mark struct {
	number   uint64
	measured sync.Once
	frames   []uintptr // as callers gives them
}

var marksMade atomic.Uint64

func newMark() *mark { return &mark{number: marksMade.Add(1)} }

// measure finds the mark's frames. Reading a stack is slow, and most marks are never looked for.
func (m *mark) measure() {
	outside := len(callers())
	_ = m.run(func() error {
		stack := callers()
		m.frames = stack[1 : len(stack)-outside]
		return nil
	})
}

// run calls f. It is not inlined, so that its frame is the same for every caller.
//
//go:noinline
func (m *mark) run(f func() error) error { return spell(m.number, f) }

// spell calls f under one frame for each binary digit of n. A frame's return address shows its digit.
//
//go:noinline
func spell(n uint64, f func() error) error {
	switch {
	case n == 0:
		return f()
	case n%2 == 0:
		return spell(n/2, f)
	default:
		return spell((n-1)/2, f)
	}
}

func (m *mark) isOn(stack []uintptr) bool {
	m.measured.Do(m.measure)
	for ; len(stack) >= len(m.frames); stack = stack[1:] {
		if slices.Equal(stack[:len(m.frames)], m.frames) {
			return true
		}
	}
	return false
}

// callers returns the frames from its caller's outward.
func callers() []uintptr {
	const skip = 2 // runtime.Callers and this function
	for room := 64; ; room *= 2 {
		stack := make([]uintptr, room)
		if n := runtime.Callers(skip, stack); n < room {
			return stack[:n]
		}
	}
}
