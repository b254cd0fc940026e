package train

import (
	"context"
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train/internal/finite"
	"github.com/gradfold/gradfold/train/internal/job"
)

// method is one of the Trainer's methods that run models.
type method string

const (
	fit      method = "Fit"
	runEpoch method = "RunEpoch"
	evaluate method = "Evaluate"
)

// call is what the stepper, the validator and the saver share during one call
// of a method.
//
// Each of them changes the Trainer and only then emits the event that says so.
// The state is therefore whole at every event and every error, which is why a
// call can end, or the Trainer be saved, anywhere.
//
// Work that can fail on one process alone is followed by a barrier, and whatever
// decides which barrier comes next is the same on all processes.
type call[A grad.Float, B any] struct {
	*Trainer[A, B]
	ctx     context.Context
	method  method
	job     *job.Job
	batches int  // Len of the training data
	inModel bool // the call is waiting for a model or a loader
}

// What a Trainer is doing, as Trainer.activity holds it.
const (
	idle int32 = iota
	running
	observing // an Observer has an event, and may call Evaluate
)

// enter runs body as a call of m, unless another call is running.
func (t *Trainer[A, B]) enter(ctx context.Context, m method, body func(*call[A, B]) error) error {
	if err := t.usable(); err != nil {
		return err
	}
	if ctx == nil {
		return configError("the context is nil")
	}
	switch {
	case t.activity.CompareAndSwap(idle, running):
		defer t.activity.Store(idle)
	case m == evaluate && t.activity.CompareAndSwap(observing, running):
		defer t.activity.Store(observing)
	default:
		return configError("the Trainer is already running")
	}
	return body(&call[A, B]{Trainer: t, ctx: ctx, method: m, job: job.New(ctx, t.cfg.Collective)})
}

// reportingPanics runs body, and tells the other processes if it panics.
func (c *call[A, B]) reportingPanics(body func() error) error {
	returned := false
	defer func() {
		if !returned {
			c.job.ReportPanic()
		}
	}()
	err := body()
	returned = true
	return err
}

// emit gives the observers an event during which no device is running.
func (c *call[A, B]) emit(e *Event) error {
	if c.job.Alone() && len(c.cfg.Observers) > 0 {
		c.activity.Store(observing)
		defer c.activity.Store(running)
	}
	return c.notify(e)
}

// notify gives e to every observer, whichever of them fail.
func (c *call[A, B]) notify(e *Event) (err error) {
	e.Position = c.Position()
	e.Batches, e.Epochs, e.MaxSteps = c.batches, c.cfg.Epochs, c.cfg.MaxSteps
	for _, observe := range c.cfg.Observers {
		err = job.Worse(err, observe(*e))
	}
	return err
}

// withAverage runs f while the parameters hold the weights for evaluation.
func (c *call[A, B]) withAverage(f func() error) error {
	if c.cfg.Average == nil {
		return f()
	}
	return c.cfg.Average.WithAverage(f)
}

func (c *call[A, B]) trained() finite.Trained {
	return finite.Trained{Weights: c.cfg.Optimizer.Params(), Optimizer: c.cfg.Optimizer}
}

// checkFinite fails if the run has diverged. See finite.Trained.Check for within.
func (c *call[A, B]) checkFinite(within func(func() error) error) error {
	err := c.trained().Check(within)
	if errors.As(err, new(finite.Error)) {
		return fmt.Errorf("train: the run has diverged by step %d, and is not saved: %w", c.step, err)
	}
	return err
}
