package layer

import (
	"slices"

	"github.com/gradfold/gradfold/matrix"
)

// Matrix is a row-major matrix that owns its memory.
type Matrix struct {
	_          [0]func()
	Rows, Cols int
	Data       []float32
}

// Resize gives m a shape, reusing its memory. Its contents are then undefined.
func Resize(m *Matrix, rows, cols int) {
	*m = Matrix{Rows: rows, Cols: cols, Data: slices.Grow(m.Data[:0], rows*cols)[:rows*cols]}
}

// Row returns row i of m, without copying.
func Row(m Matrix, i int) []float32 { return m.Data[i*m.Cols:][:m.Cols] }

// View returns m as an operand of a product.
func (m Matrix) View() matrix.View[float32] { return matrix.Of(m.Data, m.Rows, m.Cols) }

// Axpy adds a·x to y. The conversion keeps the compiler from fusing the two
// operations, which it would do on some processors only.
func Axpy(a float32, x, y []float32) {
	y = y[:len(x)]
	for i, v := range x {
		y[i] += float32(a * v)
	}
}
