package train

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/train/internal/job"
	"github.com/gradfold/gradfold/train/internal/pipeline"
)

// stepper fills windows from the training data, and steps the optimizer on them.
type stepper[A grad.Float, B any] struct {
	*call[A, B]
	saver      *saver[A, B]
	pipe       *pipeline.Pipeline[B, Output[A]] // of the pass that is under way, if any
	lastWeight float64                          // of a micro-batch, as a guess at the next one's
	closed     []int64                          // by rank, the micro-batches of the window that was closed last

	// These are addFinished's scratch memory.
	outputs   []*Output[A]
	gradients []grad.Batch[A]
}

func (s *stepper[A, B]) openPass() {
	first := int(s.cursor.Batch)
	cfg := pipeline.Config[B, Output[A]]{
		Name: "training", Epoch: s.epoch, First: first, Source: sourceOf(s.cfg.Train, s.epoch, first),
		Prepare: s.cfg.Prepare, Interruptible: s.job.Alone(),
	}
	for _, model := range s.cfg.Devices {
		cfg.Steps = append(cfg.Steps, model.TrainStep)
	}
	s.pipe = pipeline.Open(s.ctx, cfg)
}

func (s *stepper[A, B]) closePass() {
	s.pipe.Close()
	s.pipe = nil
}

// runWindow fills one window and steps on it. It is false at the end of the data.
func (s *stepper[A, B]) runWindow() (more bool, err error) {
	if s.pipe == nil {
		s.openPass()
	}
	if more, err = s.closeWindow(s.pipe.Pause(s.fill())); !more || err != nil {
		return false, err
	}
	s.held, err = s.acc.Take()
	switch {
	case err == nil:
		s.heldNorm = s.held.UnclippedNorm()
	case errors.Is(err, grad.ErrEmpty):
		err = nil // a window of masked batches is neither a step nor a skip
	case errors.Is(err, grad.ErrNonFinite):
		err = s.skipWindow(err)
		if s.windowsInARow > s.cfg.MaxSkips {
			s.fatalSkip = &fatalSkip{slices.Clone(s.current.cursors), 1}
			for rank, n := range s.closed {
				s.fatalSkip.cursors[rank].Batch -= n
			}
		}
	}
	return true, s.apply(err)
}

// apply steps on the held gradient, if there is one and closing its window did
// not fail. Take cannot be undone, so the gradient is held until a step succeeds.
func (s *stepper[A, B]) apply(closing error) error {
	lr, err := s.rate(closing)
	if err != nil {
		return err
	}
	if s.held != nil {
		err = s.stepAt(lr)
	}
	err = job.Worse(err, s.saver.saveIfDue())
	if err == nil {
		err = s.ctx.Err()
	}
	return s.job.Barrier(err)
}

// rate returns the learning rate for the held gradient. In a job it also makes
// sure that all processes are about to take the same step.
func (s *stepper[A, B]) rate(err error) (lr float64, _ error) {
	holding := err == nil && s.held != nil
	if holding {
		lr = s.cfg.Schedule(s.step)
		if err = rule.CheckRate(lr); err != nil {
			err = fmt.Errorf("train: the Schedule at step %d: %w", s.step, err)
		} else if s.cfg.Plateau != nil {
			lr = s.cfg.Plateau.Rate(lr)
		}
	}
	if s.job.Alone() {
		return lr, err
	}
	return lr, s.agreeOnStep(holding, lr, err)
}

func (s *stepper[A, B]) stepAt(lr float64) error {
	norms := s.paramNorms()
	err := s.cfg.Optimizer.Step(s.held, lr)
	if errors.Is(err, grad.ErrNonFinite) {
		return s.skipWindow(err) // too large to square, and it would be so again
	}
	if err != nil {
		return s.stepError(err)
	}
	event := Event{Kind: StepDone, Loss: s.window.Loss.Value(), Weight: s.window.Loss.Weight(), LR: lr, GradNorm: s.heldNorm, GradNorms: norms}
	if len(s.cfg.Observers) > 0 {
		event.Metrics = s.window.Metrics()
		event.NoiseScale, _ = s.acc.NoiseScale()
	}
	s.current.means.Merge(&s.window)
	s.dropWindow()
	s.step++
	s.current.steps++
	s.windowsInARow = 0
	s.markChanged()
	s.bestCandidate, s.validation = nil, validationPass{}
	s.validationDue = s.cfg.ValidEvery > 0 && s.step%s.cfg.ValidEvery == 0
	if every := s.cfg.Checkpoints.Every; every > 0 && s.step%every == 0 {
		s.saveState = due
	}
	return s.emit(&event)
}

// paramNorms returns the norms of the held gradient for Event.GradNorms.
func (s *stepper[A, B]) paramNorms() map[string]float64 {
	if !s.cfg.ParamNorms || len(s.cfg.Observers) == 0 {
		return nil
	}
	// A gradient that was loaded from a checkpoint has its clip built in.
	unclip := 1.0
	if norm := s.held.UnclippedNorm(); norm > 0 && norm != s.heldNorm {
		unclip = s.heldNorm / norm
	}
	norms := map[string]float64{}
	for p := range s.cfg.Optimizer.Params().All() {
		if norm, ok := s.held.NormOf(p.Name()); ok {
			norms[p.Name()] = norm * unclip
		}
	}
	return norms
}

func (s *stepper[A, B]) stepError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("train: optimizer step %d: %w", s.step, err)
}

func (s *stepper[A, B]) skipWindow(cause error) error {
	cause = fmt.Errorf("train: the window for step %d: %w", s.step, cause)
	event := Event{Kind: Skipped, Loss: s.window.Loss.Value(), Weight: s.window.Loss.Weight(), Err: cause}
	s.dropWindow()
	s.current.skippedWindows++
	s.windowsInARow++
	s.markChanged()
	if err := s.checkSkips(cause); err != nil {
		return err
	}
	return s.emit(&event)
}

// checkSkips ends the run once MaxSkips is exceeded. The counts are state, so
// it stays ended. The cause is the latest skip's, if that is still known.
func (s *stepper[A, B]) checkSkips(cause error) error {
	n := max(int(s.cursor.SkipsInARow), s.windowsInARow)
	if n <= s.cfg.MaxSkips {
		return nil
	}
	if cause == nil {
		cause = fmt.Errorf("train: %w", grad.ErrNonFinite)
	}
	return fmt.Errorf("%w (%d in a row, and MaxSkips is %d)", cause, n, s.cfg.MaxSkips)
}
