package train

import (
	"errors"
	"fmt"
	"math"

	"github.com/gradfold/gradfold/grad"
)

// runWindow fills one window and steps on it. It is false at the end of the data.
func (r *run[A, B]) runWindow() (more bool, err error) {
	if r.pipe == nil {
		r.openPass(training)
	}
	if more, err = r.join(r.pause(r.fill())); !more || err != nil {
		return false, err
	}
	r.held, err = r.acc.Take()
	switch {
	case err == nil:
		r.heldNorm = r.held.UnclippedNorm()
	case errors.Is(err, grad.ErrEmpty):
		err = nil // a window of masked batches is neither a step nor a skip
	case errors.Is(err, grad.ErrNonFinite):
		err = r.skipWindow(err)
	}
	return true, r.apply(err)
}

// fill adds micro-batches until the window is ready or the data ends.
func (r *run[A, B]) fill() error {
	if err := r.checkSkips(nil); err != nil {
		return err
	}
	for {
		// In a job the others are filling their windows too, so an
		// interruption waits for the step.
		if r.job.peers == nil {
			if err := r.ctx.Err(); err != nil {
				return err
			}
		}
		if r.acc.Ready() {
			return nil
		}
		out, err := r.output(r.room())
		if out == nil {
			return err
		}
		if err := r.add(out); err != nil {
			return err
		}
	}
}

// room is how many more micro-batches the window should take. One that is
// started beyond that would see the weights from before the step, and has to
// be run again. Under a Target that cannot be ruled out, only made rare.
func (r *run[A, B]) room() int {
	a := &r.cfg.Accumulation
	switch {
	case len(r.cfg.Devices) == 1:
		return 1
	case a.Ramp != nil:
		return max(1, a.Ramp(r.acc.Windows())-r.acc.Pending())
	case a.Steps > 0:
		return max(1, a.Steps-r.acc.Pending())
	case r.guess == 0:
		return len(r.cfg.Devices)
	default:
		return max(1, int(min(math.Ceil((a.Target-r.acc.Weight())/r.guess), float64(len(r.cfg.Devices)))))
	}
}

func (r *run[A, B]) add(out *Output[A]) error {
	event := Event{Kind: BatchDone, Loss: out.Loss, Weight: out.Weight}
	c := &r.cursor
	err := r.acc.Add(out.Weight, out.Grads...)
	if err != nil {
		err = fmt.Errorf("train: the Output of batch %d of epoch %d: %w", c.Batch, r.epoch, err)
	}
	switch {
	case errors.Is(err, grad.ErrNonFinite):
		event.Kind, event.Err = Skipped, err
		c.Skipped++
		c.SkipsInARow++
	case err != nil:
		return err
	case out.Weight > 0:
		r.window.add(out.Weight, out.Loss, out.Metrics)
		c.SkipsInARow, r.guess = 0, out.Weight
	}
	c.Batch++
	r.folder.stale = true
	if err := r.checkSkips(err); err != nil {
		return err
	}
	if c.Batch <= c.Reported {
		return nil
	}
	c.Reported = c.Batch
	return r.emit(&event)
}

// apply steps on the held gradient, if there is one and closing its window did
// not fail. Take cannot be undone, so the gradient is held until a step succeeds.
func (r *run[A, B]) apply(closing error) error {
	lr, err := r.rate(closing)
	if err != nil {
		return err
	}
	if r.held != nil {
		err = r.stepAt(lr)
		err = graver(err, r.saveIfDue())
	}
	if err == nil {
		err = r.ctx.Err()
	}
	return r.job.meet(err)
}

// rate returns the learning rate for the held gradient. In a job it also makes
// sure that all processes are about to take the same step.
func (r *run[A, B]) rate(err error) (lr float64, _ error) {
	holding := err == nil && r.held != nil
	if holding {
		if lr = r.cfg.Schedule(r.step); !finiteAndNotNegative(lr) {
			err = configError("the Schedule gave %v for step %d, expected a finite rate that is not negative", lr, r.step)
		}
	}
	if r.job.peers == nil {
		return lr, err
	}
	return lr, r.agreeOnStep(holding, lr, err)
}

func (r *run[A, B]) stepAt(lr float64) error {
	err := r.cfg.Optimizer.Step(r.held, lr)
	if errors.Is(err, grad.ErrNonFinite) {
		return r.skipWindow(err) // too large to square, and it would be so again
	}
	if err != nil {
		return r.stepError(err)
	}
	event := Event{Kind: StepDone, Loss: r.window.loss.value(), Weight: r.window.loss.weight, LR: lr, GradNorm: r.heldNorm}
	if len(r.cfg.Observers) > 0 {
		event.Metrics = r.window.means()
	}
	r.means.merge(&r.window)
	r.dropWindow()
	r.step++
	r.epochSteps++
	r.windowsInARow = 0
	r.folder.stale, r.folder.best = true, false
	if every := r.cfg.Checkpoints.Every; every > 0 && r.step%every == 0 {
		r.folder.due = true
	}
	return r.emit(&event)
}

func (r *run[A, B]) stepError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("train: optimizer step %d: %w", r.step, err)
}

func (r *run[A, B]) skipWindow(cause error) error {
	cause = fmt.Errorf("train: the window for step %d: %w", r.step, cause)
	event := Event{Kind: Skipped, Loss: r.window.loss.value(), Weight: r.window.loss.weight, Err: cause}
	r.dropWindow()
	r.skippedWindows++
	r.windowsInARow++
	r.folder.stale = true
	if err := r.checkSkips(cause); err != nil {
		return err
	}
	return r.emit(&event)
}

// checkSkips ends the run once MaxSkips is exceeded. The counts are state, so
// it stays ended. The cause is the latest skip's, if that is still known.
func (r *run[A, B]) checkSkips(cause error) error {
	n := max(int(r.cursor.SkipsInARow), r.windowsInARow)
	if n <= r.cfg.MaxSkips {
		return nil
	}
	if cause == nil {
		cause = fmt.Errorf("train: %w", grad.ErrNonFinite)
	}
	return fmt.Errorf("%w (%d in a row, and MaxSkips is %d)", cause, n, r.cfg.MaxSkips)
}
