package train

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/job"
)

var (
	// ErrDone is what RunEpoch returns once Epochs or MaxSteps is reached.
	ErrDone = errors.New("all epochs have run")

	// ErrStop is for an Observer to return. Fit then saves, and returns nil.
	ErrStop = job.ErrStop
)

// Trainer runs the training that a [Config] describes. It is for one goroutine
// at a time, and none of its own outlives a call.
//
// It is a state.Part that covers all parameters, frozen ones too, the
// optimizer, the open window, the position in the data, and the running means
// and counts. A resumed run has the same bits and the same summaries, on any
// number of Replicas or Devices.
type Trainer[A grad.Float, B any] struct {
	loop    *loop
	devices *devices[A, B]
}

// New checks cfg and returns a Trainer at the start of the run. It reads no
// file and does not communicate.
func New[A grad.Float, B any](cfg Config[A, B]) (*Trainer[A, B], error) {
	settings := cfg.settings()
	if err := errors.Join(cfg.checkModel(), settings.check()); err != nil {
		return nil, err
	}
	acc, err := grad.NewAccumulator(cfg.Optimizer.Params(), settings.Accumulation)
	if err != nil {
		return nil, fmt.Errorf("train: Accumulation: %w", err)
	}
	w := &weights{trained: (*params.Of[A])(cfg.Optimizer.Params()).Untyped(), elementSize: int(unsafe.Sizeof(A(0))), optimizer: cfg.Optimizer}
	d := &devices[A, B]{models: append([]Model[A, B]{}, cfg.Devices...), prepare: cfg.Prepare}
	if cfg.Forward != nil {
		d.models, d.plan = tapeModels(&cfg, &settings, w.trained.Parallelism().Workers())
	}
	d.finished = make([]grad.Batch[A], len(d.models))
	train, err := d.dataset("Config.Train", cfg.Train, true)
	var valid *dataset
	if err == nil && cfg.Valid != nil {
		valid, err = d.dataset("Config.Valid", cfg.Valid, false)
	}
	if err != nil {
		return nil, err
	}
	learner := &typedLearner[A]{optimizer: cfg.Optimizer, acc: acc, finished: d.finished}
	loop, err := newLoop(&settings, w, acc, learner, train, valid)
	if err != nil {
		return nil, err
	}
	return &Trainer[A, B]{loop, d}, nil
}

// inner returns the loop, which is nil unless New has made t.
func (t *Trainer[A, B]) inner() *loop {
	if t == nil {
		return nil
	}
	return t.loop
}

// RunEpoch trains to the end of the current epoch, steps on its last short
// window, and validates. It ignores Checkpoints and Patience. After the last
// epoch it returns [ErrDone].
//
// When ctx ends, or a model, loader, schedule, optimizer or observer fails, it
// returns that error. Nothing is lost: the next call goes on where this one
// stopped, and repeats no event. If an observer fails on EpochDone, the Summary
// is valid too. A panic in a model or loader is raised on the caller's goroutine.
//
// A step can overflow a weight although its gradient is finite. If a trained
// weight or the optimizer's state is not finite when the call would return, its
// error is grad.ErrNonFinite, and names the tensor.
func (t *Trainer[A, B]) RunEpoch(ctx context.Context) (summary Summary, err error) {
	return t.inner().runEpoch(ctx)
}

// Fit runs the remaining epochs as RunEpoch does, with Checkpoints and
// Patience. It returns the summaries of the epochs that this call finished,
// even with an error. When nothing remains it returns none, and no error.
//
// When ctx ends, Fit saves and returns ctx.Err(). If that save fails, the error
// is the save's instead. It also saves before it returns any other error, and when
// anything but the Optimizer panics. A run that has diverged is never saved: Fit returns
// grad.ErrNonFinite, and leaves the folder as it was. That is also the error of a
// finished run in which no validation had a finite score.
func (t *Trainer[A, B]) Fit(ctx context.Context) (summaries []Summary, err error) {
	return t.inner().fit(ctx)
}

// Evaluate runs data through Forward or the Devices' ValidStep, as a validation would,
// and returns a Summary with only ValidLoss and ValidMetrics. It uses the weights
// of Config.Average, if that is set. It emits no event, loads no checkpoint, does
// not call Config.Score, and changes nothing but what Config.Prepare does.
//
// In a job all processes call it, each with its share of the data, and the
// Summary covers them all. Outside a job, an Observer may call it too, at any
// event during which no device is running.
func (t *Trainer[A, B]) Evaluate(ctx context.Context, data Loader[B]) (summary Summary, err error) {
	return t.inner().evaluate(ctx, func() (*dataset, error) { return t.devices.dataset("the data of Evaluate", data, false) })
}

// Position says how far the run has come.
func (t *Trainer[A, B]) Position() Position {
	if t.inner() == nil {
		return Position{}
	}
	return t.loop.stepper.position()
}

// State makes the Trainer a state.Part. It may be saved between calls and from
// an Observer, and loaded between calls.
//
// A Trainer that has neither run nor been loaded may have more parameters in its
// optimizer than the saved one had. They start with fresh state. One that the file
// lacks altogether must be in Checkpoints.NewParams, or be allowed by
// state.OptionalNames.
//
// In a job, every process holds the state of the whole job as of the last
// step, so one file is enough, and rank 0 hands what it has loaded to the
// others. The micro-batches of windows that were open are then run again,
// without their events.
func (t *Trainer[A, B]) State(r *state.Registry) { t.inner().State(r) }
