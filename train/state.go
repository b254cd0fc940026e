package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/tally"
)

// State makes the Trainer a state.Part. It may be saved between calls and from
// an Observer, and loaded between calls.
//
// A Trainer that has neither run nor been loaded may have more parameters in its
// optimizer than the saved one had. They start with fresh state. One that the file
// lacks altogether must be in Checkpoints.NewParams, or be allowed by
// state.OptionalNames.
//
// In a job, every process holds the state of the whole job as of the last
// step, so one file is enough, and rank 0 hands what it has loaded to the
// others. The micro-batches of windows that were open are then run again,
// without their events.
func (t *Trainer[A, B]) State(r *state.Registry) {
	switch err := t.usable(); {
	case err != nil:
		r.Fail(err)
	case r.Loading() && t.activity.Load() != idle:
		r.Fail(errors.New("a Trainer cannot be loaded while it runs: stop it with ErrStop first"))
	default:
		t.ownState().State(r)
	}
}

// ownState is the Trainer as a part that its own call may load.
func (t *Trainer[A, B]) ownState() state.Part {
	return partFunc(func(r *state.Registry) {
		if r.Loading() {
			t.loadState(r)
		} else {
			t.saveTo(r)
		}
	})
}

// storedProgress is the progress that a save holds.
func (t *Trainer[A, B]) storedProgress() progress[A] {
	p := t.progress
	p.current.cursors = slices.Clone(p.current.cursors)
	if t.size == 1 {
		p.current.cursors[0] = t.cursor
	} else {
		p.current.cursors[t.rank].Reported = t.cursor.Reported
	}
	if skip := t.fatalSkip; skip != nil {
		p.current.cursors = skip.cursors
		p.current.skippedWindows -= skip.windows
		p.windowsInARow -= skip.windows
	}
	return p
}

// position is the epoch, rank 0's batch and the step.
func (p *progress[A]) position() [3]int {
	return [3]int{p.epoch, int(p.current.cursors[0].Batch), p.step}
}

// ownAverage is the state of an Averager that is no optimizer, if it has any.
func (t *Trainer[A, B]) ownAverage(r *state.Registry) {
	_, isOptimizer := t.chosenAverage.(opt.Optimizer[A])
	if part, ok := t.chosenAverage.(state.Part); ok && !isOptimizer {
		state.Optional(state.Prefix("gradfold.average", part)).State(r)
	}
}

func (t *Trainer[A, B]) saveTo(r *state.Registry) {
	acc, p := t.acc, t.storedProgress()
	if t.size > 1 && t.acc.Pending() > 0 {
		acc, p.window, p.unreported = t.acc.Clone(), tally.Tally{}, nil
		acc.Reset()
	}
	settings := storedSettings{Frozen: []string{}, Goal: t.cfg.Monitor.goal(), Plateau: t.cfg.Plateau != nil, Limits: &p.limits}
	for param := range t.params.All() {
		if !t.isTrained(param.Name()) {
			settings.Frozen = append(settings.Frozen, param.Name())
		}
	}
	slices.Sort(settings.Frozen)

	t.params.State(r)
	t.cfg.Optimizer.State(r)
	acc.State(r)
	t.ownAverage(r)
	p.describe(r, t.cfg.Optimizer.Params(), &settings)
	if settings.Plateau {
		t.cfg.Plateau.State(r)
	}
}

func (t *Trainer[A, B]) loadState(r *state.Registry) {
	if t.origin == fresh {
		state.OptionalNames(t.params, t.cfg.Checkpoints.isNew).State(r)
	} else {
		t.params.State(r)
	}
	t.ownAverage(r)
	var updating state.Part = partFunc(func(r *state.Registry) {
		t.cfg.Optimizer.State(r)
		t.acc.State(r)
	})
	names := newNames[A]{trained: t.cfg.Optimizer.Params(), newAverage: t.cfg.Checkpoints.NewAverage}
	if t.origin == fresh { // otherwise the state that the file lacks would not be fresh
		updating = state.OptionalNames(updating, names.allow)
	}
	updating.State(r)

	p := newProgress[A](0, 0, 1) // has the values for what an older file lacks
	var settings storedSettings
	p.describe(r, t.cfg.Optimizer.Params(), &settings)
	if r.Fail(names.check(settings.Frozen, r.Has)); r.Err() != nil {
		return
	}
	if settings.Goal != t.cfg.Monitor.goal() || math.IsInf(p.earlyStopping.bestCost, -1) {
		p.earlyStopping = newEarlyStopping()
	}
	switch {
	case settings.Limits != nil:
		p.limits = *settings.Limits
	case p.step <= t.cfg.MaxSteps && p.window.Loss.Weight() == 0 || t.cfg.MaxSteps == 0:
		p.limits = t.ownLimits() // The file does not say, and has not gone beyond them.
	}
	if p.phase == training && !p.done(t.cfg.Epochs, t.ownLimits(), true) || len(p.current.cursors) != t.size {
		r.Fail(p.current.checkContinues(p.epoch, t.rank, t.size, layoutOf(t.cfg.Train)))
	}
	if len(p.current.cursors) != t.size {
		p.current.cursors = make([]cursor, t.size)
	}
	p.cursor = p.current.cursors[t.rank]
	if t.cfg.Plateau != nil && settings.Plateau { // one that the file lacks starts here
		if settings.Goal != t.cfg.Monitor.goal() {
			r.Fail(errors.New("its Plateau has followed another Monitor: leave Config.Plateau out until the next save, so that it starts anew"))
		}
		t.cfg.Plateau.State(r)
	}
	r.OnLoad(func() {
		t.progress = p
		t.transient = transient{origin: loaded, saveState: changed, savedAt: p.position(), loadedByHand: true}
	})
}

// storedSettings is what a load must know of the Config to make sense of the state.
type storedSettings struct {
	Frozen  []string // the parameters outside the optimizer; nil if the file does not say
	Goal    string   // of the Monitor, which gives the best cost its meaning
	Plateau bool     // the state of Config.Plateau is in the file
	Limits  *limits  // nil if the file does not say
}

const statePrefix = "gradfold.trainer."

// describe names p and settings in r. When loading it overwrites them.
func (p *progress[A]) describe(r *state.Registry, trained *grad.Params[A], settings *storedSettings) {
	describeCount(r, "epoch", &p.epoch)
	describeCount(r, "step", &p.step)
	describeCount(r, "phase", (*int)(&p.phase))
	if p.phase > endingEpoch {
		r.Fail(fmt.Errorf("%q is %d, expected at most %d", statePrefix+"phase", p.phase, endingEpoch))
	}
	describeCount(r, "windows_skipped_in_a_row", &p.windowsInARow)
	describeCount(r, "stale_epochs", &p.earlyStopping.sinceBest)
	p.earlyStopping.bestCost = state.Value(r, statePrefix+"best_loss", p.earlyStopping.bestCost)
	p.heldNorm = state.Value(r, statePrefix+"held_norm", p.heldNorm)
	p.held = describeHeld(r, p.held, trained)
	p.window = describeTally(r, "window_means", p.window)
	p.current.describe(r, "")

	// Files of the first release end here.
	state.Optional(partFunc(func(r *state.Registry) {
		describeJSON(r, "settings", settings)
		describeJSON(r, "data", &p.current.layouts)
		p.unreported = describeUnreported(r, p.unreported)
		p.validatedAt = state.Value(r, statePrefix+"validated_at", p.validatedAt)
		p.validationDue = describeFlag(r, "validation_due", p.validationDue)
		if describeFlag(r, "cut_short", p.cutShort != nil) {
			if r.Loading() {
				p.cutShort = &epochState{cursors: make([]cursor, 1)}
			}
			cut := *p.cutShort
			cut.describe(r, "cut_short.")
			describeJSON(r, "cut_short.data", &cut.layouts)
			p.cutShort = &cut
		}
	})).State(r)
	state.Optional(partFunc(func(r *state.Registry) { p.unscored = describeFlag(r, "unscored", p.unscored) })).State(r)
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
	if *n = state.Value(r, statePrefix+name, *n); *n < 0 {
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
	if encoded = state.Slice(r, statePrefix+name, encoded); err == nil && r.Loading() {
		err = json.Unmarshal(encoded, value)
	}
	if err != nil {
		r.Fail(fmt.Errorf("%q: %w", statePrefix+name, err))
	}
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
