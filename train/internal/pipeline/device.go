package pipeline

import (
	"context"
	"runtime"
	"runtime/debug"
)

// device runs one replica, on the caller's goroutine or on one of its own.
type device struct {
	step func(ctx context.Context, device, batch int) (Result, error)

	// The goroutine owns these between start and the receive from done.
	ctx    batchContext
	result Result
	err    error

	index int
	work  chan struct{} // nil until the first start
	done  chan *recoveredPanic
}

func (d *device) run() {
	d.result, d.err = d.step(&d.ctx, d.index, d.ctx.batch)
	d.result.Device = d.index
}

// start runs d.ctx.batch in the background, and then sends on d.done. After a panic
// the device takes no more work.
func (d *device) start() {
	if d.work == nil {
		d.work, d.done = make(chan struct{}, 1), make(chan *recoveredPanic, 1)
		go catch(d.serve, func(e *recoveredPanic) { d.done <- e; close(d.done) })
	}
	d.work <- struct{}{}
}

func (d *device) serve() {
	for range d.work {
		d.run()
		d.done <- nil
	}
}

// close waits for the goroutine to end.
func (d *device) close() {
	if d.work != nil {
		close(d.work)
		for range d.done {
		}
		d.work = nil
	}
}

// BatchOf returns the batch that a step was given ctx for, and how many batches were
// allowed to run at once when it began. Any other context gives 0, 0, 1.
func BatchOf(ctx context.Context) (epoch, batch, sideBySide int) {
	if ctx != nil {
		if c, ok := ctx.Value(batchKey{}).(*batchContext); ok {
			return c.epoch, c.batch, c.sideBySide
		}
	}
	return 0, 0, 1
}

type batchKey struct{}

// batchContext is context.WithValue without an allocation for each batch.
type batchContext struct {
	context.Context
	epoch, batch, sideBySide int
}

func (c *batchContext) Value(key any) any {
	if key == (batchKey{}) {
		return c
	}
	return c.Context.Value(key)
}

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
