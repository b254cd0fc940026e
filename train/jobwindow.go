package train

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/grad"
)

// What the processes of a job tell each other about a window and its step.

// windowReport is what a process says of its window. Its tally follows.
type windowReport struct {
	Cursor  cursor
	Pending int64
}

// join makes the open window that of the whole job, unless filling it failed
// somewhere. It is false if no process had any batch left.
func (r *run[A, B]) join(filling error) (more bool, err error) {
	if r.job.peers == nil {
		r.cursors[0] = r.cursor
		return r.acc.Pending() > 0, filling
	}
	mine, err := binary.Append(nil, binary.LittleEndian, windowReport{r.cursor, int64(r.acc.Pending())})
	all, filling := r.job.gather(graver(filling, err), r.window.appendTo(mine))

	var total tally
	cursors := make([]cursor, r.size)
	for rank, encoded := range all {
		var report windowReport
		n, err := binary.Decode(encoded, binary.LittleEndian, &report)
		if err != nil {
			return false, r.job.fail(err)
		}
		part, err := parseTally(encoded[n:])
		if err != nil {
			return false, r.job.fail(err)
		}
		total.merge(&part)
		more = more || report.Pending > 0
		cursors[rank] = report.Cursor
		r.cursors[rank].Reported = report.Cursor.Reported
	}
	r.folder.stale = true // the others may have moved
	if filling != nil {
		return false, filling
	}
	if more {
		if err := r.acc.AllReduce(context.WithoutCancel(r.ctx), r.job.peers); err != nil {
			// The window may be gone, so go back to where it began.
			r.acc.Reset()
			r.dropWindow()
			r.cursor = r.cursors[r.rank]
			return false, r.job.fail(err)
		}
	}
	r.cursors, r.window = cursors, total
	return more, nil
}

// agreeOnStep fails on all processes if one has failed, would refuse the step,
// or would take it at another rate.
func (r *run[A, B]) agreeOnStep(holding bool, lr float64, err error) error {
	var mine []byte
	if holding && err == nil {
		mine = fmt.Append(nil, lr)
		if refusal := r.cfg.Optimizer.Check(r.held, lr); !errors.Is(refusal, grad.ErrNonFinite) {
			err = r.stepError(refusal)
		}
	}
	all, err := r.job.gather(err, mine)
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
