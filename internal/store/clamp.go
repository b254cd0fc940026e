package store

import (
	"math"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

func (g *gradients[A]) Take(s Sum, scale, maxValue, maxNorm float64) (float64, error) {
	return g.adoptClamped(mem.Erase(s.(*sum[A]).allEntries()), scale, maxValue, maxNorm)
}

// adoptClamped is Adopt that first holds each scaled value within ±maxValue, and then
// clips to maxNorm, unless these are 0. It changes the entries in place, at the cost of
// a pass, if their norm leaves open that one is so large. It returns their norm from before.
func (g *gradients[A]) adoptClamped(untyped mem.Untyped, scale, maxValue, maxNorm float64) (float64, error) {
	entries := mem.Typed[Entry[A]](untyped)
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
	clipped := scale
	if maxNorm > 0 && scale <= math.MaxFloat64 {
		clipped = n.clipped(scale, maxNorm)
	}
	if err := g.checkScale(entries, n, clipped); err != nil {
		return 0, err
	}
	g.replace(entries, n, clipped, scale)
	return before, nil
}
