package train

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train/internal/job"
	"github.com/gradfold/gradfold/train/internal/pipeline"
	"github.com/gradfold/gradfold/train/internal/tally"
)

// fillWindow fills a window and closes it, unless opening it has failed. It is false
// if no process had any batch left.
func (s *stepper) fillWindow(c *call, opening error) (more bool, err error) {
	if c.training == nil {
		c.training = s.data.open(c.ctx, pipeline.Config{Name: "training", Epoch: s.epoch, First: int(s.cursor.Batch), Interruptible: c.job.Alone()})
	}
	err = c.training.Pause(s.fill(c, cmp.Or(s.checkSkips(nil), opening)))
	if !c.job.Alone() {
		return s.joinWindows(c, err)
	}
	s.closed = append(s.closed[:0], int64(s.acc.Pending()))
	return s.acc.Pending() > 0, err
}

// fill adds micro-batches until the window is ready, the data ends, or err is set.
func (s *stepper) fill(c *call, err error) error {
	for err == nil {
		err = c.interruption()
		switch {
		case err != nil:
		case len(s.unreported) > 0:
			err = s.reportBatch(c)
		case s.acc.Ready():
			return nil
		default:
			result, failure := c.training.Next(s.room())
			if result != nil {
				err = s.addFinished(c, result)
			} else if changed, err := c.training.RunHeldChange(); !changed || err != nil {
				return cmp.Or(failure, err)
			}
		}
	}
	return err
}

// interruption is the context's error. In a job the others are filling their
// windows too, so an interruption waits for the step.
func (c *call) interruption() error {
	if c.job.Alone() {
		return c.ctx.Err()
	}
	return nil
}

// room is how many more micro-batches the window should take. One that is
// started beyond that would see the weights from before the step, and has to
// be run again. Under a Target that cannot be ruled out, only made rare.
func (s *stepper) room() int {
	a := &s.cfg.Accumulation
	switch {
	case s.data.devices == 1:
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

// addFinished adds first, and with it the results that other devices have ready
// for this window, in one pass over the sums.
func (s *stepper) addFinished(c *call, first *pipeline.Result) error {
	s.results = append(s.results[:0], first)
	if s.data.devices == 1 {
		return s.addOne(c, s.results)
	}
	weight, target := s.acc.Weight()+first.Weight, s.acc.Target()
	for target == 0 || weight < target*(1-1e-6) { // The margin is far wider than the accumulator's allowance for rounding.
		result := c.training.NextIfDone()
		if result == nil {
			break
		}
		s.results, weight = append(s.results, result), weight+result.Weight
	}
	unsound := func(result *pipeline.Result) bool { return checkWeights(result) != nil }
	if len(s.results) > 1 && !slices.ContainsFunc(s.results, unsound) && s.learner.add(s.results) == nil {
		for _, result := range s.results {
			s.count(result)
			if s.cursor.Batch > s.cursor.Reported {
				s.unreported = append(s.unreported, batchResult{result.Loss, result.Weight})
			}
		}
		return nil
	}
	// The accumulator adds all or none, so one at a time finds the result that it refused.
	for i := range s.results {
		if err := cmp.Or(s.addOne(c, s.results[i:i+1]), c.interruption()); err != nil {
			return err
		}
	}
	return nil
}

// addOne adds or skips the only result in one.
func (s *stepper) addOne(c *call, one []*pipeline.Result) error {
	event := Event{Kind: BatchDone, Loss: one[0].Loss, Weight: one[0].Weight}
	err := checkWeights(one[0])
	if err == nil {
		err = s.learner.add(one)
	}
	if err == nil {
		s.count(one[0])
	} else {
		event.Kind, event.Err = Skipped, fmt.Errorf("train: the Output of batch %d of epoch %d: %w", s.cursor.Batch, s.epoch, err)
		if err := s.skipBatch(event.Err); err != nil {
			return err
		}
	}
	if s.cursor.Batch <= s.cursor.Reported {
		return nil
	}
	s.cursor.Reported = s.cursor.Batch
	return c.notify(&event)
}

// skipBatch passes over a micro-batch that was refused, if the cause allows that.
func (s *stepper) skipBatch(cause error) error {
	if !errors.Is(cause, grad.ErrNonFinite) {
		return cause
	}
	if s.cfg.size == 1 && s.cursor.SkipsInARow >= int64(s.cfg.MaxSkips) { // A job's checkpoint leaves out the open window.
		s.fatalSkip = &fatalSkip{cursors: []cursor{s.cursor}}
	}
	s.cursor.Skipped++
	s.cursor.SkipsInARow++
	s.advance()
	return s.checkSkips(cause)
}

// count records a result that the accumulator has taken.
func (s *stepper) count(result *pipeline.Result) {
	if result.Weight > 0 {
		s.window.Add(result.Weight, result.Loss, result.Metrics, result.MetricWeights)
		s.cursor.SkipsInARow, s.lastWeight = 0, result.Weight
	}
	s.advance()
}

// advance moves past a micro-batch. In a job that counts only once the windows are joined.
func (s *stepper) advance() {
	s.cursor.Batch++
	if s.cfg.size == 1 {
		s.current.cursors[0] = s.cursor
	}
}

// reportBatch emits the BatchDone of the oldest micro-batch that has had none.
func (s *stepper) reportBatch(c *call) error {
	oldest := s.unreported[0]
	s.unreported = slices.Delete(s.unreported, 0, 1)
	s.cursor.Reported = s.cursor.Batch - int64(len(s.unreported))
	return c.notify(&Event{Kind: BatchDone, Loss: oldest.loss, Weight: oldest.weight})
}

// windowReport is what a process says of its window. Its tally follows.
type windowReport struct {
	Cursor  cursor
	Pending int64
}

// joinWindows makes the open window that of the whole job, unless filling it failed
// somewhere. It is false if no process had any batch left.
func (s *stepper) joinWindows(c *call, filling error) (more bool, err error) {
	mine, err := binary.Append(nil, binary.LittleEndian, windowReport{s.cursor, int64(s.acc.Pending())})
	all, filling := c.job.Gather(job.Worse(filling, err), s.window.AppendTo(mine))

	var total tally.Tally
	s.closed = s.closed[:0]
	cursors := make([]cursor, s.cfg.size)
	for rank, encoded := range all {
		var report windowReport
		n, err := binary.Decode(encoded, binary.LittleEndian, &report)
		if err := cmp.Or(err, total.MergeEncoded(encoded[n:])); err != nil {
			return false, c.job.Fail(err)
		}
		more = more || report.Pending > 0
		cursors[rank], s.closed = report.Cursor, append(s.closed, report.Pending)
		s.current.cursors[rank].Reported = report.Cursor.Reported
	}
	if filling != nil {
		return false, filling
	}
	if more {
		if err := s.acc.AllReduce(context.WithoutCancel(c.ctx), s.cfg.Collective); err != nil {
			// The window may be gone, so go back to where it began.
			s.acc.Reset()
			s.dropWindow()
			s.cursor = s.current.cursors[s.cfg.rank]
			return false, c.job.Fail(err)
		}
	}
	s.current.cursors, s.window = cursors, total
	return more, nil
}

// agreeOnStep fails on all processes if one has failed, would refuse the step,
// or would take it at another rate.
func (s *stepper) agreeOnStep(c *call, holding bool, lr float64, err error) error {
	var mine []byte
	if holding && err == nil {
		mine = fmt.Append(nil, lr)
		if refusal := s.learner.check(lr); refusal != nil && !errors.Is(refusal, grad.ErrNonFinite) {
			err = s.stepError(refusal)
		}
	}
	all, err := c.job.Gather(err, mine)
	if err != nil {
		return err
	}
	// A process holds nothing if it took this step in a call where another failed to.
	first := slices.IndexFunc(all, func(rate []byte) bool { return len(rate) > 0 })
	for rank, rate := range all {
		if len(rate) > 0 && string(rate) != string(all[first]) {
			return configError("the Schedule gave %s on rank %d and %s on rank %d: all processes need the same one", all[first], first, rate, rank)
		}
	}
	return nil
}
