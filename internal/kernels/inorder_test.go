package kernels

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheLoopsForShortLinesAgreeWithHandArithmetic(t *testing.T) {
	forBothTypes(t, shortLines[float32], shortLines[float64])
}

func shortLines[A Float](t *testing.T) {
	// In lanes, the two small squares would meet first, and would then count.
	squares, columns := NewOp[A](OpLineSquares, 2), []A{0, 1, 2, 3}
	assert.Equal(t, 0x1p54, LineSquaresInOrder(&squares, []A{0x1p26, 0.625, 0, 0.625}, columns))
	assert.Equal(t, []A{0x1p54, 2.5625, 2, 4.5625}, columns)

	op := NewOp[A](OpAdafactor, 2)
	op.K[AdafactorRowFactor], op.K[AdafactorMaxFactor], op.K[AdafactorShrink], op.K[AdafactorRate] = 3, 4, 0.5, 0.25
	g, weights, factors := []A{1, -2}, []A{3, 4}, []A{1, 2} // The update is 6 and -16.
	weightSquares, updateSquares := AdafactorNormsInOrder(&op, g, weights, factors)
	assert.Equal(t, []float64{25, 292}, []float64{weightSquares, updateSquares})
	AdafactorInOrder(&op, g, weights, factors)
	assert.Equal(t, []A{0, 6}, weights)
}
