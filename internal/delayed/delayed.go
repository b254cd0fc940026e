// Package delayed is the machinery of opt.Delayed, which documents what it does.
package delayed

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
)

// Package opt exports these.
var (
	ErrStale = errors.New("gradient is too old")
	ErrFull  = errors.New("delayed gradient queue is full")
)

// Config is an opt.DelayedConfig that has been checked.
type Config struct {
	MaxDelay, Capacity int
	Rate               func(lr float64, age int) float64

	Lambda   float64 // of DC-ASGD, or 0 for none
	Adaptive bool

	// Depth is how many Delayeds are known to be inside this one.
	Depth int
}

// Stats is opt.DelayedStats.
type Stats struct {
	Applied, Dropped, Waiting int
	Delays                    []int
}

// Optimizer is opt.Delayed without the element type.
type Optimizer interface {
	rule.Optimizer
	Pull(s *Snapshot) error
	Push(s *Snapshot, g store.AnyGradients, lr float64) error
	Add(g store.AnyGradients, delay int) error
	Apply(lr float64) (applied int, err error)
	Stats() Stats
	Do(f func() error) error

	// WithAverage holds the lock while f puts an average in the weights' place.
	WithAverage(f func() error) error
	// AfterEachUpdate has f called at the end of each update, with the weights to itself.
	AfterEachUpdate(f func())
}

type optimizer[A kernels.Float] struct {
	inner     rule.Optimizer
	params    *params.Params
	cfg       Config
	corrector *corrector[A] // nil without DC-ASGD
	followers []func()

	// The lock guards the parameters and the fields above. It is taken before mu.
	*weightsLock

	// mu guards the rest, so that Add and Stats need not wait for an update.
	mu    sync.Mutex
	loads int64 // how many checkpoints have been loaded
	stats Stats // Waiting is not kept here.
	queue gradientQueue
}

// New wraps inner. It is not inlined, so that its generic code is compiled only in this package.
//
//go:noinline
func New(inner rule.Optimizer, elementSize int, cfg Config) Optimizer {
	if elementSize == 4 {
		return newOptimizer[float32](inner, cfg)
	}
	return newOptimizer[float64](inner, cfg)
}

func newOptimizer[A kernels.Float](inner rule.Optimizer, cfg Config) Optimizer {
	d := &optimizer[A]{inner: inner, params: inner.Params(), cfg: cfg, weightsLock: newWeightsLock()}
	d.params.Seal()
	d.extendHistogram(0)
	if cfg.Lambda > 0 {
		d.corrector = newCorrector[A](d.params, cfg)
	}
	for _, found := range rule.AveragersIn(inner) {
		if average, ok := found.Averager.(interface{ GuardWith(lock rule.Averager) }); ok {
			average.GuardWith(d)
		}
	}
	return d
}

// extendHistogram makes Delays long enough for an age.
func (d *optimizer[A]) extendHistogram(age int) {
	if missing := max(age, min(d.cfg.MaxDelay, 1023)) + 1 - len(d.stats.Delays); missing > 0 {
		d.stats.Delays = append(d.stats.Delays, make([]int, missing)...)
	}
}

func (d *optimizer[A]) Params() *params.Params { return d.params }

func (d *optimizer[A]) AfterEachUpdate(f func()) { d.followers = append(d.followers, f) }

func (d *optimizer[A]) Check(g store.AnyGradients, lr float64) error {
	return d.writing(func() error {
		if err := d.checkOwn(g, lr); err != nil {
			return err
		}
		return d.inner.Check(g, lr)
	})
}

// checkOwn makes the checks that the inner optimizer does not.
func (d *optimizer[A]) checkOwn(g store.AnyGradients, lr float64) error {
	if err := rule.CheckRate(lr); err != nil {
		return err
	}
	if d.cfg.Adaptive {
		return d.corrector.engine.Check(g, 0)
	}
	_, err := store.For[A](g, d.params)
	return err
}

func (d *optimizer[A]) Step(g store.AnyGradients, lr float64) error {
	return d.writing(func() error { return d.update(g, lr, 0, nil) })
}

// update is one step of the inner optimizer. Pulled is nil if g needs no correction.
func (d *optimizer[A]) update(g store.AnyGradients, lr float64, age int, pulled *Snapshot) error {
	if err := d.checkOwn(g, lr); err != nil {
		return err
	}
	corrected := g
	if pulled != nil && d.corrector != nil {
		err := grow[A](pulled.Params, d.params)
		if err == nil {
			corrected, err = d.corrector.correct(g, pulled.Params)
		}
		if err != nil {
			return err
		}
	}
	if err := d.inner.Step(corrected, d.cfg.Rate(lr, age)); err != nil {
		return err
	}
	d.mu.Lock()
	d.extendHistogram(age)
	d.stats.Applied++
	d.stats.Delays[age]++
	d.mu.Unlock()
	for _, follow := range d.followers {
		follow()
	}
	if d.cfg.Adaptive { // Its mean square moves on only once the step has been taken.
		return d.corrector.engine.Step(g, 0)
	}
	return nil
}

func (d *optimizer[A]) Push(s *Snapshot, g store.AnyGradients, lr float64) error {
	return d.writing(func() error { return d.push(s, g, lr) })
}

func (d *optimizer[A]) push(s *Snapshot, g store.AnyGradients, lr float64) error {
	switch {
	case s.owner != d:
		return fmt.Errorf("%w: the snapshot was pulled from another optimizer", check.ErrConfig)
	case s.loads != d.loads+d.params.Loads():
		return d.drop(fmt.Errorf("%w: a checkpoint has been loaded since its snapshot was pulled", ErrStale))
	}
	age := d.stats.Applied - s.applied
	if err := d.checkAge(age); err != nil {
		return err
	}
	return d.update(g, lr, age, s)
}

func (d *optimizer[A]) checkAge(age int) error {
	if age <= d.cfg.MaxDelay {
		return nil
	}
	return d.drop(fmt.Errorf("%w: it is %d updates old, and MaxDelay is %d", ErrStale, age, d.cfg.MaxDelay))
}

// drop counts a gradient as lost, and returns the reason.
func (d *optimizer[A]) drop(reason error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stats.Dropped++
	return reason
}

func (d *optimizer[A]) Stats() Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	stats := d.stats
	stats.Waiting, stats.Delays = d.queue.len(), slices.Clone(stats.Delays)
	return stats
}
