package gemm

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

// panels is a matrix cut into ranges of columns of one width. Each panel has
// contiguous rows. Distances are in elements.
type panels[A Float] struct {
	first                  *A
	panelStride, rowStride int
}

// packedStride returns the distance between packed panels. The extra cache line
// keeps their rows from falling into one set of the cache.
func packedStride[A Float](rows, width int) int {
	return mem.Padded[A](rows*width) + mem.LineBytes/kernels.Size[A]()
}

// pack copies src, scaled, into panels that each lie in one piece of the buffer.
// It fills up the last one with zeros.
func pack[A Float](buffer []A, src *operand[A], width int) panels[A] {
	stride, count := packedStride[A](src.rows, width), kernels.CeilDiv(src.cols, width)
	buffer = buffer[:count*stride]
	if src.cols < count*width {
		clear(buffer[(count-1)*stride:])
	}
	done := 0
	if whole := src.cols / width; whole > 0 && src.colStride == 1 {
		packRows(&buffer[0], stride, src, whole, width)
		done = whole
	}
	for p := done; p < count; p++ {
		from := src.part(0, p*width, src.rows, width)
		to := rowMajor(buffer[p*stride:], from.rows, from.cols, width)
		copyMatrix(&to, &from)
	}
	for p := 0; p < count && src.scale != 1; p++ {
		panel := buffer[p*stride:][:src.rows*width]
		kernels.Copy(panel, panel, src.scale)
	}
	return panels[A]{&buffer[0], stride, width}
}

// piece is what Go copies with one load and one store. A panel's row is a whole number of them.
type piece = [16]byte

// packRows packs whole panels of a matrix with contiguous rows. It reads several
// rows side by side, so that their cache misses overlap.
func packRows[A Float](first *A, panelStride int, src *operand[A], count, width int) {
	const together = 16
	size := kernels.Size[A]()
	for k := 0; k < src.rows; k += together {
		rows := min(together, src.rows-k)
		for p := range count {
			to, from := advance(first, p*panelStride+k*width), src.at(k, p*width)
			copyRows(unsafe.Pointer(to), unsafe.Pointer(from), rows, width*size, src.rowStride*size)
		}
	}
}

// copyRows copies rows that lie stride bytes apart to consecutive memory.
func copyRows(to, from unsafe.Pointer, rows, bytes, stride int) {
	offset := 0
	for ; offset+64 <= bytes; offset += 64 {
		for i := range rows {
			d, s := (*[4]piece)(unsafe.Add(to, i*bytes+offset)), (*[4]piece)(unsafe.Add(from, i*stride+offset))
			d[0] = s[0]
			d[1] = s[1]
			d[2] = s[2]
			d[3] = s[3]
		}
	}
	for ; offset < bytes; offset += 16 {
		for i := range rows {
			*(*piece)(unsafe.Add(to, i*bytes+offset)) = *(*piece)(unsafe.Add(from, i*stride+offset))
		}
	}
}

// Copy copies src, unscaled, to a dst of its shape that is not transposed and does
// not overlap it. It works on the calling goroutine.
func Copy[A Float](dst, src View[A]) {
	if dst.empty() {
		return
	}
	announce(&dst, &src, &src)
	if kernels.Size[A]() == 4 {
		copy32(operandOf[float32](&dst), operandOf[float32](&src))
	} else {
		copy64(operandOf[float64](&dst), operandOf[float64](&src))
	}
}

//go:noinline
func copy32(dst, src operand[float32]) { copyMatrix(&dst, &src) }

//go:noinline
func copy64(dst, src operand[float64]) { copyMatrix(&dst, &src) }

// copyMatrix copies src, unscaled, to a matrix of its shape with contiguous rows.
func copyMatrix[A Float](dst, src *operand[A]) {
	switch {
	case src.colStride == 1:
		for i := range src.rows {
			copy(dst.row(i), src.row(i))
		}
	case kernels.Size[A]() == 4:
		gather[uint32](dst, src)
	default:
		gather[uint64](dst, src)
	}
}

// gather is copyMatrix for a transposed src, of which it reads four columns at a
// time. It moves integers, of which processors store more in a cycle than of floats.
func gather[W uint32 | uint64, A Float](dst, src *operand[A]) {
	rows, toStride, fromStride := src.rows, dst.rowStride, src.rowStride
	column := func(j int) *W { return (*W)(unsafe.Pointer(src.at(0, j))) }
	j := 0
	for ; j+4 <= src.cols; j += 4 {
		to, c0, c1, c2, c3 := (*W)(unsafe.Pointer(dst.at(0, j))), column(j), column(j+1), column(j+2), column(j+3)
		gatherFour(to, c0, c1, c2, c3, rows, toStride)
	}
	for ; j < src.cols; j++ {
		to, from := (*W)(unsafe.Pointer(dst.at(0, j))), column(j)
		for i := range rows {
			*advance(to, i*toStride) = *advance(from, i*fromStride)
		}
	}
}

func gatherFour[W uint32 | uint64](to, c0, c1, c2, c3 *W, rows, stride int) {
	size := int(unsafe.Sizeof(*to))
	stride *= size
	for from, at := 0, 0; from < rows*size; from, at = from+size, at+stride {
		d := (*[4]W)(unsafe.Add(unsafe.Pointer(to), at))
		d[0] = *(*W)(unsafe.Add(unsafe.Pointer(c0), from))
		d[1] = *(*W)(unsafe.Add(unsafe.Pointer(c1), from))
		d[2] = *(*W)(unsafe.Add(unsafe.Pointer(c2), from))
		d[3] = *(*W)(unsafe.Add(unsafe.Pointer(c3), from))
	}
}
