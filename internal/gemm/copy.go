package gemm

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

// Copy copies src, unscaled, to a dst of its shape that is not transposed and does
// not overlap it. It works on the calling goroutine.
func Copy[A Float](dst, src View[A]) {
	if dst.empty() {
		return
	}
	announce(&dst, &src, &src)
	copyUntyped(erase(&dst), erase(&src))
}

//go:noinline
func copyUntyped(dst, src untyped) {
	if dst.single {
		to, from := operandOf[float32](&dst), operandOf[float32](&src)
		copyMatrix(&to, &from)
	} else {
		to, from := operandOf[float64](&dst), operandOf[float64](&src)
		copyMatrix(&to, &from)
	}
}

// copyMatrix copies src, unscaled, to a matrix of its shape with contiguous rows.
func copyMatrix[A Float](dst, src *operand[A]) {
	const side = 512 // of one call's part, since assembly cannot be preempted
	from := source{format: formatOf[A](), rowStride: src.rowStride, colStride: src.colStride}
	for i := 0; i < src.rows; i += side {
		for j := 0; j < src.cols; j += side {
			from.first, from.rows, from.cols = unsafe.Pointer(src.at(i, j)), min(side, src.rows-i), min(side, src.cols-j)
			convert(dst.at(i, j), dst.rowStride, &from)
		}
	}
}

// source is a matrix in any format that is being copied. One of its strides,
// which are in elements, is 1.
type source struct {
	first                unsafe.Pointer
	format               Format
	rows, cols           int
	rowStride, colStride int
	ahead                int // the elements from this matrix to the next that will be copied
}

func (s *source) at(i, j int) unsafe.Pointer {
	return unsafe.Add(s.first, (i*s.rowStride+j*s.colStride)*s.format.size())
}

// blockShape returns the blocks in which assembly can copy src to As, in rows of
// a width. Its side is 0 if assembly cannot.
func blockShape[A Float](src *source, width int) (height, side int) {
	side = moveBytes / kernels.Size[A]()
	if width < side || src.colStride != 1 && src.rows < side || !inAssembly[A](src.format) {
		return 0, 0
	}
	return min(src.rows, side), side
}

// convert writes a src that is not empty as rows of As, a stride apart.
// Where the blocks do not come out even, the last ones overlap those before.
func convert[A Float](to *A, stride int, src *source) {
	height, side := blockShape[A](src, src.cols)
	if side == 0 {
		convertInGo(to, stride, src)
		return
	}
	size := kernels.Size[A]()
	var m moves
	m.setBlock(src, stride*size, height)
	for i := 0; i < src.rows; {
		i = min(i, src.rows-height)
		down := src.loop((src.rows-i)/height, height*src.rowStride, height*stride*size)
		for j := 0; j < src.cols; {
			j = min(j, src.cols-side)
			across := src.loop((src.cols-j)/side, side*src.colStride, side*size)
			// A transpose goes along its shorter side first, to finish the cache lines that it has begun.
			if src.colStride != 1 && down.count < across.count {
				m.run(unsafe.Pointer(advance(to, i*stride+j)), src.at(i, j), across, down)
			} else {
				m.run(unsafe.Pointer(advance(to, i*stride+j)), src.at(i, j), down, across)
			}
			j += across.count * side
		}
		i += down.count * height
	}
}

// convertInGo is convert, one line at a time.
func convertInGo[A Float](to *A, stride int, src *source) {
	if src.cols < min(src.rows, 16) {
		for j := range src.cols {
			convertRun(advance(to, j), stride, src.at(0, j), src.rowStride, src.format, src.rows)
		}
		return
	}
	for i := range src.rows {
		convertRun(advance(to, i*stride), 1, src.at(i, 0), src.colStride, src.format, src.cols)
	}
}

// loop is a number of blocks, and the bytes from each to the next.
type loop struct{ count, from, to int }

// loop takes its step through the source in elements.
func (s *source) loop(count, fromElements, toBytes int) loop {
	return loop{count, fromElements * s.format.size(), toBytes}
}

// setBlock describes a block of src.
func (m *moves) setBlock(src *source, toRow, height int) {
	size := src.format.size()
	m.toRow, m.fromRow, m.rows, m.ahead, m.format = toRow, src.rowStride*size, height, src.ahead*size, int(src.format)
	if src.colStride != 1 {
		m.fromRow, m.transposed = src.colStride*size, 1
	}
}

func (m *moves) run(to, from unsafe.Pointer, outer, inner loop) {
	m.to, m.from = to, from
	m.outer, m.fromOuter, m.toOuter = outer.count, outer.from, outer.to
	m.inner, m.fromInner, m.toInner = inner.count, inner.from, inner.to
	runMoves(m)
}
