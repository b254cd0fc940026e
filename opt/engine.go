package opt

import (
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

//go:generate go run generate.go

// Each rule's type holds an engine in a field of a name of its own, which keeps one
// rule's pointer from being converted to another's. It does not embed the engine, so
// that its methods take a nil receiver. Those that are alike in all rules are generated.

// ruleConfig is the config of an update rule.
type ruleConfig interface {
	rule(elementSize int) rule.Any
}

func ruleFor[C ruleConfig](elementSize int, cfg C, narrow func(C) rule.Rule[float32], wide func(C) rule.Rule[float64]) rule.Any {
	if elementSize == 4 {
		return narrow(cfg)
	}
	return wide(cfg)
}

// engine holds what does the work of a rule or a wrapper, for elements of type A.
type engine[A grad.Float] struct{ started rule.Optimizer }

func (e engine[A]) runner() rule.Optimizer {
	if e.started == nil {
		return notStarted{}
	}
	return e.started
}

// notStarted is the runner of an optimizer that no constructor has made.
type notStarted struct{}

var errNoEngine = check.Uninitialized("optimizer")

func (notStarted) Params() *params.Params                  { return nil }
func (notStarted) Check(store.AnyGradients, float64) error { return errNoEngine }
func (notStarted) Step(store.AnyGradients, float64) error  { return errNoEngine }
func (notStarted) SetRule(rule.Any) error                  { return errNoEngine }
func (notStarted) WithAverage(func() error) error          { return errNoEngine }
func (notStarted) State(r *state.Registry)                 { r.Fail(errNoEngine) }

// start makes the engine, and then returns o, which is the rule that holds it.
func start[A grad.Float, O any](o *O, e *engine[A], ps *grad.Params[A], cfg ruleConfig) (*O, error) {
	runner, err := ruleOf(cfg, kernels.Size[A]()).Start(paramsOf(ps))
	if err != nil {
		return nil, err
	}
	e.started = runner
	return o, nil
}

// ruleOf is not inlined, so that the rules' generic code is compiled only in this package.
//
//go:noinline
func ruleOf(cfg ruleConfig, elementSize int) rule.Any { return cfg.rule(elementSize) }

func (e engine[A]) setConfig(cfg ruleConfig) error {
	return e.runner().(rule.Runner).SetRule(ruleOf(cfg, kernels.Size[A]()))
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
