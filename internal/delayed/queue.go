package delayed

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
)

// maxQueuedAge bounds the histogram, whose length a caller's delay sets.
const maxQueuedAge = 1 << 24

// queuedGradient is a gradient that waits for Apply.
type queuedGradient struct {
	g      store.AnyGradients
	age    int
	loaded bool // It came from a checkpoint, and its memory is not reused.
}

// gradientQueue is first in, first out. It reuses the buffers that it has made, of
// which there are never more than have waited at one time.
type gradientQueue struct {
	items []queuedGradient
	head  int // The items before this have been removed.
	spare []store.AnyGradients
}

func (q *gradientQueue) waiting() []queuedGradient { return q.items[q.head:] }

func (q *gradientQueue) len() int { return len(q.items) - q.head }

// pushCopy appends a copy of the part of g that is in a view.
func (q *gradientQueue) pushCopy(view *params.Params, elementSize int, g store.AnyGradients, age int) error {
	if len(q.spare) == 0 {
		q.spare = append(q.spare, store.NewAnyGradients(view, elementSize))
	}
	last := len(q.spare) - 1
	if err := q.spare[last].CopyFrom(g); err != nil {
		return err
	}
	q.items = append(q.items, queuedGradient{g: q.spare[last], age: age})
	q.spare = slices.Delete(q.spare, last, last+1)
	return nil
}

func (q *gradientQueue) removeFirst() {
	if first := q.items[q.head]; !first.loaded {
		q.spare = append(q.spare, first.g)
	}
	q.items[q.head] = queuedGradient{}
	q.head++
	if q.head > len(q.items)/2 {
		q.items, q.head = slices.Delete(q.items, 0, q.head), 0
	}
}

// replace drops what waits, and puts loaded gradients in its place.
func (q *gradientQueue) replace(loaded []queuedGradient) {
	for q.len() > 0 {
		q.removeFirst()
	}
	q.items, q.head = loaded, 0
}

func (d *optimizer[A]) checkQueued(age int) error {
	switch {
	case d.corrector != nil:
		return fmt.Errorf("%w: DCASGD needs the weights that a gradient was computed at; use Pull and Push, not the queue", check.ErrConfig)
	case age < 0 || age > maxQueuedAge:
		return fmt.Errorf("%w: a delay must be from 0 to 2²⁴, got %d", check.ErrConfig, age)
	default:
		return nil
	}
}

func (d *optimizer[A]) Add(g store.AnyGradients, delay int) error {
	if _, err := store.For[A](g, d.params); err != nil {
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
	return d.queue.pushCopy(d.params, kernels.Size[A](), g, delay)
}

func (d *optimizer[A]) Apply(lr float64) (applied int, err error) {
	err = d.writing(func() error {
		applied, err = d.apply(lr)
		return err
	})
	return applied, err
}

func (d *optimizer[A]) apply(lr float64) (applied int, err error) {
	if err := rule.CheckRate(lr); err != nil {
		return 0, err
	}
	// Add only appends, so these stay first while it runs beside the updates.
	for count := len(d.waiting()); applied < count; applied++ {
		next := d.waiting()[0]
		if err := d.checkAge(next.age); err != nil { // It was saved under a higher MaxDelay.
			d.removeFirst()
			return applied, err
		}
		err := d.update(next.g, lr, next.age, nil)
		if errors.Is(err, check.ErrNonFinite) {
			d.removeFirst()
			return applied, d.drop(err)
		}
		if err != nil {
			return applied, err
		}
		d.removeFirst()
	}
	return applied, nil
}

func (d *optimizer[A]) waiting() []queuedGradient {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.queue.waiting()
}

func (d *optimizer[A]) removeFirst() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queue.removeFirst()
}
