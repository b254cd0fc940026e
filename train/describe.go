package train

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/tally"
)

// The functions in this file name the Trainer's own numbers in a checkpoint. In a
// load they overwrite what they are given, which is therefore a copy.

const statePrefix = "gradfold.trainer."

// partFunc makes a state.Part of a function.
type partFunc func(*state.Registry)

func (f partFunc) State(r *state.Registry) { f(r) }

// describeOptional is for names that the files of some release lack.
func describeOptional(r *state.Registry, describe func()) {
	state.Optional(partFunc(func(*state.Registry) { describe() })).State(r)
}

func (p *progress) describe(r *state.Registry) {
	describeCount(r, "epoch", &p.epoch)
	describeCount(r, "step", &p.step)
	describeCount(r, "phase", (*int)(&p.phase))
	if p.phase > endingEpoch {
		r.Fail(fmt.Errorf("%q is %d, expected at most %d", statePrefix+"phase", p.phase, endingEpoch))
	}
	describeCount(r, "windows_skipped_in_a_row", &p.windowsInARow)
	p.heldNorm = state.Value(r, statePrefix+"held_norm", p.heldNorm)
	p.window = describeTally(r, "window_means", p.window)
	p.current.describe(r, "")
	describeOptional(r, func() {
		describeJSON(r, "data", &p.current.layouts)
		p.unreported = describeUnreported(r, p.unreported)
		if describeFlag(r, "cut_short", p.cutShort != nil) {
			cut := epochState{cursors: make([]cursor, 1)}
			if p.cutShort != nil {
				cut = *p.cutShort
			}
			cut.describe(r, "cut_short.")
			describeJSON(r, "cut_short.data", &cut.layouts)
			p.cutShort = &cut
		}
	})
	if len(p.unreported) > 0 && r.Err() == nil && (len(p.current.cursors) > 1 || int64(len(p.unreported)) > p.current.cursors[0].Batch) {
		r.Fail(fmt.Errorf("%q has batches that were not run", statePrefix+"unreported"))
	}
	if p.cutShort != nil && (p.epoch == 0 || p.phase != betweenEpochs) {
		r.Fail(fmt.Errorf("%q is set, but no epoch has just ended", statePrefix+"cut_short"))
	}
}

func (e *epochState) describe(r *state.Registry, prefix string) {
	describeCount(r, prefix+"epoch_steps", &e.steps)
	describeCount(r, prefix+"skipped_windows", &e.skippedWindows)
	e.means = describeTally(r, prefix+"epoch_means", e.means)
	e.cursors = describeCursors(r, prefix+"cursors", e.cursors)
}

func describeCount(r *state.Registry, name string, n *int) {
	*n = state.Value(r, statePrefix+name, *n)
	if *n < 0 {
		r.Fail(fmt.Errorf("%q is %d, and must not be negative", statePrefix+name, *n))
	}
}

func describeFlag(r *state.Registry, name string, set bool) bool {
	var stored uint8
	if set {
		stored = 1
	}
	return state.Value(r, statePrefix+name, stored) != 0
}

func describeJSON[T any](r *state.Registry, name string, value *T) {
	encoded, err := json.Marshal(value)
	encoded = state.Slice(r, statePrefix+name, encoded)
	if err == nil && r.Loading() {
		err = json.Unmarshal(encoded, value)
	}
	if err != nil {
		r.Fail(fmt.Errorf("%q: %w", statePrefix+name, err))
	}
}

func describeTally(r *state.Registry, name string, t tally.Tally) tally.Tally {
	t, err := tally.Parse(state.Slice(r, statePrefix+name, t.AppendTo(nil)))
	if err != nil {
		r.Fail(fmt.Errorf("%q: %w", statePrefix+name, err))
	}
	return t
}

func describeUnreported(r *state.Registry, results []batchResult) (stored []batchResult) {
	var flat []float64
	for _, b := range results {
		flat = append(flat, b.loss, b.weight)
	}
	flat = state.Slice(r, statePrefix+"unreported", flat)
	if len(flat)%2 != 0 {
		r.Fail(fmt.Errorf("%q should hold a loss and a weight for each batch", statePrefix+"unreported"))
		return nil
	}
	for pair := range slices.Chunk(flat, 2) {
		stored = append(stored, batchResult{pair[0], pair[1]})
	}
	return stored
}

func describeCursors(r *state.Registry, name string, cursors []cursor) (stored []cursor) {
	const fields = 4
	name = statePrefix + name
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
