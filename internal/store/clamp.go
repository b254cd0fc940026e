package store

import (
	"math"

	"github.com/gradfold/gradfold/internal/kernels"
)

// AdoptClamped is Adopt that first holds each scaled value within ±maxValue,
// unless that is 0. It changes the entries in place, at the cost of a pass, if
// their norm leaves open that one is so large. It returns their norm from before.
func (g *Gradients[A]) AdoptClamped(entries []Entry[A], scale, maxValue, maxNorm float64) (float64, error) {
	n, err := g.measure(entries)
	if err != nil {
		return 0, err
	}
	before := n.times(scale)
	// Half the limit leaves room for rounding. A scale that has overflowed is refused below.
	if maxValue > 0 && before > maxValue/2 && scale <= math.MaxFloat64 {
		g.op = kernels.GradientOp[A](kernels.OpClamp, scale)
		g.op.Set(kernels.ClampLow, -maxValue)
		g.op.Set(kernels.ClampHigh, maxValue)
		for i := range entries {
			e := &entries[i]
			g.batch.AddDense(&g.op, len(e.Values), e.Values, e.Values)
			e.Measured = false
		}
		g.runMeasuring(entries)
		n, scale = normOf(entries, g.params), 1
	}
	return before, g.adopt(entries, n, scale, maxNorm)
}
