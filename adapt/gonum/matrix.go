package gonum

import (
	"fmt"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/gradfold/gradfold/grad"
)

// AddMatrix adds m's own memory to ps. A view of only some of a matrix's
// columns has gaps between its rows and is grad.ErrShape, as is an empty matrix.
func AddMatrix(ps *grad.Params[float64], name string, m *mat.Dense) (grad.Param[float64, [2]int], error) {
	l := ofMatrix(m)
	return define(ps, name, l, [2]int{l.Rows, l.Cols})
}

// AddVector adds v's own memory to ps. A view of a matrix's column has gaps
// between its elements and is grad.ErrShape, as is an empty vector.
func AddVector(ps *grad.Params[float64], name string, v *mat.VecDense) (grad.Param[float64, [1]int], error) {
	l := ofVector(v)
	return define(ps, name, l, [1]int{l.Rows})
}

// Matrix is m as the gradient of p. The call that receives it checks the shape.
// It borrows m's memory, unless m is a view with gaps, which is copied.
func Matrix(p grad.Param[float64, [2]int], m *mat.Dense) grad.Grad[float64] {
	l := ofMatrix(m)
	return gradient(p, l, [2]int{l.Rows, l.Cols})
}

// Vector is to a vector what Matrix is to a matrix.
func Vector(p grad.Param[float64, [1]int], v *mat.VecDense) grad.Grad[float64] {
	l := ofVector(v)
	return gradient(p, l, [1]int{l.Rows})
}

func define[D grad.Dimension](ps *grad.Params[float64], name string, l layout, shape D) (none grad.Param[float64, D], err error) {
	switch {
	case l.Rows == 0 || l.Cols == 0:
		return none, fmt.Errorf("%w: parameter %q is nil or empty, so it has no memory to update", grad.ErrShape, name)
	case l.hasGaps():
		return none, fmt.Errorf("%w: parameter %q is a view with stride %d and width %d, expected no gaps: add the whole matrix, or a copy of the view",
			grad.ErrShape, name, l.Stride, l.Cols)
	}
	t, err := grad.Wrap(l.flat(), shape)
	if err != nil {
		return none, fmt.Errorf("parameter %q: %w", name, err)
	}
	return grad.Define(ps, name, t)
}

func gradient[D grad.Dimension](p grad.Param[float64, D], l layout, shape D) grad.Grad[float64] {
	t, err := grad.Wrap(l.flat(), shape)
	if err != nil {
		return p.Dense(nil) // The receiver reports that it has no values.
	}
	return p.Grad(t)
}

// layout is where the elements lie. A vector is a matrix of one column.
type layout blas64.General

func ofMatrix(m *mat.Dense) layout {
	if m == nil {
		return layout{}
	}
	return layout(m.RawMatrix())
}

func ofVector(v *mat.VecDense) layout {
	if v == nil {
		return layout{}
	}
	raw := v.RawVector()
	return layout{Rows: raw.N, Cols: 1, Stride: raw.Inc, Data: raw.Data}
}

func (l layout) hasGaps() bool { return l.Rows > 1 && l.Stride != l.Cols }

// flat returns the elements row by row, or nil if there are none or if
// SetRawMatrix was given sizes that its data does not have.
func (l layout) flat() []float64 {
	if l.Rows <= 0 || l.Cols <= 0 || l.Cols > len(l.Data) ||
		l.Rows > 1 && (l.Stride < l.Cols || l.Rows-1 > (len(l.Data)-l.Cols)/l.Stride) {
		return nil
	}
	if !l.hasGaps() {
		return l.Data[:l.Rows*l.Cols]
	}
	packed := make([]float64, 0, l.Rows*l.Cols)
	for row := range l.Rows {
		packed = append(packed, l.Data[row*l.Stride:][:l.Cols]...)
	}
	return packed
}
