package train

import (
	"context"

	"github.com/gradfold/gradfold/grad"
)

// device runs one replica, on the caller's goroutine or on one of its own.
type device[A grad.Float, B any] struct {
	step func(context.Context, B) (Output[A], error)

	// The goroutine owns these between start and the receive from done.
	ctx batchContext
	out Output[A]
	err error

	work chan B // nil until the first start
	done chan *escape
}

func (d *device[A, B]) run(batch B) { d.out, d.err = d.step(&d.ctx, batch) }

// start runs batch in the background, and then sends on d.done. After an
// escape the device takes no more work.
func (d *device[A, B]) start(batch B) {
	if d.work == nil {
		d.work, d.done = make(chan B, 1), make(chan *escape, 1)
		go catch(d.serve, func(e *escape) {
			d.done <- e
			close(d.done)
		})
	}
	d.work <- batch
}

func (d *device[A, B]) serve() {
	for batch := range d.work {
		d.run(batch)
		d.done <- nil
	}
}

// close waits for the goroutine to end.
func (d *device[A, B]) close() {
	if d.work != nil {
		close(d.work)
		for range d.done {
		}
	}
}
