package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
)

// fill adds micro-batches until the window is ready or the data ends.
func (s *stepper[A, B]) fill() error {
	err := s.checkSkips(nil)
	if err == nil {
		err = s.rememberPerRank()
	}
	for err == nil {
		switch err = s.interruption(); {
		case err != nil:
		case len(s.unreported) > 0:
			err = s.reportBatch()
		case s.acc.Ready():
			return nil
		default:
			var out *Output[A]
			s.inModel = true
			out, err = s.pipe.Next(s.room())
			s.inModel = false
			if out == nil {
				return err
			}
			err = s.addFinished(out)
		}
	}
	return err
}

// interruption is the context's error. In a job the others are filling their
// windows too, so an interruption waits for the step.
func (s *stepper[A, B]) interruption() error {
	if s.job.Alone() {
		return s.ctx.Err()
	}
	return nil
}

// room is how many more micro-batches the window should take. One that is
// started beyond that would see the weights from before the step, and has to
// be run again. Under a Target that cannot be ruled out, only made rare.
func (s *stepper[A, B]) room() int {
	a := &s.cfg.Accumulation
	switch {
	case len(s.cfg.Devices) == 1:
		return 1
	case a.Ramp != nil:
		return max(1, a.Ramp(s.acc.Windows())-s.acc.Pending())
	case a.Steps > 0:
		return max(1, a.Steps-s.acc.Pending())
	case s.lastWeight == 0:
		return math.MaxInt32
	default:
		return max(1, int(min(math.Ceil((s.acc.Target()-s.acc.Weight())/s.lastWeight), math.MaxInt32)))
	}
}

// addFinished adds first, and with it the Outputs that other devices have ready
// for this window, in one pass over the sums.
func (s *stepper[A, B]) addFinished(first *Output[A]) error {
	if len(s.cfg.Devices) == 1 {
		return s.add(first)
	}
	outputs, batches := s.outputs[:0], s.gradients[:0]
	weight, sound := s.acc.Weight(), true
	for out := first; out != nil; out = s.pipe.NextIfDone() {
		outputs, batches = append(outputs, out), append(batches, grad.Batch[A]{Weight: out.Weight, Grads: out.Grads})
		weight, sound = weight+out.Weight, sound && out.checkWeights() == nil
		// The margin is far wider than the accumulator's allowance for rounding.
		if target := s.acc.Target(); target > 0 && !(weight < target*(1-1e-6)) {
			break
		}
	}
	s.outputs, s.gradients = outputs, batches
	if len(outputs) > 1 && sound && s.acc.AddAll(batches...) == nil {
		for _, out := range outputs {
			s.count(out)
			if s.cursor.Batch > s.cursor.Reported {
				s.unreported = append(s.unreported, batchResult{out.Loss, out.Weight})
			}
		}
		return nil
	}
	// AddAll adds all or none, so one at a time finds the Output that it refused.
	for _, out := range outputs {
		if err := cmp.Or(s.add(out), s.interruption()); err != nil {
			return err
		}
	}
	return nil
}

func (s *stepper[A, B]) add(out *Output[A]) error {
	event := Event{Kind: BatchDone, Loss: out.Loss, Weight: out.Weight}
	c := &s.cursor
	err := out.checkWeights()
	if err == nil {
		err = s.acc.Add(out.Weight, out.Grads...)
	}
	if err != nil {
		err = fmt.Errorf("train: the Output of batch %d of epoch %d: %w", c.Batch, s.epoch, err)
	}
	switch {
	case err == nil:
		s.count(out)
	case errors.Is(err, grad.ErrNonFinite):
		event.Kind, event.Err = Skipped, err
		before := *c
		c.Batch++
		c.Skipped++
		c.SkipsInARow++
		s.markChanged()
		if err := s.checkSkips(err); err != nil {
			if s.job.Alone() { // A job's checkpoint leaves out the open window.
				s.fatalSkip = &fatalSkip{cursors: []cursor{before}}
			}
			return err
		}
	default:
		return err
	}
	if c.Batch <= c.Reported {
		return nil
	}
	c.Reported = c.Batch
	return s.notify(&event)
}

// count records an Output that the accumulator has taken.
func (s *stepper[A, B]) count(out *Output[A]) {
	if out.Weight > 0 {
		s.window.Add(out.Weight, out.Loss, out.Metrics, out.MetricWeights)
		s.cursor.SkipsInARow, s.lastWeight = 0, out.Weight
	}
	s.cursor.Batch++
	s.markChanged()
}

// reportBatch emits the BatchDone of the oldest micro-batch that has had none.
func (s *stepper[A, B]) reportBatch() error {
	oldest := s.unreported[0]
	s.unreported = slices.Delete(s.unreported, 0, 1)
	s.cursor.Reported = s.cursor.Batch - int64(len(s.unreported))
	return s.notify(&Event{Kind: BatchDone, Loss: oldest.loss, Weight: oldest.weight})
}
