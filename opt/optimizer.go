package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/params"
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

func paramsOf[A grad.Float](ps *grad.Params[A]) *params.Params { return (*params.Of[A])(ps).Untyped() }

func typedParams[A grad.Float](view *params.Params) *grad.Params[A] {
	return (*grad.Params[A])(params.Typed[A](view))
}

func gradientsOf[A grad.Float](g *grad.Gradients[A]) store.AnyGradients {
	return (*store.Gradients[A])(g).Untyped()
}

// untyped makes a wrapped optimizer a rule.Optimizer.
type untyped[A grad.Float] struct {
	Optimizer[A]
	handle store.Gradients[A] // This is reused, so that a step allocates nothing.
}

func (u *untyped[A]) typed(g store.AnyGradients) *grad.Gradients[A] {
	u.handle = *store.Typed[A](g)
	return (*grad.Gradients[A])(&u.handle)
}

func (u *untyped[A]) Params() *params.Params { return paramsOf(u.Optimizer.Params()) }

func (u *untyped[A]) Check(g store.AnyGradients, lr float64) error {
	return u.Optimizer.Check(u.typed(g), lr)
}

func (u *untyped[A]) Step(g store.AnyGradients, lr float64) error {
	return u.Optimizer.Step(u.typed(g), lr)
}

// innerParams returns the parameters of an optimizer that is to be wrapped.
func innerParams[A grad.Float](inner Optimizer[A], wrapper string) (*params.Params, error) {
	if check.Nil(inner) || inner.Params() == nil {
		return nil, fmt.Errorf("%w: %s needs an optimizer that has Params, got a nil or zero one", grad.ErrConfig, wrapper)
	}
	return paramsOf(inner.Params()), nil
}
