package train

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train/internal/finite"
	"github.com/gradfold/gradfold/train/internal/job"
	"github.com/gradfold/gradfold/train/internal/layout"
	"github.com/gradfold/gradfold/train/internal/tally"
)

// run is the loop over epochs, for one call of Fit or RunEpoch.
type run[A grad.Float, B any] struct {
	*call[A, B]
	stepper   stepper[A, B]
	validator validator[A, B]
	saver     saver[A, B]

	layouts []layout.Layout // of each process's Train
}

// runLoop calls body between the start and the end that Fit and RunEpoch share.
func (c *call[A, B]) runLoop(body func(*run[A, B]) error) error {
	r := &run[A, B]{call: c, validator: validator[A, B]{call: c}, saver: saver[A, B]{call: c}}
	r.stepper = stepper[A, B]{call: c, saver: &r.saver}
	defer r.saver.close()
	// The save in end comes first, so that a loader which is slow to give up does not delay it.
	defer r.stepper.closePass()
	defer r.validator.closePass()
	return c.reportingPanics(func() error {
		if err := r.begin(); err != nil {
			return r.end(err)
		}
		defer func() {
			if r.inModel && r.job.Alone() { // A model or a loader is panicking.
				r.stepper.closePass()
				_ = r.saver.saveIf(r.saver.hasNewWork()) // The panic matters more than a failure to save.
			}
		}()
		return r.end(body(r))
	})
}

// begin brings every process to the state that the call starts from.
func (r *run[A, B]) begin() error {
	if err := r.compareSettings(); err != nil {
		return err
	}
	peers, err := r.gatherPeers(r.cfg.Train, r.cfg.Valid)
	if err != nil {
		return err
	}
	if setting := r.cfg.needsValid(); setting != "" && !peers.anyValid {
		return configError("%s needs a validation, and Valid is nil on every process", setting)
	}
	r.layouts, r.batches, r.saver.anyPerRank = peers.train, peers.train[r.rank].Len, peers.anyPerRank
	if err := r.job.Barrier(r.saver.openAndResume()); err != nil {
		return err
	}
	if err := r.shareState(); err != nil {
		return err
	}
	if err := r.placeInData(); err != nil {
		return err
	}
	if err := r.job.Barrier(r.saver.prepare()); err != nil {
		return err
	}
	if path := r.resumed.path; path != "" {
		r.resumed = resumption{}
		err = r.emit(&Event{Kind: Resumed, Path: path})
	}
	return r.job.Barrier(job.Worse(err, r.saver.saveIfDue()))
}

// placeInData goes back into an epoch that was cut short by a limit which no longer
// holds, and makes sure that the current epoch can go on with today's loaders.
func (r *run[A, B]) placeInData() error {
	if r.job.Alone() {
		r.current.cursors[0] = r.cursor
	}
	if !r.outOfSteps() && (r.method != fit || !r.outOfPatience()) {
		if r.cutShort != nil && r.checkContinues(r.cutShort) == nil {
			r.epoch, r.phase, r.current, r.cutShort = r.epoch-1, training, *r.cutShort, nil
			r.cursor = r.current.cursors[r.rank]
		}
		if r.phase == endingEpoch && r.limits != r.ownLimits() && r.checkContinues(&r.current) == nil {
			r.phase = training
		}
	}
	if r.done() || r.method == fit && r.finished() {
		return nil
	}
	if err := r.checkContinues(&r.current); err != nil && r.phase == training {
		return fmt.Errorf("train: %w: %w", checkpoint.ErrMismatch, err)
	}
	r.limits = r.ownLimits()
	if r.phase != endingEpoch { // then the cursors still count the old data
		r.current.layouts = r.layouts
	}
	return nil
}

func (r *run[A, B]) checkContinues(e *epochState) error {
	for rank, now := range r.layouts {
		if err := e.checkContinues(r.epoch, rank, r.size, now); err != nil {
			return err
		}
	}
	return nil
}

// end saves if the call was stopped or has failed, and makes sure that a run which
// has diverged does not pass for a success or a clean stop.
func (r *run[A, B]) end(err error) error {
	if errors.Is(err, ErrDone) {
		return err
	}
	if r.job.Broken() {
		if r.saver.anyPerRank { // That of the others cannot be had.
			return err
		}
		return job.Worse(err, r.saver.saveIf(r.saver.hasNewWork()))
	}
	stopping := r.job.Stopping(err)
	// The weights may be close to diverging, so the older files stay to go back to.
	r.saver.keepAll = errors.Is(err, grad.ErrNonFinite)
	failure := r.saver.saveIf(stopping && r.saveState != saved || err != nil && r.saver.hasNewWork())
	// Gradients that are not finite often come from weights that are not.
	suspect := err == nil || stopping || errors.Is(err, grad.ErrNonFinite)
	if suspect && failure == nil && !errors.As(err, new(finite.Error)) {
		failure = r.checkFinite(nil)
	}
	switch failure = r.job.Barrier(failure); {
	case failure == nil || errors.Is(failure, ErrStop):
		return err
	case job.Interrupted(err):
		return failure // so that a program cannot take the one for the other
	default:
		return job.Worse(err, failure)
	}
}

// runEpoch goes on with the current epoch, and returns its summary if it ends.
func (r *run[A, B]) runEpoch() (*Summary, error) {
	if err := r.job.Barrier(r.ctx.Err()); err != nil {
		return nil, err
	}
	if r.phase == betweenEpochs {
		r.phase, r.cutShort, r.origin = training, nil, inStep
		r.markChanged()
		if err := r.job.Barrier(r.emit(&Event{Kind: EpochStarted})); err != nil {
			return nil, err
		}
	}
	if r.phase == training {
		if err := r.train(); err != nil {
			return nil, err
		}
		r.phase = endingEpoch
	}
	if r.cfg.ValidEvery == 0 {
		// An epoch that is cut short has not come to its own validation yet.
		valid, err := r.validator.validate(!r.isCutShort())
		if err != nil {
			return nil, err
		}
		return r.endEpoch(valid)
	}
	if lastEpoch := r.epoch+1 == r.cfg.Epochs || r.mustCut(); lastEpoch && r.validatedAt != r.step {
		if err := r.validateAndReport(false); err != nil {
			return nil, err
		}
	}
	return r.endEpoch(nil)
}

// train steps to the end of the data, or until a limit cuts the epoch short.
func (r *run[A, B]) train() error {
	err := r.stepper.apply(nil) // an earlier call may have left a gradient that was not applied
	for more := true; more && err == nil; {
		switch {
		case r.validationDue && r.cfg.ValidEvery > 0:
			err = r.validateAndReport(true)
		case r.mustCut():
			more = false
		default:
			more, err = r.stepper.runWindow()
		}
	}
	if err != nil {
		return err
	}
	r.stepper.closePass()
	switch {
	case r.mustCut() || r.current.means.Loss.Weight() > 0 || r.current.skipped() > 0:
		return nil
	case r.current.untouched():
		return fmt.Errorf("train: %w: Config.Train gave no batches for epoch %d", grad.ErrEmpty, r.epoch)
	default:
		return fmt.Errorf("train: %w: every Output.Weight of epoch %d was 0: set it to the number of samples or tokens", grad.ErrEmpty, r.epoch)
	}
}

// mustCut reports whether a limit ends the run before the next step.
func (r *run[A, B]) mustCut() bool {
	return r.outOfSteps() || r.method == fit && r.cfg.ValidEvery > 0 && r.outOfPatience()
}

// isCutShort reports whether the epoch ends on a limit, at a step, and may have
// batches left.
func (r *run[A, B]) isCutShort() bool {
	if !r.mustCut() {
		return false
	}
	for rank, l := range r.layouts {
		if r.current.cursors[rank].Batch != int64(l.Len) {
			return true
		}
	}
	return false
}

// validateAndReport is a validation under ValidEvery.
func (r *run[A, B]) validateAndReport(scheduled bool) error {
	valid, err := r.validator.validate(scheduled)
	if err != nil {
		return err
	}
	err = r.saver.offerBest()
	err = job.Worse(err, r.emit(&Event{Kind: ValidDone, Summary: r.summarize(valid), Validated: true}))
	return r.job.Barrier(cmp.Or(err, r.ctx.Err()))
}

// endEpoch closes the epoch. valid is nil if it was not validated.
func (r *run[A, B]) endEpoch(valid *tally.Tally) (*Summary, error) {
	summary := r.summarize(valid)
	// The observers get maps of their own.
	event := Event{Kind: EpochDone, Loss: summary.Loss, Weight: r.current.means.Loss.Weight(), Summary: r.summarize(valid), Validated: valid != nil}

	r.nextEpoch(r.isCutShort(), r.layouts)
	r.saveState, r.perRankAtWindowStart = due, nil

	// The best file goes before the observers, which may change the weights.
	bestErr := r.saver.offerBest()
	err := job.Worse(bestErr, r.emit(&event))
	return &summary, r.job.Barrier(job.Worse(err, r.saver.saveIf(bestErr == nil)))
}

func (r *run[A, B]) summarize(valid *tally.Tally) Summary {
	e := &r.current
	s := Summary{Epoch: r.epoch, Steps: e.steps, Skipped: e.skipped(), Loss: e.means.Loss.Value(), Metrics: e.means.Metrics()}
	if valid != nil {
		s.ValidLoss, s.ValidMetrics = valid.Loss.Value(), valid.Metrics()
	}
	return s
}
