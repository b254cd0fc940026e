package kernels

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryInstructionSetGivesTheBitsOfGo(t *testing.T) {
	forBothTypes(t, sameBitsDense[weight], sameBitsDense[float64])
}

func sameBitsDense[A Float](t *testing.T) {
	eachOp(t, func(t *testing.T, op *Op[A], rng *rand.Rand) {
		everyShift := !testing.Short() && op.Options == signatures[op.Kernel].options
		for _, n := range lengths(op) {
			trial[A]{op, Runs{Size: n}, awkward[A], padded(n / 16), nil}.check(t, rng)
			for shift := range 16 {
				if shift == n%16 || everyShift && n <= 80 {
					trial[A]{op, Runs{Size: n}, ordinary[A], padded(shift), nil}.check(t, rng)
				}
			}
		}
	})
}

// The Go copy has a shorter form for it.
func TestAScaleOfOneGivesTheBitsOfGo(t *testing.T) {
	forBothTypes(t, sameBitsAtScaleOne[float32], sameBitsAtScaleOne[float64])
}

func sameBitsAtScaleOne[A Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, kernel := range []Kernel{OpCopy, OpCopySquares, OpCopyPastCache} {
		op := NewOp[A](kernel, 1)
		for n := range 40 {
			trial[A]{&op, Runs{Size: n}, awkward[A], padded(n), nil}.check(t, rng)
		}
	}
}

func TestAGroupOfTensorsGivesTheBitsOfGo(t *testing.T) {
	forBothTypes(t, sameBitsGroup[float32], sameBitsGroup[float64])
}

func sameBitsGroup[A Float](t *testing.T) {
	cuts := []int{1, 2, 2, 9, 25, 57, 130, 131, 387, 390}
	eachOp(t, func(t *testing.T, op *Op[A], rng *rand.Rand) {
		trial[A]{op, Runs{Size: 500}, ordinary[A], padded(3), cuts}.check(t, rng)
		trial[A]{op, Runs{Size: 500}, awkward[A], padded(8), cuts}.check(t, rng)
	})
}

func TestRunsGiveTheBitsOfGo(t *testing.T) {
	forBothTypes(t, sameBitsRuns[float32], sameBitsRuns[float64])
}

func sameBitsRuns[A Float](t *testing.T) {
	eachOp(t, func(t *testing.T, op *Op[A], rng *rand.Rand) {
		for _, c := range []struct{ width, runs int }{{1, 300}, {3, 20}, {16, 20}, {37, 13}, {64, 12}, {Block + 5, 2}} {
			if c.width > Block && (testing.Short() || op.Options != 0) {
				continue
			}
			size := c.width*c.runs - c.width/2 // The last run is short.
			index := append(rng.Perm(c.runs), 0, c.runs-1, 0)
			trial[A]{op, Runs{size, c.width, index}, ordinary[A], padded(3), nil}.check(t, rng)
			trial[A]{op, Runs{size, c.width, nil}, awkward[A], padded(3), nil}.check(t, rng)
		}
	})
}

func TestAnIndexOutOfRangeNeverReachesAssembly(t *testing.T) {
	for _, bad := range []int{-1, 2} {
		op := NewOp[float32](OpAdd, 1)
		var c Call[float32]
		c.Bind(&op, Runs{8, 4, []int{bad}}, make([]float32, 4), make([]float32, 8))
		require.Panics(t, func() { c.Run() })
	}
}

func TestAShortOperandNeverReachesAssembly(t *testing.T) {
	op, floats := NewOp[float32](OpLionBFloat16, 1), OperandOf(make([]float32, 8))
	operands := []Operand{floats, floats, OperandOf(make([]BFloat16, 7))}
	require.Panics(t, func() { new(Call[float32]).BindOperands(&op, Runs{8, 4, nil}, operands) })
	require.Panics(t, func() { new(Spans[float32]).AppendOperands(&op, 8, operands) })
}

func TestAFewRowsRunAtOnceOnlyIfAllAreWholeAndInRange(t *testing.T) {
	if active == Go {
		t.Skip("the short way is for assembly")
	}
	op, g, arrays := NewOp[float32](OpSGD, 1), []float32{1, 2, 3, 4}, NewArrays[float32](5)
	op.K[SGDRate] = 1
	weights := make([]float32, 5)
	for _, index := range [][]int{{0, 2}, {0, -1}, {0, 5}, {0}} {
		require.False(t, TryAtOnce(&op, &Runs{5, 2, index}, g, weights, &arrays), "%v", index)
	}
	require.True(t, TryAtOnce(&op, &Runs{5, 2, []int{1, 0}}, g, weights, &arrays))
	require.Equal(t, []float32{-3, -4, -1, -2, 0}, weights)
}
