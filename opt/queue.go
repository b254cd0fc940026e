package opt

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/store"
)

// maxQueuedAge bounds the histogram, whose length a caller's delay sets.
const maxQueuedAge = 1 << 24

// waiting is a gradient in the queue of a Delayed.
type waiting[A grad.Float] struct {
	g   *store.Gradients[A]
	age int
}

func (d *Delayed[A]) checkQueued(age int) error {
	if c := d.cfg.Compensation; c.needsWeights() {
		return fmt.Errorf("%w: %v needs the weights that a gradient was computed at; use Pull and Push, not the queue", grad.ErrConfig, c)
	}
	return require(age >= 0 && age <= maxQueuedAge, "a delay", "from 0 to 2²⁴", age)
}

// Add queues a copy of g, which Apply will treat as exactly delay updates old.
// It fails with [ErrStale] beyond MaxDelay, and with [ErrFull] at Capacity. A
// negative delay, or a compensation that needs a snapshot, is [grad.ErrConfig].
func (d *Delayed[A]) Add(g *grad.Gradients[A], delay int) error {
	if d.Params() == nil {
		return check.Uninitialized("Delayed")
	}
	if _, err := gradientsOf(g).For(d.params); err != nil {
		return err
	}
	if err := d.checkQueued(min(delay, d.cfg.MaxDelay)); err != nil {
		return err
	}
	if err := d.checkAge(delay); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.queue) >= d.cfg.Capacity {
		return fmt.Errorf("%w: %d are waiting for Apply", ErrFull, len(d.queue))
	}
	if len(d.spare) == 0 {
		d.spare = append(d.spare, store.NewGradients(d.params))
	}
	last := len(d.spare) - 1
	if err := d.spare[last].CopyFrom(gradientsOf(g)); err != nil {
		return err
	}
	d.queue, d.spare = append(d.queue, waiting[A]{d.spare[last], delay}), d.spare[:last]
	return nil
}

// Apply applies the gradients that are waiting, in order of arrival, and returns
// how many. It stops at an error, and the rest go on waiting. A gradient that
// the inner optimizer finds not to be finite is dropped and counted, so that it
// cannot block the queue.
func (d *Delayed[A]) Apply(lr float64) (applied int, err error) {
	err = d.exclusive(func() error {
		if err := checkRate(lr); err != nil {
			return err
		}
		// Add only appends, so these stay first while it runs beside the updates.
		for n := d.waiting(); n > 0; n-- {
			next := d.first()
			if err := d.checkAge(next.age); err != nil { // it was loaded under a lower MaxDelay
				d.removeFirst()
				return err
			}
			err := d.update((*grad.Gradients[A])(next.g), lr, next.age, nil)
			if errors.Is(err, grad.ErrNonFinite) {
				d.removeFirst()
				return d.dropped(err)
			}
			if err != nil {
				return err
			}
			d.removeFirst()
			applied++
		}
		return nil
	})
	return applied, err
}

func (d *Delayed[A]) waiting() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.queue)
}

func (d *Delayed[A]) first() waiting[A] {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.queue[0]
}

func (d *Delayed[A]) removeFirst() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.spare = append(d.spare, d.queue[0].g)
	d.queue = slices.Delete(d.queue, 0, 1)
}
