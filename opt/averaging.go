package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// averaging is what the Averagers share. It sets the training weights aside, and
// notices when a load replaces weights without their average.
type averaging[A grad.Float] struct {
	rule.Optimizer // what moves the weights

	name    string
	view    *params.Params
	install func(place int, weights []A) // This puts a parameter's average in its weights' place.
	restart func(place int)              // This makes the average start anew from the weights.
	loads   []lastLoad                   // by place in the view
	guards  rule.Averagers               // the locks of the Delayeds that update the weights, outermost first
	active  bool                         // whether the parameters hold the average
}

// lastLoad is what an average knows of the loads into one parameter.
type lastLoad struct {
	number int64 // of the latest load that the average has accounted for

	// awaited says that the average was loaded alone, so the next load brings its own weights.
	awaited bool
}

func newAveraging[A grad.Float](name string, inner rule.Optimizer, install func(int, []A), restart func(int)) *averaging[A] {
	view := inner.Params()
	a := &averaging[A]{Optimizer: inner, name: name, view: view, install: install, restart: restart, loads: make([]lastLoad, view.Len())}
	for place := range a.loads {
		a.loads[place].number = a.loadedAt(place)
	}
	return a
}

func (a *averaging[A]) loadedAt(place int) int64 { return a.view.LoadedAt(a.view.Index(place)) }

// GuardWith has WithAverage hold the lock of a Delayed that has been put around it.
func (a *averaging[A]) GuardWith(lock rule.Averager) {
	a.guards = append(rule.Averagers{lock}, a.guards...)
}

// restartIfReplaced restarts a parameter's average if other weights have been loaded,
// and reports whether it did.
func (a *averaging[A]) restartIfReplaced(place int) bool {
	last, now := &a.loads[place], a.loadedAt(place)
	if now == last.number {
		return false
	}
	replaced := !last.awaited
	*last = lastLoad{number: now}
	if replaced {
		a.restart(place)
	}
	return replaced
}

// beforeStep readies a parameter's average for a step.
func (a *averaging[A]) beforeStep(place int) {
	a.restartIfReplaced(place)
	a.loads[place].awaited = false
}

// beforeState readies the averages for a save or a load. A loaded average belongs to
// the weights of the same load, or else of the load before it, or else of the next one.
func (a *averaging[A]) beforeState(r *state.Registry) {
	if err := a.checkInactive(); err != nil {
		r.Fail(err)
		return
	}
	loadedBefore := make([]bool, len(a.loads))
	for place := range a.loads {
		loadedBefore[place] = a.restartIfReplaced(place)
	}
	pair := func() {
		for place, last := range a.loads {
			now := a.loadedAt(place)
			a.loads[place] = lastLoad{number: now, awaited: now == last.number && !loadedBefore[place]}
		}
	}
	// The Params may come later in this load, so the pairing waits for its very end.
	r.OnLoad(func() { r.Defer(pair) })
}

// WithAverage implements Averager.
func (a *averaging[A]) WithAverage(f func() error) error {
	if f == nil {
		return rule.ErrNoFunction
	}
	return a.guards.WithAverage(func() error {
		if !a.active {
			defer a.restore(a.swapIn())
		}
		return f()
	})
}

// swapIn puts the average in the weights' place, and returns a copy of the weights.
func (a *averaging[A]) swapIn() (training [][]A) {
	training = mem.Carve[A](sizesOf(a.view))
	for i, b := range a.view.All() {
		place := a.view.Place(i)
		a.restartIfReplaced(place)
		mem.Copy(training[place], params.Data[A](b))
		a.install(place, params.Data[A](b))
	}
	a.active = true
	return training
}

func (a *averaging[A]) restore(training [][]A) {
	for i, b := range a.view.All() {
		place := a.view.Place(i)
		mem.Copy(params.Data[A](b), training[place])
		a.loads[place].number = a.loadedAt(place) // The copy undoes any load since swapIn.
	}
	a.active = false
}

// checkInactive fails while the parameters hold the average, which does not go with the optimizer's state.
func (a *averaging[A]) checkInactive() error {
	if a.active {
		return fmt.Errorf("%w: %s cannot step, be saved or be loaded inside WithAverage", grad.ErrConfig, a.name)
	}
	return nil
}

func (a *averaging[A]) Check(g store.AnyGradients, lr float64) error {
	if err := a.checkInactive(); err != nil {
		return err
	}
	return a.Optimizer.Check(g, lr)
}

// sizesOf returns the size of each parameter of a view.
func sizesOf(view *params.Params) []int {
	sizes := make([]int, 0, view.Len())
	for _, b := range view.All() {
		sizes = append(sizes, b.Size)
	}
	return sizes
}
