package opt

import (
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/state"
)

// Each rule's type holds an engine in a field of a name of its own, which keeps one
// rule's pointer from being converted to another's. It does not embed the engine, so
// that its methods take a nil receiver.

// ruleConfig is the config of an update rule.
type ruleConfig interface {
	rule(elementSize int) rule.Any
}

// engine gives a rule.Runner its element type. The methods of the zero value fail.
type engine[A grad.Float] struct{ runner rule.Runner }

var errNoEngine = check.Uninitialized("optimizer")

// start makes the engine, and then returns o, which is the rule that holds it.
func start[A grad.Float, O any](o *O, e *engine[A], ps *grad.Params[A], cfg ruleConfig) (*O, error) {
	runner, err := ruleOf(cfg, kernels.Size[A]()).Start(paramsOf(ps))
	if err != nil {
		return nil, err
	}
	e.runner = runner
	return o, nil
}

// ruleOf is not inlined, so that the rules' generic code is compiled only in this package.
//
//go:noinline
func ruleOf(cfg ruleConfig, elementSize int) rule.Any { return cfg.rule(elementSize) }

func (e engine[A]) setConfig(cfg ruleConfig) error {
	if e.runner == nil {
		return errNoEngine
	}
	return e.runner.SetRule(ruleOf(cfg, kernels.Size[A]()))
}

func (e engine[A]) Params() *grad.Params[A] {
	if e.runner == nil {
		return nil
	}
	return typedParams[A](e.runner.Params())
}

func (e engine[A]) Check(g *grad.Gradients[A], lr float64) error {
	if e.runner == nil {
		return errNoEngine
	}
	return e.runner.Check(gradientsOf(g), lr)
}

func (e engine[A]) Step(g *grad.Gradients[A], lr float64) error {
	if e.runner == nil {
		return errNoEngine
	}
	return e.runner.Step(gradientsOf(g), lr)
}

func (e engine[A]) State(r *state.Registry) {
	if e.runner == nil {
		r.Fail(errNoEngine)
		return
	}
	e.runner.State(r)
}

// orZero returns what p points to, or the zero value for nil.
func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// rootFloor returns the least that a rule may divide a gradient by, if it adds
// gain times the gradient's square to its state. The square of a smaller gradient
// is stored as 0, so with a tiny Eps the step would have no bound.
func rootFloor[A grad.Float](moments Precision, gain float64) float64 {
	smallest := kernels.MinNormal[A]()
	if moments == BFloat16 {
		smallest = kernels.MinNormal[float32]()
	}
	return math.Sqrt(smallest / gain)
}

// finite gives the largest float64 for +Inf, so that a product with 0 is not NaN.
func finite(x float64) float64 { return min(x, math.MaxFloat64) }
