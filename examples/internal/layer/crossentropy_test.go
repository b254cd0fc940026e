package layer

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gradfold/gradfold/grad"
)

func TestCrossEntropyMatchesHandArithmeticEvenForHugeLogits(t *testing.T) {
	// The probabilities are ¼, ¾ and 0, 1. Only the first row is right.
	logits := Matrix{Rows: 2, Cols: 2, Data: []float32{0, float32(math.Log(3)), 1000, 2000}}
	out := CrossEntropy(logits, func(i int) int { return []int{1, 0}[i] }, grad.Mean)

	assert.InDelta(t, (math.Log(4.0/3)+1000)/2, out.Loss, 1e-6)
	assert.Equal(t, 2.0, out.Weight)
	assert.Equal(t, 0.5, out.Metrics[Accuracy])
	assert.InDeltaSlice(t, []float32{0.125, -0.125, -0.5, 0.5}, logits.Data, 1e-7)
}

func TestTheGradientOfTheSumIsNotDividedByTheRows(t *testing.T) {
	logits := Matrix{Rows: 2, Cols: 2, Data: []float32{0, 0, 5, 5}}
	CrossEntropy(logits, func(i int) int { return i }, grad.MeanOfSums)
	assert.Equal(t, []float32{-0.5, 0.5, 0.5, -0.5}, logits.Data)
}

func TestNaNLogitsAreNeverRight(t *testing.T) {
	nan := float32(math.NaN())
	out := CrossEntropy(Matrix{Rows: 1, Cols: 2, Data: []float32{nan, nan}}, func(int) int { return 0 }, grad.Mean)
	assert.Zero(t, out.Metrics[Accuracy])
	assert.True(t, math.IsNaN(out.Loss))
}
