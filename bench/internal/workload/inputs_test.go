package workload

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSetsHaveTheirStatedSizes(t *testing.T) {
	assert.Equal(t, 51_200, Small.Elements())
	assert.Equal(t, 785*256+257*128+129*100+101*10, MLP.Elements())
	assert.Equal(t, 33_554_432, Large.Elements())
}

func TestInputsAreTheSameEachTimeAndDifferBetweenMicroBatches(t *testing.T) {
	set := Uniform("", 2, 100)
	batches := Gradients[float32](set)
	assert.Equal(t, batches, Gradients[float32](set))
	assert.NotEqual(t, batches[0], batches[1])
	assert.NotEqual(t, batches[0][0], batches[0][1])
	assert.Equal(t, NewTable(1000).Index[3], NewTable(1000).Index[3])
}

func TestWindowSumsAreExactAndNeverZero(t *testing.T) {
	set := Uniform("", 1, 50_000)
	narrow, wide := Gradients[float32](set), Gradients[float64](set)
	for i := range set.Elements() {
		var rounded float32
		var exact float64
		for k := range MicroBatches {
			rounded += narrow[k][0][i]
			exact += wide[k][0][i]
			if float64(rounded) != exact || exact == 0 {
				t.Fatalf("element %d sums to %v in float32 and %v in float64", i, rounded, exact)
			}
		}
	}
}

func TestTheClipBitesOnTheSmallestSet(t *testing.T) {
	set := Uniform("", 1, 1000)
	plain := NewPlain(set, Gradients[float32](set))
	plain.Window()
	// After one step the first moment is (1-β₁) times the clipped gradient.
	assert.InDelta(t, MaxNorm, math.Sqrt(sumOfSquares(plain.ExpAvg[0]))/(1-Beta1), 1e-5)
}

func TestRepeatedWindowsStayAmongNormalNumbers(t *testing.T) {
	set := Uniform("", 1, 16)
	plain := NewPlain(set, Gradients[float32](set))
	for range 100_000 { // long enough for an idle second moment to underflow
		plain.Window()
	}
	for _, x := range slices.Concat(plain.Weights[0], plain.ExpAvg[0], plain.ExpAvgSq[0]) {
		require.Greater(t, math.Abs(float64(x)), 1e-20)
		require.Less(t, math.Abs(float64(x)), 1/WeightDecay+1)
	}
}

func TestTableRowsRepeatAndChangeBetweenWindows(t *testing.T) {
	table := NewTable(20_000)
	assert.Less(t, table.Touched(0), MicroBatches*BatchRows/2)
	assert.Greater(t, table.Touched(0), BatchRows/2)
	assert.NotEqual(t, table.Index[0], table.Index[1])
}

func TestMostlyZeroFillsOneRowInAHundred(t *testing.T) {
	filled := 0
	for row := range slices.Chunk(NewTable(1000).MostlyZero()[0], TableWidth) {
		if sumOfSquares(row) > 0 {
			filled++
		}
	}
	assert.Equal(t, 10, filled)
}
