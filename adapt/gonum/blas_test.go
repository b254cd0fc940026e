package gonum_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	gonumblas "gonum.org/v1/gonum/blas/gonum"
	"gonum.org/v1/gonum/blas/testblas"
	"gonum.org/v1/gonum/mat"

	"github.com/gradfold/gradfold/adapt/gonum"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
)

var (
	_ blas.Float32 = gonum.BLAS{}
	_ blas.Float64 = gonum.BLAS{}
)

func TestGonumsOwnDgemmTests(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) { testblas.TestDgemm(t, gonum.BLAS{}) })
}

// throughSgemm computes a Dgemm in float32.
type throughSgemm struct{}

func (throughSgemm) Dgemm(tA, tB blas.Transpose, m, n, k int, alpha float64, a []float64, lda int, b []float64, ldb int, beta float64, c []float64, ldc int) {
	narrow := convert[float32](c)
	gonum.BLAS{}.Sgemm(tA, tB, m, n, k, float32(alpha), convert[float32](a), lda, convert[float32](b), ldb, float32(beta), narrow, ldc)
	copy(c, convert[float64](narrow))
}

func convert[To, From float32 | float64](values []From) []To {
	converted := make([]To, len(values))
	for i, v := range values {
		converted[i] = To(v)
	}
	return converted
}

// Gonum has no such test for Sgemm, but its cases are exact in float32 too.
func TestGonumsOwnDgemmTestsThroughSgemm(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) { testblas.TestDgemm(t, throughSgemm{}) })
}

// Small integers make every order of summing exact. Some of the calls are wrong.
func TestGemmComputesAndPanicsAsGonumsDoes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	rarely := func() int { return rng.IntN(25) / 24 }
	operand := func(rows, cols int) (blas.Transpose, []float64, int) {
		transpose := []blas.Transpose{blas.NoTrans, blas.Trans, blas.ConjTrans}[rng.IntN(3)]
		if transpose != blas.NoTrans {
			rows, cols = cols, rows
		}
		stride := cols + rng.IntN(3) - rarely()
		data := make([]float64, max(0, (rows-1)*stride+cols-rarely()))
		for i := range data {
			data[i] = float64(rng.IntN(9) - 4)
		}
		return transpose + blas.Transpose(rarely()), data, stride
	}
	panics := 0
	for range 1000 {
		m, n, k := rng.IntN(20)-1, rng.IntN(20)-1, rng.IntN(20)-1
		tA, a, lda := operand(m, k)
		tB, b, ldb := operand(k, n)
		_, c, ldc := operand(max(m, n), max(m, n))
		alpha, beta := float64(rng.IntN(5)-2)/2, float64(rng.IntN(5)-2)/2
		run := func(impl testblas.Dgemmer) (result []float64, recovered any) {
			defer func() { recovered = recover() }()
			result = slices.Clone(c)
			impl.Dgemm(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, result, ldc)
			return result, nil
		}
		want, wantPanic := run(gonumblas.Implementation{})
		if wantPanic != nil {
			panics++
		}
		for _, impl := range []testblas.Dgemmer{gonum.BLAS{}, throughSgemm{}} {
			got, gotPanic := run(impl)
			require.Equal(t, wantPanic, gotPanic)
			require.Equal(t, want, got)
		}
	}
	assert.InDelta(t, 400, panics, 300)
}

func TestABetaOfZeroIgnoresWhatCHeld(t *testing.T) {
	c := []float64{math.NaN()}
	gonum.BLAS{}.Dgemm(blas.NoTrans, blas.NoTrans, 1, 1, 1, 2, []float64{3}, 1, []float64{5}, 1, 0, c, 1)
	assert.Equal(t, []float64{30}, c)
}

func TestUseGivesMatTheFusedProduct(t *testing.T) {
	defer blas64.Use(blas64.Implementation())
	blas64.Use(gonum.BLAS{})
	var product mat.Dense
	product.Mul(mat.NewDense(1, 2, []float64{-1, 1 + 0x1p-30}), mat.NewDense(2, 1, []float64{1, 1 + 0x1p-30}))
	assert.Equal(t, 0x1p-29+0x1p-60, product.At(0, 0))
}

func TestAnAlphaOfZeroIgnoresWhatAAndBHold(t *testing.T) {
	for _, impl := range []testblas.Dgemmer{gonum.BLAS{}, throughSgemm{}} {
		for beta, held := range map[float64]float64{0: math.NaN(), 1: 3, 2: 3} {
			c := []float64{held}
			impl.Dgemm(blas.NoTrans, blas.NoTrans, 1, 1, 1, 0, []float64{math.NaN()}, 1, []float64{math.Inf(1)}, 1, beta, c, 1)
			assert.Equal(t, []float64{3 * beta}, c)
		}
	}
}
