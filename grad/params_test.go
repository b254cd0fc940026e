package grad_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
)

func TestAddRefusesBadNamesShapesAndOverlaps(t *testing.T) {
	var ps grad.Params[float32]
	memory := make([]float32, 10)
	must(ps.Add("w", memory[2:6]))
	for _, name := range []string{"w", "", "\xff", "__metadata__", "state.x", "gradfold.x"} {
		assert.ErrorIs(t, errOf(ps.Add(name, make([]float32, 1))), grad.ErrParam, name)
	}
	for _, shape := range [][]int{{3}, {-2, -2}, {math.MaxInt/2 + 3, 4}} {
		assert.ErrorIs(t, errOf(ps.Add("v", make([]float32, 4), shape...)), grad.ErrShape, shape)
	}
	for _, data := range [][]float32{memory, memory[:3], memory[5:], memory[3:4]} {
		assert.ErrorContains(t, errOf(ps.Add("v", data)), `overlaps that of "w"`)
	}
	must(ps.Add("before", memory[:2]))
	must(ps.Add("after", memory[6:]))
	must(ps.Add("empty", memory[3:3]))
	assert.Equal(t, 4, ps.Len())
}

func TestBuildingOnAViewSealsTheSet(t *testing.T) {
	ps, _ := single[float32](1)
	view := ps.Select(nil)
	assert.ErrorIs(t, errOf(view.Add("v", []float32{0})), grad.ErrConfig)
	must(ps.Add("still open", []float32{0}))
	grad.NewGradients(view)
	assert.ErrorIs(t, errOf(ps.Add("v", []float32{0})), grad.ErrConfig)
}

func TestViewsKeepOrderHandlesAndIndexes(t *testing.T) {
	ps, _ := single[float32](1)
	b, c := must(ps.Add("b", []float32{0})), must(ps.Add("c", []float32{0}))
	view := ps.Select(func(p grad.Param[float32, grad.Dyn]) bool { return p.Name() != "w" })
	assert.Equal(t, []grad.Param[float32, grad.Dyn]{b, c}, slices.Collect(view.All()))
	found, _ := view.Lookup("c")
	assert.True(t, found == c)
	assert.Equal(t, 2, found.Index())
	_, ok := view.Lookup("w")
	assert.False(t, ok)
	assert.Equal(t, 2, view.Select(func(grad.Param[float32, grad.Dyn]) bool { return true }).Len())
	assert.Equal(t, 2, view.Clone().Len())
}

func TestACloneHasItsOwnValuesAndItsOwnLaterParameters(t *testing.T) {
	ps, w := single[float32](1)
	w.Data()[0] = 3
	clone := ps.Clone()
	w.Data()[0] = 4
	copied, _ := clone.Lookup("w")
	assert.Equal(t, []float32{3}, copied.Data())
	mine := must(ps.Add("x", []float32{0}))
	must(clone.Add("x", []float32{0}))
	assert.ErrorIs(t, grad.NewGradients(clone).Set(mine.Dense([]float32{1})), grad.ErrParam)
}

func TestRebindOnlyMovesOrAddsWholeRows(t *testing.T) {
	ps, w := single[float32](2, 3)
	other := must(ps.Add("other", make([]float32, 9)))
	must(grad.Define(ps, "scalar", must(grad.Zeros[float32]([0]int{}))))
	assert.ErrorIs(t, ps.Rebind("w", make([]float32, 3)), grad.ErrShape)
	assert.ErrorIs(t, ps.Rebind("w", make([]float32, 7)), grad.ErrShape)
	assert.ErrorIs(t, ps.Rebind("scalar", make([]float32, 2)), grad.ErrShape)
	assert.ErrorIs(t, ps.Rebind("w", other.Data()), grad.ErrParam)
	assert.ErrorIs(t, ps.Rebind("typo", nil), grad.ErrParam)
	assert.Equal(t, []int{2, 3}, w.Shape())

	old, grown := w.Data(), make([]float32, 12)
	require.NoError(t, ps.Rebind("w", grown))
	assert.Equal(t, []int{4, 3}, w.Shape())
	assert.Same(t, &grown[0], &w.Data()[0])
	must(ps.Add("reuses the old memory", old))
	assert.ErrorIs(t, grad.NewGradients(ps).Set(w.Dense(make([]float32, 6))), grad.ErrShape, "this one was made after the growth")
}

type (
	namedFloat float32
	namedShape [2]int
)

func TestTensorsKeepTheirShapesAndNamedTypesWork(t *testing.T) {
	shape := grad.Dyn{2, 1}
	dyn := must(grad.Wrap([]namedFloat{3, 4}, shape))
	shape[0], dyn.Shape()[1] = 9, 9
	assert.Equal(t, grad.Dyn{2, 1}, dyn.Shape())

	var ps grad.Params[namedFloat]
	w := must(grad.Define(&ps, "w", must(grad.Zeros[namedFloat](namedShape{2, 1}))))
	assert.Equal(t, namedShape{2, 1}, w.Shape())
	g := grad.NewGradients(&ps)
	require.NoError(t, g.Set(w.Dyn().Grad(dyn)))
	assert.Equal(t, 5.0, g.Norm())
	assert.Equal(t, grad.Dyn{}, must(grad.Wrap([]float32{1}, [0]int{})).Dyn().Shape())
}

func TestImpossibleTensorsAreErrors(t *testing.T) {
	assert.ErrorIs(t, errOf(grad.Wrap([]float32{1}, [1]int{2})), grad.ErrShape)
	for _, shape := range []grad.Dyn{{-1}, {math.MaxInt}, {1 << 30, 1 << 30, 1 << 30}, {1 << 21, 1 << 21}} {
		assert.ErrorIs(t, errOf(grad.Zeros[float64](shape)), grad.ErrShape, shape)
	}
}

func TestMatrixShapeMakesAVectorOneRow(t *testing.T) {
	for want, shape := range map[[2]int][]int{{1, 1}: {}, {1, 5}: {5}, {5, 1}: {5, 1}, {2, 12}: {2, 3, 4}} {
		_, w := single[float32](shape...)
		rows, cols := w.MatrixShape()
		require.Equal(t, want, [2]int{rows, cols})
	}
	rows, cols := grad.Param[float32, grad.Dyn]{}.MatrixShape()
	require.Zero(t, rows+cols)
}
