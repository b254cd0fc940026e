package kernels

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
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
