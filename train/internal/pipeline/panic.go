package pipeline

import (
	"runtime"
	"runtime/debug"
)

// recoveredPanic is a panic or a runtime.Goexit, on its way from one of the
// pipeline's goroutines to the caller's.
type recoveredPanic struct {
	value any // nil for Goexit
}

// catch runs f, and then done however f ends: with nil if it returned.
func catch(f func(), done func(*recoveredPanic)) {
	returned := false
	defer func() {
		if returned {
			done(nil)
			return
		}
		value := recover()
		if fault, ok := value.(runtime.Error); ok {
			value = tracedError{fault, debug.Stack()}
		}
		done(&recoveredPanic{value})
	}()
	f()
	returned = true
}

// raise repeats e, if there is one, on this goroutine.
func (e *recoveredPanic) raise() {
	switch {
	case e == nil:
	case e.value == nil:
		runtime.Goexit()
	default:
		panic(e.value)
	}
}

// tracedError keeps the stack of a run-time panic, since "index out of range"
// is of little use without it. A value that the program chose is left as it is.
type tracedError struct {
	fault runtime.Error
	stack []byte
}

func (e tracedError) Error() string { return e.fault.Error() + "\n\n" + string(e.stack) }
func (e tracedError) Unwrap() error { return e.fault }
func (tracedError) RuntimeError()   {}
