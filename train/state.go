package train

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// phase is how far the current epoch has come. Checkpoints hold these numbers.
type phase int

const (
	between phase = iota // the epoch has not started
	training
	validating
)

// cursor is one process's place in the epoch.
type cursor struct {
	Batch       int64 // micro-batches finished
	Reported    int64 // those whose event is out; more than Batch while a job makes up a window
	Skipped     int64 // those that were refused as non-finite
	SkipsInARow int64
}

// progress is the Trainer's own part of a checkpoint.
type progress[A grad.Float] struct {
	epoch, step int
	phase       phase

	cursor  cursor   // of this process
	cursors []cursor // of all, by rank, when the last window was closed

	window   tally              // of the open window, or of the held one
	held     *grad.Gradients[A] // taken from the accumulator and not yet applied
	heldNorm float64

	means                      tally // of the epoch's steps
	epochSteps, skippedWindows int
	windowsInARow              int // skipped

	bestLoss    float64
	staleEpochs int // since bestLoss
}

func (p *progress[A]) dropWindow() {
	p.held, p.heldNorm = nil, 0
	p.window.reset()
}

func (p *progress[A]) nextEpoch() {
	p.epoch++
	p.phase = between
	p.cursor = cursor{SkipsInARow: p.cursor.SkipsInARow}
	for rank, c := range p.cursors {
		p.cursors[rank] = cursor{SkipsInARow: c.SkipsInARow}
	}
	p.dropWindow()
	p.means, p.epochSteps, p.skippedWindows = tally{}, 0, 0
}

func (p *progress[A]) skipped() int {
	n := p.skippedWindows
	for _, c := range p.cursors {
		n += int(c.Skipped)
	}
	return n
}

// untouched reports whether no process has finished a batch of the epoch.
func (p *progress[A]) untouched() bool {
	return !slices.ContainsFunc(p.cursors, func(c cursor) bool { return c.Batch > 0 })
}

// State makes the Trainer a state.Part. It may be saved between calls and from
// an Observer, and loaded between calls.
//
// In a job, every process holds the state of the whole job as of the last
// step, so one file is enough, and rank 0 hands what it has loaded to the
// others. The micro-batches of windows that were open are then run again,
// without their events.
func (t *Trainer[A, B]) State(r *state.Registry) {
	if err := t.usable(); err != nil {
		r.Fail(err)
		return
	}
	if r.Loading() && t.busy.Load() && !t.restoring {
		r.Fail(errors.New("a Trainer cannot be loaded while it runs: stop it with ErrStop first"))
		return
	}

	acc, p := t.acc, t.progress
	p.cursors = slices.Clone(p.cursors)
	if t.size == 1 {
		p.cursors[0] = t.cursor
	} else {
		p.cursors[t.rank].Reported = t.cursor.Reported
		if t.acc.Pending() > 0 && !r.Loading() {
			acc, p.window = t.acc.Clone(), tally{}
			acc.Reset()
		}
	}
	t.params.State(r)
	t.cfg.Optimizer.State(r)
	acc.State(r)
	p.describe(r, t.cfg.Optimizer.Params())
	if r.Err() != nil || !r.Loading() {
		return
	}

	if len(p.cursors) != t.size {
		if !p.untouched() {
			r.Fail(fmt.Errorf("it was saved in the middle of epoch %d by %d processes, and this job has %d: their number can change only between epochs",
				p.epoch, len(p.cursors), t.size))
			return
		}
		p.cursors = make([]cursor, t.size)
	}
	p.cursor = p.cursors[t.rank]
	if n := t.cfg.Train.Len(); t.size == 1 && n >= 0 && p.cursor.Batch > int64(n) {
		r.Fail(fmt.Errorf("it was saved after batch %d of epoch %d, and Config.Train now has only %d: the data and the batch size can change only between epochs",
			p.cursor.Batch, p.epoch, n))
	}
	r.OnLoad(func() {
		t.progress = p
		t.validBatch, t.valid = 0, tally{}
		t.begun, t.shared = true, false
		t.folder = folder{damaged: t.folder.damaged, stale: true}
	})
}

const statePrefix = "gradfold.trainer."

// describe names p in r. When loading it overwrites p, which must be a copy.
func (p *progress[A]) describe(r *state.Registry, trained *grad.Params[A]) {
	count := func(name string, n *int) {
		if *n = state.Value(r, statePrefix+name, *n); *n < 0 {
			r.Fail(fmt.Errorf("%q is %d, and must not be negative", statePrefix+name, *n))
		}
	}
	count("epoch", &p.epoch)
	count("step", &p.step)
	count("phase", (*int)(&p.phase))
	count("epoch_steps", &p.epochSteps)
	count("skipped_windows", &p.skippedWindows)
	count("windows_skipped_in_a_row", &p.windowsInARow)
	count("stale_epochs", &p.staleEpochs)
	if p.phase > validating {
		r.Fail(fmt.Errorf("%q is %d, expected at most %d", statePrefix+"phase", p.phase, validating))
	}
	p.bestLoss = state.Value(r, statePrefix+"best_loss", p.bestLoss)
	p.heldNorm = state.Value(r, statePrefix+"held_norm", p.heldNorm)
	p.held = describeHeld(r, p.held, trained)
	p.window = describeTally(r, "window_means", p.window)
	p.means = describeTally(r, "epoch_means", p.means)
	p.cursors = describeCursors(r, p.cursors)
}

func describeHeld[A grad.Float](r *state.Registry, held *grad.Gradients[A], trained *grad.Params[A]) *grad.Gradients[A] {
	var encoded []byte
	if held != nil && !r.Loading() {
		var err error
		encoded, err = held.MarshalBinary()
		r.Fail(err)
	}
	if encoded = state.Slice(r, statePrefix+"held", encoded); !r.Loading() || len(encoded) == 0 {
		return nil
	}
	held = grad.NewGradients(trained)
	if err := (*store.Gradients[A])(held).Decode(encoded, true); err != nil {
		r.Fail(fmt.Errorf("%q: %w", statePrefix+"held", err))
	}
	return held
}

func describeTally(r *state.Registry, name string, t tally) tally {
	t, err := parseTally(state.Slice(r, statePrefix+name, t.appendTo(nil)))
	if err != nil {
		r.Fail(fmt.Errorf("%q: %w", statePrefix+name, err))
	}
	return t
}

func describeCursors(r *state.Registry, cursors []cursor) (stored []cursor) {
	const name, fields = statePrefix + "cursors", 4
	var flat []int
	for _, c := range cursors {
		flat = append(flat, int(c.Batch), int(c.Reported), int(c.Skipped), int(c.SkipsInARow))
	}
	flat = state.Slice(r, name, flat)
	if len(flat) == 0 || len(flat)%fields != 0 || slices.Min(flat) < 0 {
		r.Fail(fmt.Errorf("%q should hold %d counts for each process", name, fields))
		return nil
	}
	for c := range slices.Chunk(flat, fields) {
		stored = append(stored, cursor{int64(c[0]), int64(c[1]), int64(c[2]), int64(c[3])})
	}
	return stored
}
