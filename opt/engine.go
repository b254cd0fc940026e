package opt

import (
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
)

// Each rule's type holds a rule.Engine in a field of a name of its own, which
// keeps one rule's pointer from being converted to another's. It does not embed
// the engine, so that its methods take a nil receiver.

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
