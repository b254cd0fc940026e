package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/release1"
	"github.com/gradfold/gradfold/train/internal/tally"
)

// State is Trainer.State.
func (l *loop) State(r *state.Registry) {
	switch {
	case l == nil:
		r.Fail(errNotMade)
	case r.Loading() && l.activity.Load() != idle:
		r.Fail(errors.New("a Trainer cannot be loaded while it runs: stop it with ErrStop first"))
	default:
		l.describe(r)
	}
}

// storedSettings is what a load must know of the Config to make sense of the state.
type storedSettings struct {
	Frozen  []string // the parameters outside the optimizer; nil if the file does not say
	Goal    string   // of the Monitor, which gives the best cost its meaning
	Plateau bool     // the state of Config.Plateau is in the file
	Limits  *limits  // those that the run was trained under; nil if the file does not say
}

// describe is State for the Trainer's own calls, which may load it.
func (l *loop) describe(r *state.Registry) {
	if r.Loading() {
		l.load(r)
	} else {
		l.save(r)
	}
	switch average := l.cfg.Average.(type) {
	case opt.Optimizer[float32], opt.Optimizer[float64]: // It is part of the Optimizer.
	case state.Part:
		state.Optional(state.Prefix("gradfold.average", average)).State(r)
	}
}

func (l *loop) save(r *state.Registry) {
	frozen := l.weights.names(func(name string) bool { return !l.weights.isTrained(name) })
	slices.Sort(frozen)
	stored := storedSettings{frozen, l.cfg.Monitor.goal(), l.cfg.Plateau != nil, &l.trainedUnder}
	describeJSON(r, "settings", &stored)
	l.weights.trained.Whole().State(r)
	l.weights.optimizer.State(r)
	l.stepper.save(r)
	l.validator.describe(r, &stored)
}

func (l *loop) load(r *state.Registry) {
	var stored storedSettings
	describeOptional(r, func() { describeJSON(r, "settings", &stored) })
	var p *progress
	var params state.Part = l.weights.trained.Whole()
	var updates state.Part = partFunc(func(r *state.Registry) {
		l.weights.optimizer.State(r)
		p = l.stepper.load(r)
	})
	if l.origin == fresh { // Otherwise the state that the file lacks would not be fresh.
		params = state.OptionalNames(params, l.cfg.Checkpoints.isNew)
		updates = state.OptionalNames(updates, l.newState(r, stored.Frozen))
	}
	params.State(r)
	updates.State(r)
	record := l.validator.describe(r, &stored)
	if r.Err() != nil {
		return
	}

	// A file that does not say was trained up to this MaxSteps if it stands exactly there.
	trainedUnder := limits{Patience: l.cfg.Patience}
	if stored.Limits != nil {
		trainedUnder = *stored.Limits
	} else if p.step == l.cfg.MaxSteps && p.window.Loss.Weight() == 0 {
		trainedUnder.MaxSteps = p.step
	}
	if p.phase == training && !l.cfg.finished(p, record.sinceBest, trainedUnder, fit) || len(p.current.cursors) != l.cfg.size {
		r.Fail(p.current.checkContinues(p.epoch, l.cfg.rank, l.cfg.size, layoutOf(l.stepper.data.loader)))
	}
	r.OnLoad(func() {
		l.origin, l.trainedUnder = loaded, trainedUnder
		l.saver.loaded()
	})
}

// newState decides which names a file may lack: those of parameters that it has as
// frozen or not at all, and those of a new average. They keep their fresh state.
func (l *loop) newState(r *state.Registry, frozen []string) func(name string) bool {
	trained := l.weights.names(l.weights.isTrained)
	if frozen == nil {
		frozen = release1.Frozen(r, trained)
	}
	isNew := map[string]bool{}
	for _, param := range trained {
		isNew[param] = !r.Has(param)
	}
	for _, param := range frozen {
		isNew[param] = true
	}
	return func(name string) bool {
		owner := r.Owner()
		switch {
		case owner.Param == "": // An optimizer of the user's own need not name an owner.
			return slices.ContainsFunc(trained, func(param string) bool { return isNew[param] && strings.Contains("."+name+".", "."+param+".") })
		case isNew[owner.Param] || owner.Role == state.Average && l.cfg.Checkpoints.NewAverage:
			return true
		case owner.Role == state.Average:
			r.Fail(fmt.Errorf("%q is not in the file; if the average is new, set Checkpoints.NewAverage", name))
		}
		return false
	}
}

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
		p.unreported = describeRecords[float64](r, "unreported", p.unreported)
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
	e.cursors = describeRecords[int64](r, prefix+"cursors", e.cursors)
	if len(e.cursors) == 0 || slices.ContainsFunc(e.cursors, func(c cursor) bool { return min(c.Batch, c.Reported, c.Skipped, c.SkipsInARow) < 0 }) {
		failOn(r, prefix+"cursors", errors.New("it should hold counts for each process"))
	}
}

// failOn fails the save or load if err is set, and says in which name.
func failOn(r *state.Registry, name string, err error) {
	if err != nil {
		r.Fail(fmt.Errorf("%q: %w", statePrefix+name, err))
	}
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
	failOn(r, name, err)
}

func describeTally(r *state.Registry, name string, t tally.Tally) (stored tally.Tally) {
	failOn(r, name, stored.MergeEncoded(state.Slice(r, statePrefix+name, t.AppendTo(nil))))
	return stored
}

// describeRecords stores structs whose fields are all of the type E as one vector.
func describeRecords[E state.Element, T any](r *state.Registry, name string, records []T) []T {
	fields := int(unsafe.Sizeof(records[0]) / unsafe.Sizeof(E(0)))
	flat := state.Slice(r, statePrefix+name, unsafe.Slice((*E)(unsafe.Pointer(unsafe.SliceData(records))), len(records)*fields))
	if len(flat)%fields != 0 {
		failOn(r, name, fmt.Errorf("its length should be a multiple of %d", fields))
	}
	if len(flat) < fields {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&flat[0])), len(flat)/fields)
}
