package opt

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
)

// maxQueuedAge bounds the histogram, whose length a caller's delay sets.
const maxQueuedAge = 1 << 24

// queuedGradient is a gradient that waits for Apply.
type queuedGradient[A grad.Float] struct {
	g      *store.Gradients[A]
	age    int
	loaded bool // It came from a checkpoint, and its memory is not reused.
}

// gradientQueue is first in, first out. It reuses the buffers that it has made, of
// which there are never more than have waited at one time.
type gradientQueue[A grad.Float] struct {
	items []queuedGradient[A]
	head  int // The items before this have been removed.
	spare []*store.Gradients[A]
}

func (q *gradientQueue[A]) waiting() []queuedGradient[A] { return q.items[q.head:] }

func (q *gradientQueue[A]) len() int { return len(q.items) - q.head }

// pushCopy appends a copy of the part of g that is in params.
func (q *gradientQueue[A]) pushCopy(params *store.Params[A], g *store.Gradients[A], age int) error {
	if len(q.spare) == 0 {
		q.spare = append(q.spare, store.NewGradients(params))
	}
	last := len(q.spare) - 1
	if err := q.spare[last].CopyFrom(g); err != nil {
		return err
	}
	q.items, q.spare = append(q.items, queuedGradient[A]{g: q.spare[last], age: age}), slices.Delete(q.spare, last, last+1)
	return nil
}

func (q *gradientQueue[A]) removeFirst() {
	if first := q.items[q.head]; !first.loaded {
		q.spare = append(q.spare, first.g)
	}
	q.items[q.head] = queuedGradient[A]{}
	if q.head++; q.head > len(q.items)/2 {
		q.items, q.head = slices.Delete(q.items, 0, q.head), 0
	}
}

// replace drops what waits, and puts loaded gradients in its place.
func (q *gradientQueue[A]) replace(loaded []queuedGradient[A]) {
	for q.len() > 0 {
		q.removeFirst()
	}
	q.items, q.head = loaded, 0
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
	if d.queue.len() >= d.cfg.Capacity {
		return fmt.Errorf("%w: %d are waiting for Apply", ErrFull, d.queue.len())
	}
	return d.queue.pushCopy(d.params, gradientsOf(g), delay)
}

// Apply applies the gradients that are waiting, in order of arrival, and returns
// how many. It stops at an error, and the rest go on waiting. A gradient that
// the inner optimizer finds not to be finite is dropped and counted, so that it
// cannot block the queue.
func (d *Delayed[A]) Apply(lr float64) (applied int, err error) {
	err = d.exclusive(func() error {
		if err := rule.CheckRate(lr); err != nil {
			return err
		}
		// Add only appends, so these stay first while it runs beside the updates.
		for n := d.waiting(); n > 0; n-- {
			next := d.first()
			if err := d.checkAge(next.age); err != nil { // It was saved under a higher MaxDelay.
				d.removeFirst()
				return err
			}
			err := d.update((*grad.Gradients[A])(next.g), lr, next.age, nil)
			if errors.Is(err, grad.ErrNonFinite) {
				d.removeFirst()
				return d.drop(err)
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
	return d.queue.len()
}

func (d *Delayed[A]) first() queuedGradient[A] {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.queue.waiting()[0]
}

func (d *Delayed[A]) removeFirst() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queue.removeFirst()
}
