package kernels

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func onEverySet(t *testing.T, f func(t *testing.T)) {
	for _, set := range Supported() {
		t.Run(set.String(), func(t *testing.T) {
			defer Use(set)()
			f(t)
		})
	}
}

func TestKernelsAgreeWithHandArithmetic(t *testing.T) {
	onEverySet(t, func(t *testing.T) {
		const n = 20000 // more than two blocks
		ramp, dst := make([]float32, n), make([]float32, n)
		for i := range ramp {
			ramp[i] = float32(i + 1)
		}
		assert.Equal(t, float64(n*(n+1)*(2*n+1)/6), Squares(ramp, 1))
		assert.Equal(t, float64(n*(n+1)), Total(ramp, 2))
		Fill(dst, 7)
		Add(dst, ramp, -2)
		assert.Equal(t, []float32{5, 3, 7 - 2*n}, []float32{dst[0], dst[1], dst[n-1]})
		assert.Equal(t, float64(2*n-7), Peak(dst))
		Copy(dst, ramp, 0.5)
		assert.Equal(t, []float32{0.5, n / 2}, []float32{dst[0], dst[n-1]})
	})
}

func TestSeveralSourcesAddUpAsByHand(t *testing.T) {
	onEverySet(t, func(t *testing.T) {
		const n = 37
		of := func(x float32) []float32 { return slices.Repeat([]float32{x}, n) }
		op := NewOp[float32](OpAddManySquares, 2)
		op.K[AddManyScale1], op.K[AddManyScale2], op.K[AddManyScale3] = 3, 5, 7
		op.Options = AddManyThird | AddManyFourth | AddManySquaresPartial
		dst := of(4)
		assert.Equal(t, Result{n * 7536 * 7536, n * 6 * 6}, Run(&op, n, of(1), of(10), of(100), of(1000), dst))
		assert.Equal(t, of(7536), dst)
		op.Options = AddManyOverwrite | AddManyPastCache
		assert.Equal(t, Result{n * 32 * 32}, Run(&op, n, of(1), of(10), nil, nil, dst))
		assert.Equal(t, of(32), dst)
	})
}

// A Lion that keeps none of its momentum stores the gradient itself.
func roundThroughLion[A Float](x A, n int, key uint16) []BFloat16 {
	op, stored := NewOp[A](OpLionBFloat16, 1), make([]BFloat16, n)
	op.K[LionGain2] = 1
	op.Seed(2, key, OperandOf(stored))
	var l Spans[A]
	l.AppendOperands(&op, n, []Operand{OperandOf(slices.Repeat([]A{x}, n)), OperandOf(make([]A, n)), OperandOf(stored)})
	l.Run(0, l.Groups())
	return stored
}

func TestBFloat16RoundsUpAsOftenAsItsRemainderSays(t *testing.T) {
	onEverySet(t, func(t *testing.T) {
		const n, key = 10000, 12345
		// 0x3f80 is 1, and the next bfloat16 is 1 + 2⁻⁷. This is a quarter of the way there.
		for _, stored := range [][]BFloat16{roundThroughLion[float32](1+0x1p-9, n, key), roundThroughLion(1+0x1p-9, n, key)} {
			up := 0
			for i, b := range stored {
				want := BFloat16(0x3f80)
				if key+uint16(i)*0x9e37 >= 3<<14 {
					want++
					up++
				}
				require.Equal(t, want, b, "element %d", i)
			}
			assert.InDelta(t, n/4, up, 5)
		}
	})
}

func TestBFloat16SaturatesAndHasNoSubnormals(t *testing.T) {
	onEverySet(t, func(t *testing.T) {
		all := func(b BFloat16) []BFloat16 { return slices.Repeat([]BFloat16{b}, 50) }
		assert.Equal(t, all(0x7f7f), roundThroughLion[float32](math.MaxFloat32, 50, 1))
		assert.Equal(t, all(0xff7f), roundThroughLion(-1e300, 50, 1))
		assert.Equal(t, all(0x0080), roundThroughLion(0x1p-126, 50, 1))
		assert.Equal(t, all(0), roundThroughLion(0x1.fp-127, 50, 1))
		assert.Equal(t, all(0), roundThroughLion[float32](0x1.fp-127, 50, 1))
	})
}

func TestFiniteFindsOneBadElementAnywhere(t *testing.T) {
	onEverySet(t, func(t *testing.T) {
		xs := make([]float64, 77)
		Fill(xs, -math.MaxFloat64)
		assert.True(t, Finite(xs))
		for i := range xs {
			for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
				xs[i] = bad
				assert.False(t, Finite(xs), "%v at %d", bad, i)
			}
			xs[i] = 0
		}
	})
}

func TestAScaleOutsideFloat32KeepsItsPrecision(t *testing.T) {
	dst := make([]float32, 1)
	Scale(dst, []float32{3e38}, 1e-44)
	assert.InEpsilon(t, 3e-6, dst[0], 2e-7)
	Scale(dst, []float32{3e-30}, 1e50)
	assert.InEpsilon(t, 3e20, dst[0], 2e-7)
	Scale(dst, []float32{0}, 1e300)
	assert.Zero(t, dst[0])
}

func TestKernelsDoNotAllocate(t *testing.T) {
	onEverySet(t, func(t *testing.T) {
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			var a, b [100]float32
			Add(a[:], b[:], 2)
			Squares(a[:], 1)
		}))
	})
}
