package opt

import (
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/delayed"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/state"
)

var (
	// ErrStale is a gradient older than MaxDelay, or from before a checkpoint
	// was loaded. The worker should pull again.
	ErrStale = delayed.ErrStale

	// ErrFull is an Add to a queue that holds Capacity gradients.
	ErrFull = delayed.ErrFull
)

// Delayed wraps any [Optimizer], and applies gradients that were computed on
// older weights, each as one step of the inner optimizer. Age is counted in
// updates, never in time. All its methods may be called concurrently.
//
// Workers in this process use Pull and Push, which work out the age. For
// gradients from elsewhere, whose age you know, use Add and Apply. While workers
// run, read the parameters only through Pull or Do.
type Delayed[A grad.Float] struct {
	_       [0]func()
	inner   Optimizer[A]
	delayed engine[A]
}

// Snapshot is a worker's private copy of the weights. The zero value is ready
// for [Delayed.Pull], and later Pulls reuse its slices unless a parameter has
// grown. It is for one goroutine.
type Snapshot[A grad.Float] struct {
	_        [0]func()
	_        [0]A // This keeps one element type's Snapshot from being converted to the other's.
	snapshot delayed.Snapshot
}

// Params returns the copy, or nil before the first Pull. Handles and gradients
// of the optimizer's set fit it.
func (s *Snapshot[A]) Params() *grad.Params[A] { return typedParams[A](orZero(s).snapshot.Params) }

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
	if _, err := innerParams(inner, "Delayed"); err != nil {
		return nil, err
	}
	if err := errors.Join(cfg.check(), rule.Amount[A]("Lambda", cfg.Lambda)); err != nil {
		return nil, err
	}
	checked := delayed.Config{MaxDelay: cfg.MaxDelay, Capacity: cfg.Capacity, Rate: cfg.rate, Depth: nesting[*Delayed[A]](inner)}
	if cfg.Compensation.needsWeights() {
		checked.Lambda, checked.Adaptive = cfg.Lambda, cfg.Compensation == DCASGDAdaptive
	}
	runner := delayed.New(&untyped[A]{Optimizer: inner}, kernels.Size[A](), checked)
	return &Delayed[A]{inner: inner, delayed: engine[A]{runner}}, nil
}

// runner is for a Delayed that has Params.
func (d *Delayed[A]) runner() delayed.Optimizer { return d.delayed.started.(delayed.Optimizer) }

// Step applies a fresh gradient, of age 0. It leaves the queue alone.
func (d *Delayed[A]) Step(g *grad.Gradients[A], lr float64) error {
	return orZero(d).delayed.runner().Step(gradientsOf(g), lr)
}

// Pull copies the current weights into s. Pulls do not block each other.
func (d *Delayed[A]) Pull(s *Snapshot[A]) error {
	switch {
	case d.Params() == nil:
		return errNoEngine
	case s == nil:
		return fmt.Errorf("%w: Pull needs a Snapshot, got nil", grad.ErrConfig)
	}
	return d.runner().Pull(&s.snapshot)
}

// Push applies g, which was computed at s, at once. Its age is the number of
// updates since s was pulled. A snapshot that this optimizer has not filled is
// [grad.ErrConfig], and one that is too old is [ErrStale].
func (d *Delayed[A]) Push(s *Snapshot[A], g *grad.Gradients[A], lr float64) error {
	switch {
	case d.Params() == nil:
		return errNoEngine
	case s.Params() == nil:
		return fmt.Errorf("%w: the snapshot has never been pulled", grad.ErrConfig)
	}
	return d.runner().Push(&s.snapshot, gradientsOf(g), lr)
}

// Add queues a copy of g, which Apply will treat as exactly delay updates old.
// It fails with [ErrStale] beyond MaxDelay, and with [ErrFull] at Capacity. A
// negative delay, or a compensation that needs a snapshot, is [grad.ErrConfig].
func (d *Delayed[A]) Add(g *grad.Gradients[A], delay int) error {
	if d.Params() == nil {
		return errNoEngine
	}
	return d.runner().Add(gradientsOf(g), delay)
}

// Apply applies the gradients that are waiting, in order of arrival, and returns
// how many. It stops at an error, and the rest go on waiting. A gradient that
// the inner optimizer finds not to be finite is dropped and counted, so that it
// cannot block the queue.
func (d *Delayed[A]) Apply(lr float64) (applied int, err error) {
	if d.Params() == nil {
		return 0, errNoEngine
	}
	return d.runner().Apply(lr)
}

// Stats returns a copy of the counts.
func (d *Delayed[A]) Stats() DelayedStats {
	if d.Params() == nil {
		return DelayedStats{}
	}
	s := d.runner().Stats()
	return DelayedStats{Applied: s.Applied, Dropped: s.Dropped, Waiting: s.Waiting, Delays: s.Delays}
}

// Do runs f while no update, no Pull and no other goroutine's load can run. It is
// the way to evaluate, save or grow the weights while workers are busy. F may save
// the Delayed itself. On its own goroutine it may also load it, and call Pull, Do or an
// average's WithAverage. An update there is [grad.ErrConfig].
func (d *Delayed[A]) Do(f func() error) error {
	switch {
	case d.Params() == nil:
		return errNoEngine
	case f == nil:
		return fmt.Errorf("%w: Do needs a function, got nil", grad.ErrConfig)
	}
	return d.runner().Do(f)
}

// State makes the inner optimizer, the queue and the counts a [state.Part]. No
// update runs until the save or load has ended, and saves and loads wait for each
// other. A load also waits for another goroutine's Do. A save does not, as that Do
// may be waiting for it: so if any Do changes the weights, save inside a Do too.
func (d *Delayed[A]) State(r *state.Registry) { orZero(d).delayed.runner().State(r) }
