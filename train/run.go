package train

import (
	"context"
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/grad"
)

// run is one call of RunEpoch or Fit.
//
// It changes the Trainer and only then emits the event that says so. The state
// is therefore whole at every event and every error, which is why a call can
// end, or the Trainer be saved, anywhere.
//
// Work that can fail on one process alone is followed by a meeting (see job),
// and whatever decides the next meeting is the same on all processes.
type run[A grad.Float, B any] struct {
	*Trainer[A, B]
	ctx     context.Context
	job     job
	fit     bool
	batches int             // Len of the training data
	pipe    *pipeline[A, B] // of the pass that is under way, if any
	guess   float64         // at the next micro-batch's weight
}

func (t *Trainer[A, B]) call(ctx context.Context, fit bool, body func(*run[A, B]) error) error {
	if err := t.usable(); err != nil {
		return err
	}
	if ctx == nil {
		return configError("the context is nil")
	}
	if !t.busy.CompareAndSwap(false, true) {
		return configError("the Trainer is already running")
	}
	defer t.busy.Store(false)

	r := &run[A, B]{Trainer: t, ctx: ctx, fit: fit, job: job{ctx: ctx, rank: t.rank}}
	if t.size > 1 {
		r.job.peers = t.cfg.Collective
	}
	defer r.closePass()
	returned := false
	defer func() {
		if !returned {
			r.job.desert()
		}
	}()
	err := r.begin()
	if err == nil {
		err = body(r)
	}
	if fit && err != nil && !r.job.broken {
		// This comes before closePass, so that a loader which is slow to give
		// up does not delay the save.
		err = r.saveOnHalt(err)
	}
	returned = true
	return err
}

// begin brings every process to the state that the call starts from.
func (r *run[A, B]) begin() error {
	if r.job.peers != nil {
		method := "called RunEpoch"
		if r.fit {
			method = "called Fit"
		}
		if err := r.job.compare(grad.ErrConfig, append(r.cfg.terms(), method)); err != nil {
			return err
		}
	}
	r.batches = r.cfg.Train.Len()
	if err := r.job.meet(r.resume()); err != nil {
		return err
	}
	if err := r.share(); err != nil {
		return err
	}
	var err error
	if path := r.folder.resumed; path != "" {
		r.folder.resumed = ""
		err = r.emit(&Event{Kind: Resumed, Path: path})
	}
	return r.job.meet(graver(err, r.saveIfDue()))
}

// emit gives e to every observer, whichever of them fail.
func (r *run[A, B]) emit(e *Event) (err error) {
	e.Position = r.Position()
	e.Batches, e.Epochs, e.MaxSteps = r.batches, r.cfg.Epochs, r.cfg.MaxSteps
	for _, observe := range r.cfg.Observers {
		err = graver(err, observe(*e))
	}
	return err
}

// graver combines two results. ErrStop gives way to a failure, which Fit would
// otherwise report as success.
func graver(a, b error) error {
	switch {
	case b == nil:
		return a
	case a == nil || errors.Is(a, ErrStop):
		return b
	case errors.Is(b, ErrStop):
		return a
	default:
		return errors.Join(a, b)
	}
}

// openPass starts on the training data, or on the validation data.
func (r *run[A, B]) openPass(p phase) {
	name, loader, skip := "training", r.cfg.Train, int(r.cursor.Batch)
	if p == validating {
		name, loader, skip = "validation", r.cfg.Valid, r.validBatch
	}
	steps := make([]stepFunc[A, B], len(r.cfg.Devices))
	for i, model := range r.cfg.Devices {
		steps[i] = model.TrainStep
		if p == validating {
			steps[i] = model.(Evaluator[A, B]).ValidStep
		}
	}
	r.pipe = openPipeline(r.ctx, name, loader, r.epoch, skip, steps)
	r.pipe.interruptible, r.pipe.prepare = r.job.peers == nil, r.cfg.Prepare
}

// output is the pass's next Output, or nil at its end.
func (r *run[A, B]) output(room int) (*Output[A], error) {
	out, err := r.pipe.next(room)
	switch {
	case err == nil:
		return out, nil
	case errors.Is(err, errEnd):
		return nil, nil
	case r.ctx.Err() == nil:
		return nil, err
	case errors.Is(err, r.ctx.Err()):
		return nil, r.ctx.Err()
	default:
		return nil, fmt.Errorf("%w (after: %w)", err, r.ctx.Err())
	}
}

// pause leaves no model running once a stretch of the pass has ended with err.
func (r *run[A, B]) pause(err error) error {
	if err != nil {
		r.pipe.abort()
	} else {
		r.pipe.settle()
	}
	return err
}

func (r *run[A, B]) closePass() {
	r.pipe.close()
	r.pipe = nil
}
