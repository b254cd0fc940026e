package train

import (
	"context"
	"sync/atomic"

	"github.com/gradfold/gradfold/train/internal/job"
	"github.com/gradfold/gradfold/train/internal/pipeline"
)

// method is one of the Trainer's methods that run models.
type method string

const (
	fit      method = "Fit"
	runEpoch method = "RunEpoch"
	evaluate method = "Evaluate"
)

// What a Trainer is doing.
const (
	idle int32 = iota
	running
	observing // an Observer has an event, and may call Evaluate
)

// call is what lasts for one call of a method. The loop hands it to its parts.
//
// Work that can fail on one process alone is followed by a barrier, and whatever
// decides which barrier comes next is the same on all processes.
type call struct {
	ctx    context.Context
	method method
	job    *job.Job
	peers  peers

	training, validation *pipeline.Pipeline // the passes that are under way
	inCallback           bool               // Config.Score or an Observer has been called and has not returned

	cfg      *settings
	position func() Position
	activity *atomic.Int32
}

// enter runs body as a call of m, unless another call is running.
func (l *loop) enter(ctx context.Context, m method, body func(*call) error) error {
	switch {
	case l == nil:
		return errNotMade
	case ctx == nil:
		return configError("the context is nil")
	case l.activity.CompareAndSwap(idle, running):
		defer l.activity.Store(idle)
	case m == evaluate && l.activity.CompareAndSwap(observing, running):
		defer l.activity.Store(observing)
	default:
		return configError("the Trainer is already running")
	}
	c := &call{ctx: ctx, method: m, job: job.New(ctx, l.cfg.Collective), cfg: l.cfg, position: l.stepper.position, activity: &l.activity}
	// These close last, so that a loader which is slow to give up does not delay a save.
	defer closePass(&c.training)
	defer closePass(&c.validation)
	returned := false
	defer func() {
		if !returned {
			c.job.ReportPanic()
		}
	}()
	err := body(c)
	returned = true
	return err
}

var errNotMade = configError("the Trainer was not made by train.New")

func closePass(pass **pipeline.Pipeline) {
	(*pass).Close()
	*pass = nil
}

// emit gives the observers an event during which no device is running.
func (c *call) emit(e *Event) error {
	if c.job.Alone() && len(c.cfg.Observers) > 0 {
		c.activity.Store(observing)
		defer c.activity.Store(running)
	}
	return c.notify(e)
}

// notify gives e to every observer, whichever of them fail.
func (c *call) notify(e *Event) (err error) {
	for _, observe := range c.cfg.Observers {
		e.Position, e.Batches, e.Epochs, e.MaxSteps = c.position(), c.peers.train[c.cfg.rank].Len, c.cfg.Epochs, c.cfg.MaxSteps
		c.inCallback = true
		err = job.Worse(err, observe(*e))
		c.inCallback = false
	}
	return err
}
