package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/train/internal/finite"
	"github.com/gradfold/gradfold/train/internal/folder"
	"github.com/gradfold/gradfold/train/internal/job"
)

// loop is a Trainer without its type parameters. It decides what comes next, and
// tells its three parts what has happened. They do not know of each other.
//
// All of them change their state before the event that says so is emitted. The
// state is therefore whole at every event and every error, which is why a call can
// end, or the Trainer be saved, anywhere.
type loop struct {
	cfg     *settings
	weights *weights

	stepper   *stepper
	validator *validator
	saver     *saver

	activity     atomic.Int32
	origin       origin
	trainedUnder limits // those of the Trainer that last went on with the run
}

// origin says where the Trainer's state has come from.
type origin int

const (
	fresh        origin = iota // it has neither run nor been loaded
	loaded                     // the other processes of a job may have another state
	synchronized               // all processes have the same
)

func newLoop(cfg *settings, w *weights, acc accumulator, learner learner, train, valid *dataset) (_ *loop, err error) {
	w.average, err = rule.Evaluation(w.optimizer, cfg.Average)
	if err != nil {
		return nil, configError("Average: %w", err)
	}
	l := &loop{cfg: cfg, weights: w, validator: &validator{cfg: cfg, weights: w, data: valid, record: newRecord()}}
	l.stepper = &stepper{cfg: cfg, weights: w, acc: acc, learner: learner, data: train, progress: newProgress(cfg.StartEpoch, cfg.StartStep, cfg.size)}
	l.saver = &saver{cfg: cfg, weights: w, run: partFunc(l.describe), place: l.stepper.storedPlace, folder: folder.New(cfg.Checkpoints.Dir, cfg.Checkpoints.Keep)}
	l.saver.savedAt = l.saver.place()
	return l, nil
}

func (l *loop) fit(ctx context.Context) (summaries []Summary, err error) {
	err = l.run(ctx, fit, func(c *call) error {
		for !l.finished(c) {
			if err := l.epoch(c, func(s Summary) { summaries = append(summaries, s) }); err != nil {
				return err
			}
		}
		if l.validator.unscored {
			return fmt.Errorf("train: %w: no validation had a finite %s, so the run has no best model", grad.ErrNonFinite, cmp.Or(l.cfg.Monitor.Metric, "loss"))
		}
		return nil
	})
	if errors.Is(err, ErrStop) {
		err = nil
	}
	return summaries, err
}

func (l *loop) runEpoch(ctx context.Context) (summary Summary, err error) {
	err = l.run(ctx, runEpoch, func(c *call) error {
		if l.finished(c) {
			return ErrDone
		}
		return l.epoch(c, func(s Summary) { summary = s })
	})
	return summary, err
}

func (l *loop) evaluate(ctx context.Context, open func() (*dataset, error)) (summary Summary, err error) {
	err = l.enter(ctx, evaluate, func(c *call) error {
		data, err := open()
		if err := l.meet(c, nil, data, err); err != nil {
			return err
		}
		if err := l.shareState(c); err != nil {
			return err
		}
		scores, err := l.validator.measure(c, data, l.stepper.epoch, new(validationPass))
		summary.setValid(scores)
		return err
	})
	return summary, err
}

// run calls body between the start and the end that Fit and RunEpoch share.
func (l *loop) run(ctx context.Context, m method, body func(*call) error) error {
	return l.enter(ctx, m, func(c *call) error {
		err := l.begin(c)
		if err == nil {
			err = body(c)
		}
		return l.end(c, err)
	})
}

// begin brings every process to the state that the call starts from.
func (l *loop) begin(c *call) error {
	if err := l.meet(c, l.stepper.data, l.validator.data, nil); err != nil {
		return err
	}
	if err := l.cfg.checkValidation(c.peers.anyValid, c.peers.scored); err != nil {
		return err
	}
	if err := c.job.Barrier(l.saver.resume(c, l.origin == fresh)); err != nil {
		return err
	}
	if err := l.shareState(c); err != nil {
		return err
	}
	if !l.outOfSteps() && (c.method != fit || !l.outOfPatience()) {
		l.stepper.reopen(l.cfg.rank, c.peers.train, l.trainedUnder != l.cfg.limits)
	}
	if !l.finished(c) {
		if err := l.stepper.useData(c.peers.train); err != nil {
			return err
		}
		if err := l.checkExtension(c); err != nil {
			return err
		}
		l.trainedUnder = l.cfg.limits
	}
	return l.saver.start(c, l.finished(c))
}

// checkExtension fails if MaxSteps was raised for a run that had reached it, and the
// Schedule has no rate left for the new steps.
func (l *loop) checkExtension(c *call) error {
	before := l.trainedUnder.MaxSteps
	if before == 0 || l.stepper.step < before || l.outOfSteps() {
		return nil
	}
	err := rule.CheckSchedule(l.cfg.Schedule, l.stepper.step, l.cfg.MaxSteps)
	return c.job.Barrier(wrap("MaxSteps was raised, so the Schedule must go on too", err))
}

// end saves if the call was stopped or has failed, and makes sure that a run which
// has diverged does not pass for a success or a clean stop.
func (l *loop) end(c *call, err error) error {
	if errors.Is(err, ErrDone) {
		return err
	}
	// Gradients that are not finite often come from weights that are not, or soon
	// will not be. The older files then stay, so that there is one to go back to.
	stopping, nonFinite := c.job.Stopping(err), errors.Is(err, grad.ErrNonFinite)
	var failure error
	if err != nil {
		failure = l.saver.saveAtEnd(c, stopping, !nonFinite)
	}
	if c.job.Broken() {
		return job.Worse(err, failure)
	}
	if (err == nil || stopping || nonFinite) && failure == nil && !errors.As(err, new(finite.Error)) {
		failure = l.weights.checkFinite(l.stepper.step, false)
	}
	failure = c.job.Barrier(failure)
	switch {
	case failure == nil || errors.Is(failure, ErrStop):
		return err
	case job.Interrupted(err):
		return failure // so that a program cannot take the one for the other
	default:
		return job.Worse(err, failure)
	}
}

// epoch goes on with the current epoch, and calls ended with its summary if it ends.
func (l *loop) epoch(c *call, ended func(Summary)) error {
	if err := c.job.Barrier(c.ctx.Err()); err != nil {
		return err
	}
	if l.stepper.phase == betweenEpochs {
		l.origin = synchronized
		l.stepper.startEpoch()
		l.saver.changed()
		if err := c.job.Barrier(c.emit(&Event{Kind: EpochStarted})); err != nil {
			return err
		}
	}
	if l.stepper.phase == training {
		if err := l.train(c); err != nil {
			return err
		}
	}
	cutShort := l.mustCut(c) && l.stepper.mayHaveBatchesLeft(c.peers.train)
	var valid folder.Scores
	var err error
	if l.cfg.ValidEvery == 0 {
		valid, err = l.validate(c, !cutShort) // An epoch that is cut short has not come to its own validation yet.
	} else if last := l.stepper.epoch+1 == l.cfg.Epochs || l.mustCut(c); last && l.validator.latest != l.stepper.step {
		err = l.validateAndReport(c, false)
	}
	if err != nil {
		return err
	}
	ended(l.stepper.summary(valid))
	return l.closeEpoch(c, valid, cutShort)
}

// train steps to the end of the data, or until a limit cuts the epoch short.
func (l *loop) train(c *call) error {
	err := l.step(c, nil) // An earlier call may have left a gradient that was not applied.
	for more := true; more && err == nil; {
		switch {
		case l.validator.due && l.cfg.ValidEvery > 0:
			err = l.validateAndReport(c, true)
		case l.mustCut(c):
			more = false
		default:
			more, err = l.window(c)
		}
	}
	if err != nil {
		return err
	}
	closePass(&c.training)
	return l.stepper.endTraining(l.mustCut(c))
}

// window fills one window and steps on it. It is false at the end of the data.
func (l *loop) window(c *call) (more bool, err error) {
	more, err = l.stepper.fillWindow(c, l.saver.windowOpened())
	if err == nil {
		l.saver.windowClosed()
	}
	if err != nil || !more {
		return false, err
	}
	return true, l.step(c, l.stepper.take(c))
}

// step applies the held gradient, if there is one and taking it did not fail.
func (l *loop) step(c *call, taking error) error {
	lr, err := l.stepper.rate(c, taking)
	if err != nil {
		return err
	}
	if l.stepper.learner.held() != nil {
		l.saver.changed()
		var done Event
		err = l.stepper.apply(c, lr, &done)
		if done.Kind == StepDone {
			l.validator.stepped(l.stepper.step)
			l.saver.stepped(l.stepper.step)
			err = c.emit(&done)
		}
	}
	err = job.Worse(err, l.saver.saveIfDue(c))
	return c.job.Barrier(cmp.Or(err, c.ctx.Err()))
}

// validate returns nil if no process has anything to validate.
func (l *loop) validate(c *call, scheduled bool) (folder.Scores, error) {
	valid, err := l.validator.validate(c, l.stepper.position(), scheduled)
	if valid != nil {
		l.saver.scored(valid, l.validator.scoredOn)
	}
	return valid, err
}

// validateAndReport is a validation under ValidEvery.
func (l *loop) validateAndReport(c *call, scheduled bool) error {
	valid, err := l.validate(c, scheduled)
	if err != nil {
		return err
	}
	best, err := l.saver.offerBest()
	err = job.Worse(err, c.emit(&Event{Kind: ValidDone, Summary: l.stepper.summary(valid), Validated: true, Best: best}))
	return c.job.Barrier(cmp.Or(err, c.ctx.Err()))
}

// closeEpoch sums the epoch up and saves. valid is nil if it was not validated.
func (l *loop) closeEpoch(c *call, valid folder.Scores, cutShort bool) error {
	summary := l.stepper.summary(valid)
	event := Event{Kind: EpochDone, Loss: summary.Loss, Weight: l.stepper.current.means.Loss.Weight(), Summary: summary, Validated: valid != nil}
	l.stepper.nextEpoch(cutShort, l.cfg.rank, c.peers.train)
	l.saver.epochClosed()

	// The best file goes before the observers, which may change the weights.
	best, bestErr := l.saver.offerBest()
	event.Best = best
	err := job.Worse(bestErr, c.emit(&event))
	return c.job.Barrier(job.Worse(err, l.saver.saveIf(c, bestErr == nil, true)))
}

func (l *loop) outOfSteps() bool { return l.cfg.MaxSteps > 0 && l.stepper.step >= l.cfg.MaxSteps }

func (l *loop) outOfPatience() bool {
	return l.cfg.Patience > 0 && l.validator.sinceBest >= l.cfg.Patience
}

// mustCut reports whether a limit ends the run before the next step.
func (l *loop) mustCut(c *call) bool {
	return l.outOfSteps() || c.method == fit && l.cfg.ValidEvery > 0 && l.outOfPatience()
}

func (l *loop) finished(c *call) bool {
	return l.cfg.finished(&l.stepper.progress, l.validator.sinceBest, l.trainedUnder, c.method)
}

// finished reports whether the method has nothing left to do. An epoch in which a limit
// is reached must still be closed, unless it is that of a later stage with other limits.
func (s *settings) finished(p *progress, sinceBest int, trainedUnder limits, m method) bool {
	closed := p.phase == betweenEpochs
	switch {
	case s.Epochs > 0 && p.epoch >= s.Epochs:
		return true
	case s.MaxSteps > 0 && p.step >= s.MaxSteps && (closed || trainedUnder.MaxSteps != s.MaxSteps):
		return true
	default:
		return m == fit && s.Patience > 0 && sinceBest >= s.Patience && (closed || s.ValidEvery == 0 || trainedUnder.Patience != s.Patience)
	}
}
