package nn

import (
	"fmt"
	"io"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/gemm"
)

// Format is how a file stores a number.
type Format gemm.Format

// The formats of a [Frozen] matrix.
const (
	Float32  = Format(gemm.FormatFloat32)
	Float64  = Format(gemm.FormatFloat64)
	Float16  = Format(gemm.FormatFloat16)
	BFloat16 = Format(gemm.FormatBFloat16)
)

// Frozen is a matrix that never changes, such as a pretrained weight under an
// adapter. It stays in the bits of its file, and is laid out once for products.
// Any number of tapes may use it at once, of either element type.
type Frozen gemm.Packed

// ReadFrozen reads a matrix that is stored row after row, in little-endian numbers.
func ReadFrozen(r io.Reader, f Format, rows, cols int) (*Frozen, error) {
	if r == nil {
		return nil, fmt.Errorf("%w: the reader is nil", grad.ErrConfig)
	}
	m, err := gemm.ReadPacked(r, gemm.Format(f), rows, cols)
	return (*Frozen)(m), err
}

// Shape returns the rows and the columns.
func (m *Frozen) Shape() (rows, cols int) {
	if m == nil {
		return 0, 0
	}
	return (*gemm.Packed)(m).Shape()
}

// FrozenRow copies one row of m to dst, which must have its length.
func FrozenRow[A Float](dst []A, m *Frozen, row int) error {
	if rows, cols := m.Shape(); row < 0 || row >= rows || len(dst) != cols {
		return fmt.Errorf("%w: a matrix of %d × %d has no row %d of %d elements", grad.ErrShape, rows, cols, row, len(dst))
	}
	gemm.PackedRow(dst, (*gemm.Packed)(m), row)
	return nil
}

// Frozen returns m as a value. The products, [LinearCrossEntropy], [Gather] and
// [Lookup] read it where it is, as their weight or table. Any other use of it
// makes a copy. All give the bits that they give for a parameter with its values.
func (t *Tape[A]) Frozen(m *Frozen) Value[A] {
	if m == nil {
		t.fail(grad.ErrConfig, "the Frozen is nil")
	}
	if t.Err() != nil {
		return t.nothing()
	}
	n := t.newNode(nil)
	n.frozen = (*gemm.Packed)(m)
	n.rows, n.cols = m.Shape()
	return n.value()
}

// unpacked returns a node that has n's values as its data.
func (t *Tape[A]) unpacked(n *node[A]) *node[A] {
	if n.frozen == nil {
		return n
	}
	plain := t.result(nil, n.rows, n.cols)
	t.expose(plain) // It may lie after an operation that reads it.
	for i := range n.rows {
		n.copyRow(plain.row(i), i)
	}
	return plain
}

// copyRow copies a row of a node that may be frozen.
func (n *node[A]) copyRow(dst []A, i int) {
	if n.frozen != nil {
		gemm.PackedRow(dst, n.frozen, i)
	} else {
		copy(dst, n.row(i))
	}
}

// multiplyBy computes a·w, or a·wᵀ, for a w that may be frozen.
func multiplyBy[A Float](t *Tape[A], dst, a gemm.View[A], w *node[A], transposed bool, o gemm.Options) {
	o.Workers = t.workers
	if w.frozen != nil {
		gemm.MultiplyPacked(dst, a, w.frozen, transposed, o)
		return
	}
	b := factor[A]{w.buffer, transposed}
	gemm.Multiply(dst, a, b.view(), o)
}
