package train

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train/internal/folder"
	"github.com/gradfold/gradfold/train/internal/layout"
	"github.com/gradfold/gradfold/train/internal/tally"
)

// phase is how far the current epoch has come. Checkpoints hold these numbers.
type phase int

const (
	betweenEpochs phase = iota // the epoch has not started
	training
	endingEpoch // it has had its last step, and may still have to be validated
)

// cursor is one process's place in the epoch. Checkpoints hold its fields in this order.
type cursor struct {
	Batch       int64 // micro-batches finished
	Reported    int64 // those whose event is out; more than Batch while a job repeats a window
	Skipped     int64 // those that were refused as non-finite
	SkipsInARow int64
}

type batchResult struct{ loss, weight float64 }

// epochState is what has happened in one epoch, on all processes.
type epochState struct {
	cursors []cursor        // by rank; in a job, as of the last window that was closed
	layouts []layout.Layout // of the data that the cursors count, by rank; empty if unknown

	means                 tally.Tally // of its steps
	steps, skippedWindows int
}

func (e *epochState) skipped() int {
	n := e.skippedWindows
	for _, c := range e.cursors {
		n += int(c.Skipped)
	}
	return n
}

// untouched reports whether no process has finished a batch of the epoch.
func (e *epochState) untouched() bool {
	return !slices.ContainsFunc(e.cursors, func(c cursor) bool { return c.Batch > 0 })
}

// checkContinues fails if a process with the data now, in a job of that size,
// would repeat or drop items by going on with the epoch.
func (e *epochState) checkContinues(epoch, rank, size int, now layout.Layout) error {
	const remedy = "the data, its order and the batch size can change only between epochs"
	switch {
	case e.untouched():
		return nil
	case len(e.cursors) != size:
		return fmt.Errorf("it was saved in the middle of epoch %d by %d processes, and this job has %d: their number can change only between epochs",
			epoch, len(e.cursors), size)
	case now.Len >= 0 && e.cursors[rank].Batch > int64(now.Len):
		return fmt.Errorf("it was saved after batch %d of epoch %d, and Config.Train now has only %d: %s", e.cursors[rank].Batch, epoch, now.Len, remedy)
	case len(e.layouts) == size && !now.Continues(e.layouts[rank]):
		return fmt.Errorf("it was saved after batch %d of epoch %d on %v, and Config.Train now has %v: %s", e.cursors[rank].Batch, epoch, e.layouts[rank], now, remedy)
	}
	return nil
}

// checkAllContinue is checkContinues for every process, given their data by rank.
func (e *epochState) checkAllContinue(epoch int, layouts []layout.Layout) error {
	for rank, now := range layouts {
		if err := e.checkContinues(epoch, rank, len(layouts), now); err != nil {
			return err
		}
	}
	return nil
}

// progress is the stepper's part of a checkpoint.
type progress struct {
	epoch, step int
	phase       phase
	current     epochState
	cutShort    *epochState // the epoch before, if a limit cut it short and the next has not started

	cursor   cursor      // of this process, with the open window
	window   tally.Tally // of the open window, or of the held gradient
	heldNorm float64

	// unreported is the open window's last micro-batches, if they were added together
	// and their BatchDone events are still to come. Position does not count them yet.
	unreported []batchResult

	windowsInARow int // that were skipped
}

func newProgress(epoch, step, processes int) progress {
	return progress{epoch: epoch, step: step, current: epochState{cursors: make([]cursor, processes)}}
}

func (p *progress) position() Position {
	return Position{Epoch: p.epoch, Batch: int(p.cursor.Batch) - len(p.unreported), Step: p.step}
}

// summary describes the epoch so far. valid is nil if it was not validated.
func (p *progress) summary(valid folder.Scores) Summary {
	e := &p.current
	s := Summary{Epoch: p.epoch, Steps: e.steps, Skipped: e.skipped(), Loss: e.means.Loss.Value(), Metrics: e.means.Metrics()}
	s.setValid(valid)
	return s
}

// mayHaveBatchesLeft is false if every process is known to be at the end of its data.
func (p *progress) mayHaveBatchesLeft(layouts []layout.Layout) bool {
	return !slices.EqualFunc(p.current.cursors, layouts, func(c cursor, l layout.Layout) bool { return c.Batch == int64(l.Len) })
}

// reopen goes back into the epoch that a limit has cut short, unless the data has
// changed. If the limits are new, that may be an epoch which has not been closed yet.
func (p *progress) reopen(rank int, layouts []layout.Layout, newLimits bool) {
	if p.cutShort != nil && p.cutShort.checkAllContinue(p.epoch-1, layouts) == nil {
		p.epoch, p.phase, p.current, p.cutShort = p.epoch-1, training, *p.cutShort, nil
		p.cursor = p.current.cursors[rank]
	}
	if p.phase == endingEpoch && newLimits && p.current.checkAllContinue(p.epoch, layouts) == nil {
		p.phase = training
	}
}

// useData makes sure that the current epoch can go on with these loaders.
func (p *progress) useData(layouts []layout.Layout) error {
	if err := p.current.checkAllContinue(p.epoch, layouts); err != nil && p.phase == training {
		return fmt.Errorf("train: %w: %w", checkpoint.ErrMismatch, err)
	}
	if p.phase != endingEpoch { // In that phase the cursors still count the old data.
		p.current.layouts = layouts
	}
	return nil
}

func (p *progress) startEpoch() { p.phase, p.cutShort = training, nil }

// endTraining follows the epoch's last step. It fails if the data had nothing to train on.
func (p *progress) endTraining(cut bool) error {
	switch {
	case cut || p.current.means.Loss.Weight() > 0 || p.current.skipped() > 0:
		p.phase = endingEpoch
		return nil
	case p.current.untouched():
		return fmt.Errorf("train: %w: Config.Train gave no batches for epoch %d", grad.ErrEmpty, p.epoch)
	default:
		return fmt.Errorf("train: %w: every Output.Weight of epoch %d was 0: set it to the number of samples or tokens", grad.ErrEmpty, p.epoch)
	}
}

func (p *progress) nextEpoch(cutShort bool, rank int, layouts []layout.Layout) {
	p.current.cursors[rank].Reported = p.cursor.Reported
	ended := p.current
	if cutShort {
		p.cutShort = &ended
	}
	p.epoch, p.phase = p.epoch+1, betweenEpochs
	p.cursor = cursor{SkipsInARow: p.cursor.SkipsInARow}
	p.current = epochState{layouts: layouts}
	for _, c := range ended.cursors {
		p.current.cursors = append(p.current.cursors, cursor{SkipsInARow: c.SkipsInARow})
	}
}
