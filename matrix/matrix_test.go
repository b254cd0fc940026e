package matrix_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/matrix"
)

func random(n int, seed uint64) []float32 {
	rng, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, n)
	for i := range values {
		values[i] = rng.Float32() - 0.5
	}
	return values
}

func TestAProductByHand(t *testing.T) {
	type named float64
	kernelstest.Each(t, func(t *testing.T) {
		a, b := matrix.Of([]named{1, 2, 3, 4, 5, 6}, 2, 3), matrix.Strided([]named{7, 8, -1, 9, 10, -1, 11, 12}, 3, 2, 3)
		dst := slices.Repeat([]named{named(math.NaN())}, 4)
		require.NoError(t, matrix.Mul(matrix.Of(dst, 2, 2), a, b))
		assert.Equal(t, []named{58, 64, 139, 154}, dst)
		require.NoError(t, matrix.MulAdd(matrix.Of(dst, 2, 2).T(), a, b))
		assert.Equal(t, []named{116, 203, 203, 308}, dst)
	})
}

func TestEachStepIsFusedAndKAscends(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) {
		// (1+2⁻¹³)² − 1 keeps its 2⁻²⁶ only if the −1 comes first and the square is not rounded.
		dst := []float32{0}
		a, b := []float32{-1, 1 + 0x1p-13}, []float32{1, 1 + 0x1p-13}
		require.NoError(t, matrix.Mul(matrix.Of(dst, 1, 1), matrix.Of(a, 1, 2), matrix.Of(b, 2, 1)))
		assert.Equal(t, float32(0x1p-12+0x1p-26), dst[0])
	})
}

func TestEmptySizes(t *testing.T) {
	dst, none := []float32{1, 2}, []float32(nil)
	require.NoError(t, matrix.MulAdd(matrix.Of(dst, 1, 2), matrix.Of(none, 1, 0), matrix.Of(none, 0, 2)))
	assert.Equal(t, []float32{1, 2}, dst)
	require.NoError(t, matrix.Mul(matrix.Of(dst, 1, 2), matrix.Of(none, 1, 0), matrix.Of(none, 0, 2)))
	assert.Equal(t, []float32{0, 0}, dst)

	var zero matrix.View[float32]
	require.NoError(t, matrix.Mul(zero, zero, zero))
	tall := matrix.Strided(none, math.MaxInt, 0, 3)
	require.NoError(t, matrix.Mul(tall, tall, zero))
	require.NoError(t, matrix.Mul(zero, tall.T(), tall))
}

func TestABadViewIsErrShapeAndNothingIsWritten(t *testing.T) {
	memory := random(32, 1)
	before := slices.Clone(memory)
	dst, a, b := matrix.Of(memory[:4], 2, 2), matrix.Of(memory[8:14], 2, 3), matrix.Of(memory[16:22], 3, 2)
	for cause, v := range map[string][3]matrix.View[float32]{
		"a, stored as 2 × 3, needs 6 elements, got 5":   {dst, matrix.Of(memory[8:13], 2, 3), b},
		"dst, stored as 2 × 2, needs 4 elements, got 5": {matrix.Of(memory[:5], 2, 2), a, b},
		"needs 8 elements at the stride 3, got 7":       {dst, a, matrix.Strided(memory[16:23], 3, 2, 3)},
		"b, stored as -3 × -2, has a negative size":     {dst, a, matrix.Of(memory[16:22], -3, -2)},
		"the stride 2, which is less than a row":        {dst, matrix.Strided(memory[8:], 2, 3, 2), b},
		"the stride -3, which is less than a row":       {dst, matrix.Strided(memory[8:], 2, 3, -3), b},
		"× 4, has a size that overflows":                {dst, matrix.Of(memory[:0], math.MaxInt/2+1, 4), b},
		"3 × 2, has a size that overflows":              {dst, a, matrix.Strided(memory[16:], 3, 2, math.MaxInt)},
		"a is 2 × 3 and b is 2 × 3":                     {dst, a, b.T()},
		"dst is 1 × 4, but the product is 2 × 2":        {matrix.Of(memory[:4], 4, 1).T(), a, b},
		"dst is 0 × 0":   {{}, a, b},
		"dst overlaps a": {matrix.Of(memory[5:9], 2, 2), a, b},
		"dst overlaps b": {matrix.Strided(memory, 2, 2, 21).T(), a, b},
	} {
		for _, err := range []error{matrix.Mul(v[0], v[1], v[2]), matrix.MulAdd(v[0], v[1], v[2])} {
			require.ErrorIs(t, err, matrix.ErrShape, cause)
			assert.ErrorContains(t, err, cause)
		}
		assert.Equal(t, before, memory, cause)
	}
}

func TestRangesOfColumnsOfOneMatrixDoNotOverlap(t *testing.T) {
	m := []float32{1, 2, 0, 0, 3, 4, 0, 0}
	left, right := matrix.Strided(m, 2, 2, 4), matrix.Strided(m[2:], 2, 2, 4)
	require.NoError(t, matrix.Mul(right, left, left))
	assert.Equal(t, []float32{1, 2, 7, 10, 3, 4, 15, 22}, m)
}

func TestAWarmCallAllocatesNothing(t *testing.T) {
	const m, k, n = 13, 70, 19
	dst, a, b := matrix.Of(random(m*n, 1), m, n), matrix.Of(random(m*k, 2), k, m).T(), matrix.Of(random(k*n, 3), n, k).T()
	kernelstest.Each(t, func(t *testing.T) {
		kernelstest.NoAllocs(t, func() { _ = matrix.MulAdd(dst, a, b) })
	})
}

func TestCallsFromSeveralGoroutinesGiveTheBitsOfOne(t *testing.T) {
	const m, k, n = 150, 60, 130
	a, b := matrix.Of(random(m*k, 1), m, k), matrix.Of(random(k*n, 2), n, k).T()
	want := make([]float32, m*n)
	require.NoError(t, matrix.Mul(matrix.Of(want, m, n), a, b))
	var group sync.WaitGroup
	for range 4 {
		group.Add(1)
		go func() {
			defer group.Done()
			for range 3 {
				got := make([]float32, m*n)
				assert.NoError(t, matrix.Mul(matrix.Of(got, m, n), a, b))
				assert.True(t, slices.Equal(want, got))
			}
		}()
	}
	group.Wait()
}
