package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/store"
)

// Averager is an optimizer whose weights for evaluation differ from those for
// training.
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
	var found averagers
	for _, inner := range wrapped(o) {
		if a, ok := AveragerOf(inner); ok {
			found.parts = append(found.parts, a)
		}
	}
	if len(found.parts) == 0 {
		return nil, false
	}
	if d, ok := o.(*Delayed[A]); ok {
		found.lock = &d.weights
	}
	return &found, true
}

// averagers is the Averagers directly inside one wrapper.
type averagers struct {
	parts []Averager
	lock  *weightsLock // that of the wrapper, if it is a Delayed
}

func (a *averagers) WithAverage(f func() error) error {
	if f == nil {
		return errNoFunction
	}
	if a.lock != nil { // Like a load, this changes the weights and may be inside a Do.
		defer a.lock.lockForCheckpoint(true)()
	}
	return withAverages(a.parts, f)
}

func withAverages(parts []Averager, f func() error) error {
	if len(parts) == 0 {
		return f()
	}
	return parts[0].WithAverage(func() error { return withAverages(parts[1:], f) })
}

var errNoFunction = fmt.Errorf("%w: WithAverage needs a function, got nil", grad.ErrConfig)

// averaging is the part of an Averager that sets the training weights aside.
type averaging[A grad.Float] struct {
	active bool // whether the parameters hold the average
}

// with implements WithAverage. It keeps a copy of the weights, has install put the
// average in their place, and calls f. A call from inside f only calls its function.
func (a *averaging[A]) with(params *store.Params[A], install func(), f func() error) error {
	switch {
	case f == nil:
		return errNoFunction
	case a.active:
		return f()
	}
	training := mem.Carve[A](sizesOf(params))
	for i, b := range params.All() {
		mem.Copy(training[params.Place(i)], b.Data)
	}
	defer func() {
		for i, b := range params.All() {
			mem.Copy(b.Data, training[params.Place(i)])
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
