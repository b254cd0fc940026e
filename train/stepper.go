package train

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/pipeline"
	"github.com/gradfold/gradfold/train/internal/tally"
)

// stepper fills windows from the training data, and steps the optimizer on them.
// It keeps the run's place in that data.
type stepper struct {
	cfg     *settings
	weights *weights
	acc     accumulator
	learner learner
	data    *dataset
	progress

	fatalSkip  *fatalSkip
	closed     []int64            // by rank, the micro-batches of the window that was closed last
	lastWeight float64            // of a micro-batch, as a guess at the next one's
	results    []*pipeline.Result // scratch memory of addFinished
}

// fatalSkip is how to take back the skip that has exceeded MaxSkips. A save does
// so, which lets a restart try those batches again.
type fatalSkip struct {
	cursors []cursor // by rank, before the skipped batches
	windows int      // 1 if a window was skipped, and 0 for a micro-batch
}

// take holds the gradient of the window that was closed, or skips the window.
func (s *stepper) take(c *call) error {
	err := s.learner.take()
	switch {
	case err == nil:
		s.heldNorm = s.learner.held().UnclippedNorm()
	case errors.Is(err, grad.ErrEmpty):
		err = nil // A window of masked batches is neither a step nor a skip.
	case errors.Is(err, grad.ErrNonFinite):
		if s.windowsInARow >= s.cfg.MaxSkips {
			s.fatalSkip = &fatalSkip{slices.Clone(s.current.cursors), 1}
			for rank, batches := range s.closed {
				s.fatalSkip.cursors[rank].Batch -= batches
			}
		}
		err = s.skipWindow(c, err)
	}
	return err
}

// rate returns the learning rate for the held gradient, unless taking that has
// failed. In a job it also makes sure that all processes are about to take the same step.
func (s *stepper) rate(c *call, taking error) (lr float64, err error) {
	holding := taking == nil && s.learner.held() != nil
	err = taking
	if holding {
		lr = s.cfg.Schedule(s.step)
		err = rule.CheckRate(lr)
		if err != nil {
			err = fmt.Errorf("train: the Schedule at step %d: %w", s.step, err)
		} else if s.cfg.Plateau != nil {
			lr = s.cfg.Plateau.Rate(lr)
		}
	}
	if c.job.Alone() {
		return lr, err
	}
	return lr, s.agreeOnStep(c, holding, lr, err)
}

// apply steps on the held gradient. If that succeeds it fills in the StepDone event.
func (s *stepper) apply(c *call, lr float64, done *Event) error {
	norms := s.paramNorms()
	c.stepping = true
	err := s.learner.step(lr)
	c.stepping = false
	if errors.Is(err, grad.ErrNonFinite) {
		return s.skipWindow(c, err) // The squared gradient overflows, and a retry would too.
	}
	if err != nil {
		return s.stepError(err)
	}
	*done = Event{Kind: StepDone, Loss: s.window.Loss.Value(), Weight: s.window.Loss.Weight(), LR: lr, GradNorm: s.heldNorm, GradNorms: norms}
	if len(s.cfg.Observers) > 0 {
		done.Metrics = s.window.Metrics()
		done.NoiseScale, _ = s.acc.NoiseScale()
	}
	s.current.means.Merge(&s.window)
	s.dropWindow()
	s.step++
	s.current.steps++
	s.windowsInARow = 0
	return nil
}

// paramNorms returns the norms of the held gradient for Event.GradNorms.
func (s *stepper) paramNorms() map[string]float64 {
	if !s.cfg.ParamNorms || len(s.cfg.Observers) == 0 {
		return nil
	}
	// A gradient that was loaded from a checkpoint has its clip built in.
	unclip := 1.0
	if norm := s.learner.held().UnclippedNorm(); norm > 0 && norm != s.heldNorm {
		unclip = s.heldNorm / norm
	}
	norms := map[string]float64{}
	for _, p := range s.weights.trained.All() {
		if norm, ok := s.learner.held().NormOf(p.Name()); ok {
			norms[p.Name()] = norm * unclip
		}
	}
	return norms
}

func (s *stepper) stepError(err error) error {
	return fmt.Errorf("train: optimizer step %d: %w", s.step, err)
}

func (s *stepper) dropWindow() {
	s.learner.hold(nil)
	s.heldNorm, s.unreported = 0, s.unreported[:0]
	s.window.Reset()
}

func (s *stepper) skipWindow(c *call, cause error) error {
	cause = fmt.Errorf("train: the window for step %d: %w", s.step, cause)
	event := Event{Kind: Skipped, Loss: s.window.Loss.Value(), Weight: s.window.Loss.Weight(), Err: cause}
	s.dropWindow()
	s.current.skippedWindows++
	s.windowsInARow++
	if err := s.checkSkips(cause); err != nil {
		return err
	}
	return c.emit(&event)
}

// checkSkips ends the run once MaxSkips is exceeded. The counts stay, so it stays
// ended. The cause is the latest skip's, if that is still known.
func (s *stepper) checkSkips(cause error) error {
	n := max(int(s.cursor.SkipsInARow), s.windowsInARow)
	if n <= s.cfg.MaxSkips {
		return nil
	}
	cause = cmp.Or(cause, fmt.Errorf("train: %w", grad.ErrNonFinite))
	return fmt.Errorf("%w (%d in a row, and MaxSkips is %d)", cause, n, s.cfg.MaxSkips)
}

// stored returns the progress that a checkpoint holds.
func (s *stepper) stored() progress {
	p := s.progress
	if skip := s.fatalSkip; skip != nil {
		p.current.cursors = skip.cursors
		p.current.skippedWindows -= skip.windows
		p.windowsInARow -= skip.windows
	}
	p.current.cursors = slices.Clone(p.current.cursors)
	p.current.cursors[s.cfg.rank].Reported = s.cursor.Reported
	return p
}

// place is how far a checkpoint has come, by the count of rank 0.
type place struct{ epoch, batch, step int }

func (s *stepper) storedPlace() place {
	return place{s.epoch, int(s.stored().current.cursors[0].Batch), s.step}
}

// save names the progress, the window and the held gradient. A job leaves out an open window.
func (s *stepper) save(r *state.Registry) {
	p := s.stored()
	var window state.Part = s.acc
	if s.cfg.size > 1 && s.acc.Pending() > 0 {
		window, p.window, p.unreported = s.learner.emptyWindow(), tally.Tally{}, nil
	}
	window.State(r)
	p.describe(r)
	var held []byte
	if g := s.learner.held(); g != nil {
		var err error
		held, err = g.Encode()
		r.Fail(err)
	}
	state.Tensor(r, statePrefix+"held", held)
}

// load is the reverse of save. It returns the progress that the load will install.
func (s *stepper) load(r *state.Registry) *progress {
	s.acc.State(r)
	p := newProgress(0, 0, 1)
	p.describe(r)
	var held store.AnyGradients
	if encoded := state.Slice[byte](r, statePrefix+"held", nil); len(encoded) > 0 {
		held = store.NewAnyGradients(s.weights.trained, s.weights.elementSize)
		failOn(r, "held", held.Decode(encoded, true))
	}
	r.OnLoad(func() {
		if len(p.current.cursors) != s.cfg.size {
			p.current.cursors = make([]cursor, s.cfg.size)
		}
		p.cursor = p.current.cursors[s.cfg.rank]
		s.progress, s.fatalSkip = p, nil
		s.learner.hold(held)
	})
	return &p
}
