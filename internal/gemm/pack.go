package gemm

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

// panels is a matrix cut into ranges of columns of one width. Each panel has
// contiguous rows. Distances are in bytes.
type panels struct {
	first                  unsafe.Pointer
	panelStride, rowStride int
	format                 Format
}

// packedStride returns the elements between packed panels. The extra cache line
// keeps their rows from falling into one set of the cache.
func packedStride[A Float](rows, width int) int {
	return mem.Padded[A](rows*width) + mem.LineBytes/kernels.Size[A]()
}

// packing is panels that are being written, each in one piece of a buffer.
type packing[A Float] struct {
	buffer        []A
	stride, width int
}

// start makes room for a matrix, and fills up its last panel with zeros.
func (p *packing[A]) start(buffer []A, rows, cols, width int) {
	stride, count := packedStride[A](rows, width), kernels.CeilDiv(cols, width)
	p.buffer, p.stride, p.width = buffer[:count*stride], stride, width
	if cols < count*width {
		clear(p.buffer[(count-1)*stride:])
	}
}

func (p *packing[A]) panels() panels {
	size := kernels.Size[A]()
	return panels{unsafe.Pointer(&p.buffer[0]), p.stride * size, p.width * size, formatOf[A]()}
}

// setPanels writes rows, from one on, to the panels from a first one on. It finishes one panel before the next.
func (p *packing[A]) setPanels(row, first int, src *source) {
	part := source{format: src.format, rows: src.rows, rowStride: src.rowStride, colStride: src.colStride, ahead: src.ahead}
	for panel := first; panel*p.width < src.cols; panel++ {
		part.first, part.cols = src.at(0, panel*p.width), min(p.width, src.cols-panel*p.width)
		convert(&p.buffer[panel*p.stride+row*p.width], p.width, &part)
	}
}

// setRows writes whole rows, from one on. It takes a few of them through all
// panels at a time, so that their cache misses overlap.
func (p *packing[A]) setRows(row int, src *source) {
	height, side := blockShape[A](src, p.width)
	if side == 0 || src.cols < p.width {
		p.setPanels(row, 0, src)
		return
	}
	size, whole := kernels.Size[A](), src.cols/p.width
	eachPanel, inPanel := src.loop(whole, p.width*src.colStride, p.stride*size), src.loop(p.width/side, side*src.colStride, side*size)
	var m moves
	m.setBlock(src, p.width*size, height)
	for i := 0; i < src.rows; i += height {
		i = min(i, src.rows-height)
		m.run(unsafe.Pointer(&p.buffer[(row+i)*p.width]), src.at(i, 0), eachPanel, inPanel)
	}
	p.setPanels(row, whole, src)
}

// rowsAhead is how many rows before their use the contiguous rows of a factor are prefetched.
const rowsAhead = 16

// pack copies a factor, scaled, into panels.
func pack[A Float](buffer []A, factor *operand[A], width int) panels {
	var p packing[A]
	p.start(buffer, factor.rows, factor.cols, width)
	src := source{unsafe.Pointer(factor.first), formatOf[A](), factor.rows, factor.cols, factor.rowStride, factor.colStride, 0}
	if src.colStride == 1 {
		src.ahead = rowsAhead * src.rowStride
		p.setRows(0, &src)
	} else {
		src.ahead = width * src.colStride
		p.setPanels(0, 0, &src)
	}
	for first := 0; first < len(p.buffer) && factor.scale != 1; first += p.stride {
		panel := p.buffer[first:][:src.rows*width]
		kernels.Copy(panel, panel, factor.scale)
	}
	return p.panels()
}

// leftStride returns the elements between the rows of a packed A. It is an odd number
// of cache lines, so that the rows fall into different sets of the cache.
func leftStride[A Float](depth int) int {
	return mem.Padded[A](depth) | mem.LineBytes/kernels.Size[A]()
}

// packLeft copies a left factor, scaled, to contiguous rows.
func packLeft[A Float](buffer []A, a *operand[A]) operand[A] {
	stride := leftStride[A](a.cols)
	if a.scale != 1 {
		stride = a.cols // so that one pass can scale it
	}
	packed := rowMajor(buffer, a.rows, a.cols, stride)
	// A transposed one is read a few of its stored rows at a time.
	width := a.cols
	if a.colStride != 1 {
		width = 8
	}
	src := source{format: formatOf[A](), rows: a.rows, rowStride: a.rowStride, colStride: a.colStride, ahead: width * a.colStride}
	for col := 0; col < a.cols; col += width {
		src.first, src.cols = unsafe.Pointer(a.at(0, col)), min(width, a.cols-col)
		convert(packed.at(0, col), packed.rowStride, &src)
	}
	if a.scale != 1 {
		all := buffer[:a.rows*stride]
		kernels.Copy(all, all, a.scale)
	}
	return packed
}

// stripeAhead is how many elements before their use those of a stripe are prefetched.
const stripeAhead = 512

// unpack copies rows × cols elements of w, from (i, j) on, into panels.
func unpack[A Float](buffer []A, w *Packed, i, j, rows, cols, width int) panels {
	var p packing[A]
	p.start(buffer, rows, cols, width)
	for row := 0; row < rows; {
		n := min(rows-row, stripeRows-(i+row)%stripeRows)
		p.setRows(row, &source{w.at(i+row, j), w.format, n, cols, 1, stripeRows, stripeRows * w.cols})
		row += n
	}
	return p.panels()
}

// unpackTransposed is unpack for wᵀ.
func unpackTransposed[A Float](buffer []A, w *Packed, i, j, rows, cols, width int) panels {
	var p packing[A]
	p.start(buffer, rows, cols, width)
	for col := 0; col < cols; {
		n := min(cols-col, stripeRows-(j+col)%stripeRows, width-col%width)
		convert(&p.buffer[col/width*p.stride+col%width], width, &source{w.at(j+col, i), w.format, rows, n, stripeRows, 1, stripeAhead})
		col += n
	}
	return p.panels()
}
