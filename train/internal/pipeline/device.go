package pipeline

import "context"

// device runs one replica, on the caller's goroutine or on one of its own.
type device[B, R any] struct {
	step func(context.Context, B) (R, error)

	// The goroutine owns these between start and the receive from done.
	ctx    batchContext
	result R
	err    error

	work chan B // nil until the first start
	done chan *recoveredPanic
}

func (d *device[B, R]) run(batch B) { d.result, d.err = d.step(&d.ctx, batch) }

// start runs batch in the background, and then sends on d.done. After a panic
// the device takes no more work.
func (d *device[B, R]) start(batch B) {
	if d.work == nil {
		d.work, d.done = make(chan B, 1), make(chan *recoveredPanic, 1)
		go catch(d.serve, func(e *recoveredPanic) { d.done <- e; close(d.done) })
	}
	d.work <- batch
}

func (d *device[B, R]) serve() {
	for batch := range d.work {
		d.run(batch)
		d.done <- nil
	}
}

// close waits for the goroutine to end.
func (d *device[B, R]) close() {
	if d.work != nil {
		close(d.work)
		for range d.done {
		}
		d.work = nil
	}
}
