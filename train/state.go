package train

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/release1"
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
	wasFrozen, isNew := map[string]bool{}, map[string]bool{}
	for _, param := range frozen {
		wasFrozen[param] = true
	}
	for _, param := range trained {
		isNew[param] = wasFrozen[param] || !r.Has(param)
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
