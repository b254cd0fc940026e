package train

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train/internal/job"
	"github.com/gradfold/gradfold/train/internal/tally"
)

// What the processes of a job tell each other about a window and its step.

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
	first := -1
	for rank, rate := range all {
		switch {
		case len(rate) == 0:
		case first < 0:
			first = rank
		case string(rate) != string(all[first]):
			return configError("the Schedule gave %s on rank %d and %s on rank %d: all processes need the same one", all[first], first, rate, rank)
		}
	}
	return nil
}
