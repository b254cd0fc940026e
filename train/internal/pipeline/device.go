package pipeline

import "context"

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
