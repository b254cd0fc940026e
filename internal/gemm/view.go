package gemm

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
)

// Float is an element type.
type Float = kernels.Float

// View is a slice seen as a row-major matrix, or as the transpose of one. It
// holds what the caller said, which only Check looks at. The zero View is 0 × 0.
type View[A Float] struct {
	_                  [0]func()
	data               []A
	rows, cols, stride int // as stored, whether transposed or not
	scale              A
	transposed         bool
	whole              bool // whether data must hold the matrix and nothing else
}

// Of views all of data as a matrix.
func Of[A Float](data []A, rows, cols int) View[A] {
	return View[A]{data: data, rows: rows, cols: cols, stride: cols, scale: 1, whole: true}
}

// Strided views a matrix whose row i starts at data[i*stride].
func Strided[A Float](data []A, rows, cols, stride int) View[A] {
	return View[A]{data: data, rows: rows, cols: cols, stride: stride, scale: 1}
}

// T returns the transpose.
func (v View[A]) T() View[A] {
	v.transposed = !v.transposed
	return v
}

// Scaled returns a view in which each stored element x reads as A(factor*x).
// It is for a factor of a product, and not for the result.
func (v View[A]) Scaled(factor A) View[A] {
	v.scale = factor
	return v
}

// Shape returns the rows and the columns.
func (v View[A]) Shape() (rows, cols int) {
	if v.transposed {
		return v.cols, v.rows
	}
	return v.rows, v.cols
}

// Rows returns the rows of a checked view from first to end.
func (v View[A]) Rows(first, end int) View[A] {
	offset := first * v.stride
	if v.transposed {
		offset, v.cols = first, end-first
	} else {
		v.rows = end - first
	}
	v.whole = false
	if !v.empty() {
		v.data = v.data[offset:]
	}
	return v
}

func (v *View[A]) empty() bool { return v.rows == 0 || v.cols == 0 }

// extent returns the distance from the first element to just past the last.
func (v *View[A]) extent() int {
	if v.empty() {
		return 0
	}
	return (v.rows-1)*v.stride + v.cols
}

// Check returns an ErrShape, which calls the view by name, unless it fits its slice.
func (v View[A]) Check(name string) error {
	var fault string
	switch {
	case v.rows < 0 || v.cols < 0:
		fault = "has a negative size"
	case v.stride < v.cols:
		fault = fmt.Sprintf("has the stride %d, which is less than a row", v.stride)
	case !v.empty() && v.rows-1 > (math.MaxInt-v.cols)/v.stride:
		fault = fmt.Sprintf("has a size that overflows, at the stride %d", v.stride)
	case v.whole && len(v.data) != v.extent():
		fault = fmt.Sprintf("needs %d elements, got %d", v.extent(), len(v.data))
	case len(v.data) < v.extent():
		fault = fmt.Sprintf("needs %d elements at the stride %d, got %d", v.extent(), v.stride, len(v.data))
	default:
		return nil
	}
	return fmt.Errorf("%w: %s, stored as %d × %d, %s", check.ErrShape, name, v.rows, v.cols, fault)
}

// CheckFactors checks both factors of a·b, and returns the shape of the product.
func CheckFactors[A Float](a, b View[A]) (rows, cols int, err error) {
	if err := a.Check("a"); err != nil {
		return 0, 0, err
	}
	if err := b.Check("b"); err != nil {
		return 0, 0, err
	}
	rows, aCols := a.Shape()
	bRows, cols := b.Shape()
	if aCols != bRows {
		return 0, 0, fmt.Errorf("%w: a is %d × %d and b is %d × %d, but a needs a column for each row of b",
			check.ErrShape, rows, aCols, bRows, cols)
	}
	return rows, cols, nil
}

// Check returns an ErrShape unless [Multiply] can compute a·b into dst.
func Check[A Float](dst, a, b View[A]) error {
	rows, cols, err := CheckFactors(a, b)
	if err != nil {
		return err
	}
	if err := dst.Check("dst"); err != nil {
		return err
	}
	switch dstRows, dstCols := dst.Shape(); {
	case dstRows != rows || dstCols != cols:
		return fmt.Errorf("%w: dst is %d × %d, but the product is %d × %d", check.ErrShape, dstRows, dstCols, rows, cols)
	case dst.Overlaps(a):
		return fmt.Errorf("%w: dst overlaps a", check.ErrShape)
	case dst.Overlaps(b):
		return fmt.Errorf("%w: dst overlaps b", check.ErrShape)
	}
	return nil
}

// Data returns a checked view's slice, from its first element to its last.
func (v View[A]) Data() []A { return v.data[:v.extent()] }

// Overlaps reports whether two checked views share an element. Views that only
// interleave do not.
func (v View[A]) Overlaps(w View[A]) bool {
	if v.empty() || w.empty() {
		return false
	}
	if v.rows > w.rows {
		v, w = w, v
	}
	size := uintptr(kernels.Size[A]())
	vStart, wStart := uintptr(unsafe.Pointer(&v.data[0])), uintptr(unsafe.Pointer(&w.data[0]))
	wEnd := wStart + uintptr(w.extent())*size
	if vStart >= wEnd || wStart >= vStart+uintptr(v.extent())*size {
		return false
	}
	if w.rows == 1 {
		return true
	}
	wRow, wStride := uintptr(w.cols)*size, uintptr(w.stride)*size
	for i := range v.rows {
		start := vStart + uintptr(i*v.stride)*size
		last := start + uintptr(v.cols)*size - 1
		if last < wStart || start >= wEnd {
			continue
		}
		// Only the last row of w that starts by the end of this one can reach into it.
		row := min((last-wStart)/wStride, uintptr(w.rows-1))
		if wStart+row*wStride+wRow > start {
			return true
		}
	}
	return false
}
