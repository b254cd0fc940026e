package train

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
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

// cursor is one process's place in the epoch.
type cursor struct {
	Batch       int64 // micro-batches finished
	Reported    int64 // those whose event is out; more than Batch while a job repeats a window
	Skipped     int64 // those that were refused as non-finite
	SkipsInARow int64
}

type batchResult struct{ loss, weight float64 }

// epochState is what has happened in one epoch, on all processes.
type epochState struct {
	cursors []cursor        // by rank, as of the last window that was closed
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

// progress is the Trainer's own part of a checkpoint.
type progress[A grad.Float] struct {
	epoch, step int
	phase       phase
	current     epochState
	cutShort    *epochState // the epoch before, if a limit cut it short and the next has not started

	cursor   cursor             // of this process, with the open window
	window   tally.Tally        // of the open window, or of the held one
	held     *grad.Gradients[A] // taken from the accumulator and not yet applied
	heldNorm float64

	// unreported is the open window's last micro-batches, if they were added together
	// and their BatchDone events are still to come. Position does not count them yet.
	unreported []batchResult

	windowsInARow int // that were skipped

	validationDue bool // ValidEvery asks for one before the next step
	validatedAt   int  // the step of the latest validation, or -1
	earlyStopping earlyStopping
	unscored      bool // there were validations, and none had a finite score

	limits limits // those under which the run last trained
}

// limits are the settings that can cut an epoch short. Checkpoints hold them as JSON.
type limits struct{ MaxSteps, Patience int }

// fatalSkip is how to take back the skip that has exceeded MaxSkips. A save does
// so, which lets a restart try those batches again.
type fatalSkip struct {
	cursors []cursor // by rank, before the skipped batches
	windows int      // 1 if a window was skipped, and 0 for a micro-batch
}

func newProgress[A grad.Float](epoch, step, processes int) progress[A] {
	return progress[A]{
		epoch: epoch, step: step, current: epochState{cursors: make([]cursor, processes)},
		validatedAt: -1, earlyStopping: newEarlyStopping(),
	}
}

func (p *progress[A]) dropWindow() {
	p.held, p.heldNorm, p.unreported = nil, 0, p.unreported[:0]
	p.window.Reset()
}

func (p *progress[A]) nextEpoch(cutShort bool, layouts []layout.Layout) {
	ended := p.current
	if cutShort {
		p.cutShort = &ended
	}
	p.epoch++
	p.phase, p.validationDue = betweenEpochs, false
	p.cursor = cursor{SkipsInARow: p.cursor.SkipsInARow}
	p.current = epochState{layouts: layouts}
	for _, c := range ended.cursors {
		p.current.cursors = append(p.current.cursors, cursor{SkipsInARow: c.SkipsInARow})
	}
	p.dropWindow()
}
