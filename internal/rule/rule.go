// Package rule runs an update rule. A [Rule] declares its state and its passes
// over memory. An [Engine] allocates that state, extends it when a table grows,
// names it in checkpoints, and hands each pass the parameters that have a gradient.
package rule

import (
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// Rule is all that an Engine needs to know of an update rule.
type Rule[A kernels.Float] struct {
	// Name keeps a checkpoint from being loaded into another rule.
	Name string

	// Invalid says what is wrong with the rule's settings, if anything is.
	Invalid error

	// Fixed describes a setting that cannot change, as in "RowWise must stay true".
	// SetRule refuses a rule in which it differs.
	Fixed string

	// Arrays are kept for each parameter. [Step.Add] gives them to a kernel in
	// this order, after the gradient and the weights.
	Arrays []Array

	// Betas are the decay rates whose powers the Clock keeps.
	Betas []float64

	// Scalars are further numbers that the Clock keeps. Advance updates them for
	// a step, after the step count and the powers.
	Scalars []Scalar
	Advance func(c *Clock, lr float64)

	// Squares says that the rule squares the gradient, and so must refuse one
	// whose squared norm its arrays cannot hold.
	Squares bool

	// Passes run one after another in each step.
	Passes []Pass[A]

	// Extend, if it is set, returns what runs the rule in place of the bare engine.
	Extend func(e *Engine[A]) Runner
}

// Any is a Rule of either element type. It and Runner keep generic code out of sight
// of importers, each of which would otherwise compile that code again.
type Any interface {
	// Start seals the parameters, and allocates the rule's state for them.
	Start(view *params.Params) (Runner, error)
}

// Optimizer is opt.Optimizer without the element type.
type Optimizer interface {
	Params() *params.Params
	Check(g store.AnyGradients, lr float64) error
	Step(g store.AnyGradients, lr float64) error
	state.Part
}

// Runner is an Engine of either element type.
type Runner interface {
	Optimizer
	SetRule(r Any) error
}

// Array declares an array of state.
type Array struct {
	// Name is the one that PyTorch uses.
	Name string

	// Unused says that the settings do not need the array. It then takes no memory,
	// and a kernel gets nil for it.
	Unused bool

	// Shape gives the array's shape for that of a parameter, or nil if such a
	// parameter has no such array. Without it, the array has the parameter's shape.
	// When the parameter's first axis grows, the array grows at its end.
	Shape func(param []int) []int

	// BFloat16 makes the elements kernels.BFloat16 instead of the parameter's type.
	BFloat16 bool

	// Initial is where an element of the parameter's type starts.
	Initial float64
}

// If returns the array if the settings need it, and an unused one otherwise.
func (a Array) If(needed bool) Array {
	a.Unused = !needed
	return a
}

// shapeFor returns nil for an array that a parameter of that shape does not have.
func (a *Array) shapeFor(param []int) []int {
	if a.Shape == nil {
		return param
	}
	return a.Shape(param)
}

// Scalar declares a number of state.
type Scalar struct {
	Name    string
	Initial float64

	// Optional says that older files lack the number. It then starts from Initial.
	Optional bool
}

// Pass is one pass over the parameters that have a gradient. It adds kernel calls
// to the step, and the Engine runs them when it returns. A pass must not fail.
type Pass[A kernels.Float] func(s *Step[A])

// Constants fills in a kernel's options and constants for a parameter's step.
type Constants[A kernels.Float] func(op *kernels.Op[A], c *Clock, lr float64)

// Each returns the pass that calls f for every parameter that has a gradient.
func Each[A kernels.Float](f func(s *Step[A], u *Update[A])) Pass[A] {
	return func(s *Step[A]) {
		for i := range s.Updates {
			f(s, &s.Updates[i])
		}
	}
}

// fewUpdates is the most parameters whose small gradients are applied at once. Those of
// more may be worth sharing out.
const fewUpdates = 8

// Elementwise returns the pass that runs one kernel on the gradient, the weights
// and the arrays.
func Elementwise[A kernels.Float](kernel kernels.Kernel, constants Constants[A]) Pass[A] {
	return func(s *Step[A]) {
		// Neighbours nearly always have the same clock. They then share an Op, and
		// small ones share a call into assembly.
		var op *kernels.Op[A]
		spans, reduces := s.Batch.Spans(), kernel.Reductions() > 0
		for i := range s.Updates {
			u := &s.Updates[i]
			if op == nil || !u.sameClock {
				op = s.NewOp(kernel)
				constants(op, &u.Clock, s.LR)
			}
			switch g := u.Grad; {
			case reduces:
			case len(s.Updates) <= fewUpdates && kernels.TryAtOnce(op, &g.Runs, g.Values, u.Weights, &u.plain):
				continue
			case g.Width == 0 && spans.TryRule(op, g.Values, u.Weights, &u.plain):
				continue
			}
			s.Add(op, u)
		}
	}
}
