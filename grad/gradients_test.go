package grad_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
)

func TestNormAndClipHoldAtTheEndsOfTheRange(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) {
		for _, unit := range []float32{1e20, 8e37, 1e-30} {
			clipThreeFour(t, unit, 1e-6)
		}
		for _, unit := range []float64{1e200, 4e307, 1e-200} {
			clipThreeFour(t, unit, 1e-14)
		}
	})
}

func clipThreeFour[A grad.Float](t *testing.T, unit A, tolerance float64) {
	ps, w := single[A](2)
	limit := min(1, float64(unit))
	acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 1, MaxNorm: limit}))
	check(acc.Add(1, w.Dense([]A{3 * unit, 4 * unit})))
	g := must(acc.Take())
	assert.InEpsilonSlice(t, []A{A(0.6 * limit), A(0.8 * limit)}, valuesOf(t, g, "w"), tolerance, "%g", unit)
	assert.InEpsilon(t, limit, g.Norm(), tolerance)
	if want := 5 * float64(unit); !math.IsInf(want, 1) {
		assert.InEpsilon(t, want, g.UnclippedNorm(), tolerance)
	}
}

func TestDenseAndSparseEntriesShareOneNorm(t *testing.T) {
	ps, w := single[float32](2)
	table := must(ps.Add("table", make([]float32, 5), 5, 1))
	g := grad.NewGradients(ps)
	require.NoError(t, g.Set(table.Rows([]int{4, 4}, []float32{5, 7}), w.Dense([]float32{3, 4})))
	assert.Equal(t, 13.0, g.Norm())
	require.NoError(t, g.Rescale(2))
	require.NoError(t, g.Clip(100))
	assert.Equal(t, 2.0, g.Scale())
	require.NoError(t, g.Clip(6.5))
	assert.Equal(t, []float64{6.5, 26, 0.5}, []float64{g.Norm(), g.UnclippedNorm(), g.Scale()})
	assert.Equal(t, []float32{0, 0, 0, 0, 6}, valuesOf(t, g, "table"))
}

func TestRefusedCallsLeaveGradientsAsTheyWere(t *testing.T) {
	ps, w := single[float32](2, 1)
	g := grad.NewGradients(ps)
	require.NoError(t, g.Set(w.Rows([]int{1}, []float32{3})))
	for range 2 {
		assert.ErrorIs(t, g.Set(w.Rows([]int{0, 0}, []float32{3e38, 3e38})), grad.ErrNonFinite)
		assert.ErrorIs(t, g.Set(w.Dense([]float32{1, float32(math.NaN())})), grad.ErrNonFinite)
	}
	assert.ErrorIs(t, g.Set(w.Dense(nil)), grad.ErrShape)
	assert.ErrorIs(t, g.Rescale(-1), grad.ErrConfig)
	assert.ErrorIs(t, g.Rescale(2e38), grad.ErrNonFinite)
	assert.ErrorIs(t, g.Clip(0), grad.ErrConfig)
	assert.ErrorIs(t, g.Clip(math.NaN()), grad.ErrConfig)
	assert.Equal(t, []float32{0, 3}, valuesOf(t, g, "w"))
	assert.NoError(t, g.Rescale(1e38), "3e38 still fits")
}

func TestSetBorrowsDenseValuesAndAllocatesNothing(t *testing.T) {
	ps, w := single[float32](2)
	g, values := grad.NewGradients(ps), []float32{1, 2}
	kernelstest.NoAllocs(t, func() { check(g.Set(w.Dense(values))) })
	assert.Same(t, &values[0], &slices.Collect(must(g.For(ps)))[0].Values[0])
}

func TestForLeadsToTheMemoryOfTheSetThatAsks(t *testing.T) {
	ps, w := single[float64](1)
	b := must(ps.Add("b", []float64{0}))
	clone := ps.Clone()
	g := grad.NewGradients(clone)
	require.NoError(t, g.Set(w.Dense([]float64{1}), b.Dense([]float64{2})))
	entries := slices.Collect(must(g.For(ps.Select(func(p grad.Param[float64, grad.Dyn]) bool { return p == b }))))
	require.Len(t, entries, 1)
	assert.Equal(t, b, entries[0].Param)

	other, _ := single[float64](1)
	assert.ErrorIs(t, errOf(g.For(other)), grad.ErrParam)
	check(clone.Rebind("w", make([]float64, 2)))
	require.NoError(t, g.Set(grad.Named("w", []float64{1, 1})))
	assert.ErrorIs(t, errOf(g.For(ps)), grad.ErrShape)
}

func TestSetTensorsTakesOneForEachParameterInOrder(t *testing.T) {
	ps, _ := single[float64](1, 2)
	must(ps.Add("v", make([]float64, 2), 2, 1))
	g := grad.NewGradients(ps)
	wide, tall := must(grad.Wrap([]float64{1, 2}, [2]int{1, 2})), must(grad.Wrap([]float64{3, 4}, [2]int{2, 1}))
	require.NoError(t, grad.SetTensors(g, []grad.Tensor[float64, [2]int]{wide, tall}))
	assert.ErrorIs(t, grad.SetTensors(g, []grad.Tensor[float64, [2]int]{tall, wide}), grad.ErrShape)
	assert.ErrorIs(t, grad.SetTensors(g, []grad.Tensor[float64, [2]int]{wide}), grad.ErrShape)
	assert.Equal(t, []float64{3, 4}, valuesOf(t, g, "v"))
}
