package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// Averager is an optimizer whose weights for evaluation differ from those for
// training. If weights are loaded without the optimizer, their average starts anew from them.
type Averager interface {
	// WithAverage calls f while the parameters hold the weights for evaluation,
	// and returns its error. Afterwards the training weights are back, bit for bit.
	WithAverage(f func() error) error
}

// AveragerOf returns o if it is an [Averager], and otherwise one that stands for the
// outermost Averagers inside this package's wrappers. Under a [Join] that covers all
// parts that have one. Through a [Delayed] it holds off updates, Pulls and other
// goroutines' checkpoints, as the inner Averager alone cannot.
//
// It is false if there is none. It cannot see into a wrapper of your own, which
// should have a WithAverage method that passes the call on.
func AveragerOf[A grad.Float](o Optimizer[A]) (Averager, bool) {
	if check.Nil(o) {
		return nil, false
	}
	if a, ok := o.(Averager); ok {
		return a, true
	}
	var found rule.Averagers
	for _, inner := range wrapped(o) {
		if a, ok := AveragerOf(inner); ok {
			found = append(found, a)
		}
	}
	if len(found) == 0 {
		return nil, false
	}
	if d, ok := o.(*Delayed[A]); ok {
		found = append(rule.Averagers{&d.weights}, found...)
	}
	return &found, true
}

// averaging is what the Averagers share. It sets the training weights aside, and
// notices when a load replaces weights without their average.
type averaging[A grad.Float] struct {
	params  *store.Params[A]
	restart func(place int) // This makes a parameter's average start anew from its weights.
	loads   []lastLoad      // by place in the view
	active  bool            // whether the parameters hold the average
}

// lastLoad is what an average knows of the loads into one parameter.
type lastLoad struct {
	number int64 // of the latest load that the average has accounted for

	// awaited says that the average was loaded alone, so the next load brings its own weights.
	awaited bool
}

func newAveraging[A grad.Float](params *store.Params[A], restart func(place int)) averaging[A] {
	a := averaging[A]{params: params, restart: restart, loads: make([]lastLoad, params.Len())}
	for place := range a.loads {
		a.loads[place].number = a.loadedAt(place)
	}
	return a
}

func (a *averaging[A]) loadedAt(place int) int64 { return a.params.Loads() }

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

// with implements WithAverage. It keeps a copy of the weights, has install put the
// average in their place, and calls f. A call from inside f only calls its function.
func (a *averaging[A]) with(install func(), f func() error) error {
	switch {
	case f == nil:
		return rule.ErrNoFunction
	case a.active:
		return f()
	}
	training := mem.Carve[A](sizesOf(a.params))
	for i, b := range a.params.All() {
		place := a.params.Place(i)
		a.restartIfReplaced(place)
		mem.Copy(training[place], b.Data)
	}
	defer func() {
		for i, b := range a.params.All() {
			place := a.params.Place(i)
			mem.Copy(b.Data, training[place])
			a.loads[place].number = a.loadedAt(place) // The copy undoes any load that f made.
		}
		a.active = false
	}()
	a.active = true
	install()
	return f()
}

// checkInactive fails while the parameters hold the average, which does not go with
// the state of the optimizer of that name.
func (a *averaging[A]) checkInactive(name string) error {
	if a.active {
		return fmt.Errorf("%w: %s cannot step, be saved or be loaded inside WithAverage", grad.ErrConfig, name)
	}
	return nil
}

// sizesOf returns the size of each parameter of a view.
func sizesOf[A grad.Float](params *store.Params[A]) []int {
	sizes := make([]int, 0, params.Len())
	for _, b := range params.All() {
		sizes = append(sizes, b.Size)
	}
	return sizes
}
