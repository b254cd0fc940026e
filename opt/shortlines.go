package opt

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
)

// A call into a kernel costs more than a line of a few elements does, and a
// convolution's weights consist of such lines. These loops do what Adafactor's
// kernels do, but add in plain order. The choice depends only on the line's length,
// so the bits are still the same everywhere.

// shortLine is the most elements in a line that these loops take.
const shortLine = 15

// scaledBy returns an element of the gradient as op's kernel would see it.
func scaledBy[A grad.Float](op *kernels.Op[A], g A) A {
	if g = A(g * op.K[kernels.KScale]); op.Options&kernels.Boosted != 0 {
		g = A(g * op.K[kernels.KBoost])
	}
	return g
}

// lineSquares runs kernels.OpLineSquares.
func lineSquares[A grad.Float](op *kernels.Op[A], values, columns []A) (sum float64) {
	if len(values) > shortLine {
		return kernels.Run(op, len(values), values, columns)[0]
	}
	for i, g := range values {
		g = scaledBy(op, g)
		columns[i] += A(g * g)
		sum += float64(A(g * g))
	}
	return sum
}

// updateLine runs kernels.OpAdafactorNorms or kernels.OpAdafactor.
func updateLine[A grad.Float](op *kernels.Op[A], values, weights, columns []A) (weightSquares, updateSquares float64) {
	if len(values) > shortLine {
		squares := kernels.Run(op, len(values), values, weights, columns)
		return squares[0], squares[1]
	}
	for i, g := range values {
		factor := A(columns[i] * op.K[kernels.AdafactorRowFactor])
		if factor > op.K[kernels.AdafactorMaxFactor] {
			factor = op.K[kernels.AdafactorMaxFactor]
		}
		w, u := weights[i], A(scaledBy(op, g)*factor)
		if op.Kernel == kernels.OpAdafactor {
			weights[i] = A(w*op.K[kernels.AdafactorShrink]) - A(u*op.K[kernels.AdafactorRate])
		} else {
			weightSquares += float64(float64(w) * float64(w))
			updateSquares += float64(float64(u) * float64(u))
		}
	}
	return weightSquares, updateSquares
}
