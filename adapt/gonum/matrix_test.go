package gonum_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/gradfold/gradfold/adapt/gonum"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// nine is 1 to 9 in three rows.
func nine() *mat.Dense { return mat.NewDense(3, 3, []float64{1, 2, 3, 4, 5, 6, 7, 8, 9}) }

func view(m *mat.Dense, i, k, j, l int) *mat.Dense { return m.Slice(i, k, j, l).(*mat.Dense) }

func column(m *mat.Dense, j int) *mat.VecDense { return m.ColView(j).(*mat.VecDense) }

func descend(t *testing.T, ps *grad.Params[float64], gs ...grad.Grad[float64]) {
	t.Helper()
	sgd, err := opt.NewSGD(ps, opt.SGDConfig{})
	require.NoError(t, err)
	g := grad.NewGradients(ps)
	require.NoError(t, g.Set(gs...))
	require.NoError(t, sgd.Step(g, 1))
}

func TestAStepChangesTheMatrixAndTheVectorInPlace(t *testing.T) {
	var ps grad.Params[float64]
	weights, bias := mat.NewDense(1, 2, []float64{10, 20}), mat.NewVecDense(2, []float64{30, 40})
	w, err := gonum.AddMatrix(&ps, "w", weights)
	require.NoError(t, err)
	b, err := gonum.AddVector(&ps, "b", bias)
	require.NoError(t, err)
	descend(t, &ps, gonum.Matrix(w, mat.NewDense(1, 2, []float64{1, 2})), gonum.Vector(b, mat.NewVecDense(2, []float64{3, 4})))
	assert.Equal(t, []float64{9, 18}, weights.RawRowView(0))
	assert.Equal(t, []float64{27, 36}, bias.RawVector().Data)
}

func TestAGradientWithoutGapsIsNotCopied(t *testing.T) {
	var ps grad.Params[float64]
	w, err := gonum.AddMatrix(&ps, "w", mat.NewDense(3, 3, nil))
	require.NoError(t, err)
	m := nine()
	g := gonum.Matrix(w, m)
	m.Set(0, 0, 100)
	descend(t, &ps, g)
	assert.Equal(t, -100.0, w.Data()[0])
}

func TestAViewWithGapsWorksAsAGradient(t *testing.T) {
	var ps grad.Params[float64]
	w, err := gonum.AddMatrix(&ps, "w", mat.NewDense(2, 2, nil))
	require.NoError(t, err)
	b, err := gonum.AddVector(&ps, "b", mat.NewVecDense(3, nil))
	require.NoError(t, err)
	descend(t, &ps, gonum.Matrix(w, view(nine(), 1, 3, 1, 3)), gonum.Vector(b, column(nine(), 2)))
	assert.Equal(t, []float64{-5, -6, -8, -9}, w.Data())
	assert.Equal(t, []float64{-3, -6, -9}, b.Data())
}

func TestAViewWithGapsIsAnErrorAsAParameter(t *testing.T) {
	var ps grad.Params[float64]
	_, err := gonum.AddMatrix(&ps, "w", view(nine(), 0, 2, 0, 2))
	assert.ErrorIs(t, err, grad.ErrShape)
	assert.ErrorContains(t, err, `"w" is a view with stride 3 and width 2`)
	_, err = gonum.AddVector(&ps, "b", column(nine(), 0))
	assert.ErrorContains(t, err, `"b" is a view with stride 3 and width 1`)
	assert.Zero(t, ps.Len())
}

func TestViewsWithoutGapsAreParametersOfTheirOwn(t *testing.T) {
	var ps grad.Params[float64]
	m := nine()
	part, err := gonum.AddMatrix(&ps, "part of a row", view(m, 0, 1, 1, 3))
	require.NoError(t, err)
	rows, err := gonum.AddMatrix(&ps, "whole rows", view(m, 1, 3, 0, 3))
	require.NoError(t, err)
	descend(t, &ps, gonum.Matrix(part, view(nine(), 0, 1, 0, 2)), gonum.Matrix(rows, view(nine(), 0, 2, 0, 3)))
	assert.Equal(t, []float64{1, 1, 1, 3, 3, 3, 3, 3, 3}, m.RawMatrix().Data)
}

func TestATransposedShapeIsRefused(t *testing.T) {
	var ps grad.Params[float64]
	w, err := gonum.AddMatrix(&ps, "w", mat.NewDense(2, 3, nil))
	require.NoError(t, err)
	assert.ErrorIs(t, grad.NewGradients(&ps).Set(gonum.Matrix(w, mat.NewDense(3, 2, nil))), grad.ErrShape)
}

func TestNilEmptyAndInconsistentValuesAreErrors(t *testing.T) {
	var ps, spare grad.Params[float64]
	w, err := gonum.AddMatrix(&ps, "w", nine())
	require.NoError(t, err)
	b, err := gonum.AddVector(&ps, "b", mat.NewVecDense(3, nil))
	require.NoError(t, err)
	g := grad.NewGradients(&ps)

	matrices := []*mat.Dense{nil, {}}
	for _, raw := range []blas64.General{{Rows: 3, Cols: 3, Stride: 3}, {Rows: math.MaxInt, Cols: 2, Stride: 3}, {Rows: 3, Cols: 3}} {
		raw.Data = make([]float64, 8)
		m := new(mat.Dense)
		m.SetRawMatrix(raw)
		matrices = append(matrices, m)
	}
	for _, m := range matrices {
		_, err := gonum.AddMatrix(&spare, "m", m)
		assert.ErrorIs(t, err, grad.ErrShape)
		assert.ErrorIs(t, g.Set(gonum.Matrix(w, m)), grad.ErrShape)
	}
	for _, v := range []*mat.VecDense{nil, {}} {
		_, err := gonum.AddVector(&spare, "v", v)
		assert.ErrorIs(t, err, grad.ErrShape)
		assert.ErrorIs(t, g.Set(gonum.Vector(b, v)), grad.ErrShape)
	}
	_, err = gonum.AddMatrix(nil, "m", nine())
	assert.Error(t, err)
	assert.ErrorIs(t, g.Set(gonum.Matrix(grad.Param[float64, [2]int]{}, nine())), grad.ErrParam)
}
