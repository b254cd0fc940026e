package gemm

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

// operand is a matrix that is known to fit its memory, with a stride for each
// axis. One of the strides is 1.
type operand[A Float] struct {
	first                *A
	rows, cols           int
	rowStride, colStride int
	scale                A
}

// untyped is a checked view without its element type. The exported functions pass
// these to functions that are not generic, so that importers do not compile the
// rest of the package again. Those must not be inlined either.
type untyped struct {
	first                unsafe.Pointer
	rows, cols           int
	rowStride, colStride int
	scale                float64
	single               bool // whether the elements are float32s
}

func erase[A Float](v *View[A]) untyped {
	u := untyped{unsafe.Pointer(unsafe.SliceData(v.data)), v.rows, v.cols, v.stride, 1, float64(v.scale), kernels.Size[A]() == 4}
	if v.rows == 1 {
		u.rowStride = 1 // it is never used, and so the transpose has contiguous rows too
	}
	if v.transposed {
		u.rows, u.cols, u.rowStride, u.colStride = u.cols, u.rows, u.colStride, u.rowStride
	}
	return u
}

func operandOf[A Float](u *untyped) operand[A] {
	return operand[A]{(*A)(u.first), u.rows, u.cols, u.rowStride, u.colStride, A(u.scale)}
}

// rowMajor returns the matrix at the start of a buffer.
func rowMajor[A Float](buffer []A, rows, cols, stride int) operand[A] {
	_ = buffer[(rows-1)*stride+cols-1]
	return operand[A]{&buffer[0], rows, cols, stride, 1, 1}
}

func (o operand[A]) transpose() operand[A] {
	return operand[A]{o.first, o.cols, o.rows, o.colStride, o.rowStride, o.scale}
}

// advance returns the address n elements after p.
func advance[A any](p *A, n int) *A {
	return (*A)(unsafe.Add(unsafe.Pointer(p), n*int(unsafe.Sizeof(*p))))
}

func (o *operand[A]) at(i, j int) *A { return advance(o.first, i*o.rowStride+j*o.colStride) }

// part returns the matrix of up to rows × cols elements that starts at (i, j).
func (o *operand[A]) part(i, j, rows, cols int) operand[A] {
	return operand[A]{o.at(i, j), min(rows, o.rows-i), min(cols, o.cols-j), o.rowStride, o.colStride, o.scale}
}

// row returns a row of a matrix whose colStride is 1.
func (o *operand[A]) row(i int) []A { return unsafe.Slice(o.at(i, 0), o.cols) }

// zero sets all elements to 0.
func (o operand[A]) zero() {
	if o.colStride != 1 {
		o = o.transpose()
	}
	for i := range o.rows {
		kernels.Fill(o.row(i), 0)
	}
}

func roundUp(n, d int) int { return kernels.CeilDiv(n, d) * d }
