package layer

import (
	"slices"

	"gonum.org/v1/gonum/blas/blas32"
)

// Matrix is a row-major matrix. Here its Stride is always its Cols.
type Matrix = blas32.General

// Resize gives m a shape, reusing its memory. Its contents are then undefined.
func Resize(m *Matrix, rows, cols int) {
	*m = Matrix{Rows: rows, Cols: cols, Stride: cols, Data: slices.Grow(m.Data[:0], rows*cols)[:rows*cols]}
}

// Row returns row i of m, without copying.
func Row(m Matrix, i int) []float32 { return m.Data[i*m.Cols:][:m.Cols] }

// Axpy adds a·x to y.
func Axpy(a float32, x, y []float32) { blas32.Implementation().Saxpy(len(x), a, x, 1, y, 1) }
