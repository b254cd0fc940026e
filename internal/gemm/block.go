package gemm

import (
	"sync"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

// workspace is the memory in which one goroutine packs and stages. It is one
// large allocation, so it starts on a page.
type workspace struct {
	b     [(maxSliceBytes + paddingBytes) / 8]float64
	bEdge [(maxDepth*maxPanelBytes + paddingBytes) / 8]float64
	a     [(packedABytes + paddingBytes) / 8]float64
	c     [bandRows * maxStagedCols]float64
}

// paddingBytes covers the cache lines that pack leaves between panels.
const paddingBytes = 2 * maxSliceCols * 8

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// elements views part of a workspace as As.
func elements[A Float](memory []float64) []A {
	return unsafe.Slice((*A)(unsafe.Pointer(&memory[0])), len(memory)*8/kernels.Size[A]())
}

// strip is a range of a block's columns in which all tiles are equally wide.
// A block has one of whole panels, and one for the columns that are left.
type strip[A Float] struct {
	first, cols int
	width       int // of a panel, in whole vectors
	b           panels[A]
}

// block computes the part of C that starts at row i and column j.
func (p *plan[A]) block(i, j int, progress *measurement[A]) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	bottom, right := min(i+p.blockRows, p.c.rows), min(j+p.blockCols, p.c.cols)
	if p.symmetric {
		bottom = min(bottom, right)
		if bottom <= i {
			return
		}
		j = max(j, i/p.panelCols*p.panelCols)
	}
	sliceCols := evenly(right-j, p.sliceCols, p.panelCols)
	for k := 0; k < p.a.cols; k += p.depth {
		a := p.prepareA(p.a.part(i, k, bottom-i, p.depth), w)
		for col := j; col < right; col += sliceCols {
			cols := min(sliceCols, right-col)
			whole := cols / p.panelCols * p.panelCols
			body := strip[A]{first: col, cols: whole, width: p.panelCols}
			edge := strip[A]{first: col + whole, cols: cols - whole, width: roundUp(cols-whole, p.lanes)}
			p.prepareB(&body, k, elements[A](w.b[:]))
			p.prepareB(&edge, k, elements[A](w.bEdge[:]))
			for row := i; row < bottom; row += p.bandRows {
				band := a.band(row-i, p.bandRows)
				p.multiplyStrip(&band, &body, row, p.add || k > 0, w)
				p.multiplyStrip(&band, &edge, row, p.add || k > 0, w)
				if k+p.depth < p.a.cols {
					continue
				}
				p.finished(row, band.rows, col, cols)
				if progress != nil && col+cols == right {
					progress.reach((row + band.rows) * p.c.cols)
				}
			}
		}
	}
}

// finished tells the caller's Finisher of a part of C.
func (p *plan[A]) finished(row, rows, col, cols int) {
	switch {
	case p.finish == nil:
	case p.flipped:
		p.finish.Finish(col, cols, row, rows)
	default:
		p.finish.Finish(row, rows, col, cols)
	}
}

// prepareB points a strip at its slice of B from k on, which it packs if need be.
func (p *plan[A]) prepareB(s *strip[A], k int, buffer []A) {
	if s.cols == 0 {
		return
	}
	if p.w != nil {
		s.b = unpack(buffer, p.w, p.transposedW, k, s.first, min(p.depth, p.a.cols-k), s.cols, s.width)
		return
	}
	b := p.b.part(k, s.first, p.depth, s.cols)
	if p.packB || s.cols%p.lanes != 0 {
		s.b = pack(buffer, &b, s.width)
	} else {
		s.b = panels[A]{b.first, s.width, b.rowStride}
	}
}

// groups is rows of a slice of A. Its strides hold within each group of groupRows.
type groups[A Float] struct {
	operand[A]
	groupStride int
}

// prepareA returns a block's slice of A, which it packs if need be.
func (p *plan[A]) prepareA(a operand[A], w *workspace) groups[A] {
	if !p.packA {
		return groups[A]{a, groupRows * a.rowStride}
	}
	transposed := a.transpose()
	packed := pack(elements[A](w.a[:]), &transposed, groupRows)
	return groups[A]{operand[A]{packed.first, a.rows, a.cols, 1, packed.rowStride, 1}, packed.panelStride}
}

// row returns where a row starts.
func (g *groups[A]) row(i int) *A {
	return advance(g.first, i/groupRows*g.groupStride+i%groupRows*g.rowStride)
}

// band returns up to n rows, from the first of a group on.
func (g groups[A]) band(first, n int) groups[A] {
	g.first, g.rows = g.row(first), min(n, g.rows-first)
	return g
}

// multiplyStrip multiplies a band by a strip. The micro-kernel loads and stores
// whole vectors, so a C that is transposed or ends inside one is staged in a copy.
func (p *plan[A]) multiplyStrip(a *groups[A], s *strip[A], row int, add bool, w *workspace) {
	if s.cols == 0 {
		return
	}
	c := p.c.part(row, s.first, a.rows, s.cols)
	if c.colStride == 1 && s.cols%p.lanes == 0 {
		p.sweep(&c, a, s, row, add)
		return
	}
	buffer, stride := elements[A](w.c[:]), roundUp(c.cols, p.lanes)
	staged := rowMajor(buffer, c.rows, c.cols, stride)
	if add {
		if stride > c.cols {
			clear(buffer[:c.rows*stride]) // stale subnormals would slow the kernel
		}
		copyMatrix(&staged, &c)
	}
	p.sweep(&staged, a, s, row, add)
	if c.colStride != 1 {
		c, staged = c.transpose(), staged.transpose()
	}
	copyMatrix(&c, &staged)
}

// sweep runs the micro-kernel on each row of tiles of c, which starts at a row of C.
func (p *plan[A]) sweep(c *operand[A], a *groups[A], s *strip[A], row int, add bool) {
	size, count := kernels.Size[A](), kernels.CeilDiv(s.cols, s.width)
	t := tiles{
		aRow: a.rowStride * size, aStep: a.colStride * size,
		bPanel: s.b.panelStride * size, bStep: s.b.rowStride * size,
		cRow: c.rowStride * size, vectors: s.width / p.lanes, depth: a.cols,
	}
	if add {
		t.add = 1
	}
	for i := 0; i < c.rows; i += t.rows {
		// A group's last two tiles share their rows evenly: a flat tile has too
		// few chains to keep the processor busy.
		left := min(c.rows-i, groupRows-i%groupRows)
		t.rows = min(left, p.shape.rows)
		if t.rows < left && left < 2*t.rows {
			t.rows = (left + 1) / 2
		}
		skip := 0 // the panels that lie wholly below the diagonal
		if p.symmetric {
			skip = max(0, row+i-s.first) / s.width
			if skip >= count {
				return
			}
		}
		t.a = unsafe.Pointer(a.row(i))
		t.b = unsafe.Pointer(advance(s.b.first, skip*s.b.panelStride))
		t.c, t.panels = unsafe.Pointer(c.at(i, skip*s.width)), count-skip
		if a.colStride == 1 {
			t.aAhead, t.aAheadEnd = t.rows*t.aRow, t.rows*t.aRow+a.cols*size
		}
		runTiles[A](p.shape, &t)
	}
}
