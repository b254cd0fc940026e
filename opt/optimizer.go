package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// Optimizer updates its parameters in place.
//
// A parameter or row that got no gradient is left as it is, without decay or
// momentum, and steps are counted for each parameter. Only [Muon] and [ScheduleFree]
// take the absent rows of a parameter that has a gradient to be zero.
type Optimizer[A grad.Float] interface {
	// Params returns the parameters that Step updates.
	Params() *grad.Params[A]

	// Check returns the error that Step would, and changes nothing. Step checks
	// too; Check is how Join and the wrappers stay all or nothing.
	Check(g *grad.Gradients[A], lr float64) error

	// Step applies g at the learning rate lr. It never changes g, and if it
	// fails it has changed nothing.
	Step(g *grad.Gradients[A], lr float64) error

	// The state is the optimizer's own and that of whatever it wraps. It does
	// not include the parameters.
	state.Part
}

func paramsOf[A grad.Float](ps *grad.Params[A]) *store.Params[A] { return (*store.Params[A])(ps) }

func gradientsOf[A grad.Float](g *grad.Gradients[A]) *store.Gradients[A] {
	return (*store.Gradients[A])(g)
}

// innerParams returns the parameters of an optimizer that is to be wrapped.
func innerParams[A grad.Float](inner Optimizer[A], wrapper string) (*store.Params[A], error) {
	if check.Nil(inner) || inner.Params() == nil {
		return nil, fmt.Errorf("%w: %s needs an optimizer that has Params, got a nil or zero one", grad.ErrConfig, wrapper)
	}
	return paramsOf(inner.Params()), nil
}
