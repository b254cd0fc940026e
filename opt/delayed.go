package opt

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
)

var (
	// ErrStale is a gradient older than MaxDelay, or from before a checkpoint
	// was loaded. The worker should pull again.
	ErrStale = errors.New("gradient is too old")

	// ErrFull is an Add to a queue that holds Capacity gradients.
	ErrFull = errors.New("delayed gradient queue is full")
)

// Delayed wraps any [Optimizer], and applies gradients that were computed on
// older weights, each as one step of the inner optimizer. Age is counted in
// updates, never in time. All its methods may be called concurrently.
//
// Workers in this process use Pull and Push, which work out the age. For
// gradients from elsewhere, whose age you know, use Add and Apply.
type Delayed[A grad.Float] struct {
	_         [0]func()
	inner     Optimizer[A]
	params    *store.Params[A]
	cfg       DelayedConfig
	corrector *corrector[A] // nil unless the compensation needs weights

	// weights guards the parameters, inner and corrector. It is taken before mu.
	weights weightsLock

	// mu guards the rest, so that Add and Stats need not wait for an update.
	mu    sync.Mutex
	loads int64        // how many checkpoints have been loaded
	stats DelayedStats // Waiting is not kept here.
	queue gradientQueue[A]
}

// DelayedStats counts what a [Delayed] has done.
type DelayedStats struct {
	_ [0]func()

	// Dropped were too old, or were queued and then found not to be finite.
	Applied, Dropped, Waiting int

	// Delays[τ] gradients were applied at age τ. It reaches to MaxDelay, or if
	// that is above 1023, to 1023 or the greatest age applied.
	Delays []int
}

// NewDelayed wraps inner, which nothing else may then step.
func NewDelayed[A grad.Float](inner Optimizer[A], cfg DelayedConfig) (*Delayed[A], error) {
	params, err := innerParams(inner, "Delayed")
	if err != nil {
		return nil, err
	}
	if err := checkDelayed[A](&cfg); err != nil {
		return nil, err
	}
	params.Seal()
	d := &Delayed[A]{inner: inner, params: params, cfg: cfg}
	d.extendHistogram(0)
	if cfg.Compensation.needsWeights() {
		if d.corrector, err = newCorrector(inner.Params(), &cfg); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// extendHistogram makes Delays long enough for an age.
func (d *Delayed[A]) extendHistogram(age int) {
	if missing := max(age, min(d.cfg.MaxDelay, 1023)) + 1 - len(d.stats.Delays); missing > 0 {
		d.stats.Delays = append(d.stats.Delays, make([]int, missing)...)
	}
}

// Params returns the parameters that are updated. While workers run, read them
// only through Pull or Do.
func (d *Delayed[A]) Params() *grad.Params[A] {
	if d == nil {
		return nil
	}
	return (*grad.Params[A])(d.params)
}

// exclusive runs f with the weights to itself.
func (d *Delayed[A]) exclusive(f func() error) error {
	if d.Params() == nil {
		return check.Uninitialized("Delayed")
	}
	d.weights.Lock()
	defer d.weights.Unlock()
	return f()
}

// Check returns the error that Step would.
func (d *Delayed[A]) Check(g *grad.Gradients[A], lr float64) error {
	return d.exclusive(func() error {
		if err := d.checkOwn(g, lr); err != nil {
			return err
		}
		return d.inner.Check(g, lr)
	})
}

// checkOwn makes the checks that the inner optimizer does not.
func (d *Delayed[A]) checkOwn(g *grad.Gradients[A], lr float64) error {
	if err := rule.CheckRate(lr); err != nil {
		return err
	}
	if _, err := gradientsOf(g).For(d.params); err != nil {
		return err
	}
	return d.corrector.check(g)
}

// Step applies a fresh gradient, of age 0. It leaves the queue alone.
func (d *Delayed[A]) Step(g *grad.Gradients[A], lr float64) error {
	return d.exclusive(func() error { return d.update(g, lr, 0, nil) })
}

// update is one step of the inner optimizer. Pulled is nil if g needs no correction.
func (d *Delayed[A]) update(g *grad.Gradients[A], lr float64, age int, pulled *Snapshot[A]) (err error) {
	if err := d.checkOwn(g, lr); err != nil {
		return err
	}
	corrected := g
	if pulled != nil && d.corrector != nil {
		if err := pulled.grow(); err != nil {
			return err
		}
		if corrected, err = d.corrector.correct(g, pulled.params); err != nil {
			return err
		}
	}
	if err := d.inner.Step(corrected, d.cfg.rate(lr, age)); err != nil {
		return err
	}
	d.mu.Lock()
	d.extendHistogram(age)
	d.stats.Applied++
	d.stats.Delays[age]++
	d.mu.Unlock()
	return d.corrector.advance(g)
}

// Pull copies the current weights into s. Pulls do not block each other.
func (d *Delayed[A]) Pull(s *Snapshot[A]) error {
	switch {
	case d.Params() == nil:
		return check.Uninitialized("Delayed")
	case s == nil:
		return fmt.Errorf("%w: Pull needs a Snapshot, got nil", grad.ErrConfig)
	}
	d.weights.RLock()
	defer d.weights.RUnlock()
	s.applied, s.loads = d.stats.Applied, d.loads+d.params.Loads()
	return s.fill(d)
}

// Push applies g, which was computed at s, at once. Its age is the number of
// updates since s was pulled. A snapshot that this optimizer has not filled is
// [grad.ErrConfig], and one that is too old is [ErrStale].
func (d *Delayed[A]) Push(s *Snapshot[A], g *grad.Gradients[A], lr float64) error {
	return d.exclusive(func() error {
		switch {
		case s.Params() == nil:
			return fmt.Errorf("%w: the snapshot has never been pulled", grad.ErrConfig)
		case s.owner != d:
			return fmt.Errorf("%w: the snapshot was pulled from another optimizer", grad.ErrConfig)
		case s.loads != d.loads+d.params.Loads():
			return d.drop(fmt.Errorf("%w: a checkpoint has been loaded since its snapshot was pulled", ErrStale))
		}
		age := d.stats.Applied - s.applied
		if err := d.checkAge(age); err != nil {
			return err
		}
		return d.update(g, lr, age, s)
	})
}

func (d *Delayed[A]) checkAge(age int) error {
	if age <= d.cfg.MaxDelay {
		return nil
	}
	return d.drop(fmt.Errorf("%w: it is %d updates old, and MaxDelay is %d", ErrStale, age, d.cfg.MaxDelay))
}

// drop counts a gradient as lost, and returns the reason.
func (d *Delayed[A]) drop(reason error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stats.Dropped++
	return reason
}

// Stats returns a copy of the counts.
func (d *Delayed[A]) Stats() DelayedStats {
	if d == nil {
		return DelayedStats{}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	stats := d.stats
	stats.Waiting, stats.Delays = d.queue.len(), slices.Clone(stats.Delays)
	return stats
}

// Do runs f while no update, no Pull and no other goroutine's load can run. It is
// the way to evaluate, save or grow the weights while workers are busy. F may save
// the Delayed itself, load it on f's own goroutine, and call Stats or Params; its
// other methods would deadlock.
func (d *Delayed[A]) Do(f func() error) error {
	switch {
	case d.Params() == nil:
		return check.Uninitialized("Delayed")
	case f == nil:
		return fmt.Errorf("%w: Do needs a function, got nil", grad.ErrConfig)
	}
	defer d.weights.lockForDo()()
	return f()
}
