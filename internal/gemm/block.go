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
	a     [bandRows*maxPackedDepth + paddingBytes/8]float64
	c     [bandRows * maxStagedCols]float64
}

// paddingBytes covers the cache lines that pack leaves between panels.
const paddingBytes = 2 * maxBlockCols * 8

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
	c := p.c.part(i, j, p.blockRows, p.blockCols)
	whole := c.cols / p.panelCols * p.panelCols
	body := strip[A]{first: j, cols: whole, width: p.panelCols}
	edge := strip[A]{first: j + whole, cols: c.cols - whole, width: roundUp(c.cols-whole, p.lanes)}
	end := i + c.rows
	if p.symmetric {
		end = min(end, j+c.cols)
	}
	for k := 0; k < p.a.cols && i < end; k += p.depth {
		p.prepare(&body, k, elements[A](w.b[:]))
		p.prepare(&edge, k, elements[A](w.bEdge[:]))
		for row := i; row < end; row += p.bandRows {
			a := p.band(row, k, end, w)
			p.multiplyStrip(&a, &body, row, p.add || k > 0, w)
			p.multiplyStrip(&a, &edge, row, p.add || k > 0, w)
			if progress != nil && k+p.depth >= p.a.cols {
				progress.reach((row + a.rows) * p.c.cols)
			}
		}
	}
}

// prepare points a strip at its slice of B from k on, which it packs if need be.
func (p *plan[A]) prepare(s *strip[A], k int, buffer []A) {
	if s.cols == 0 {
		return
	}
	b := p.b.part(k, s.first, p.depth, s.cols)
	if p.packB || s.cols%p.lanes != 0 {
		s.b = pack(buffer, &b, s.width)
	} else {
		s.b = panels[A]{b.first, s.width, b.rowStride}
	}
}

// band is up to bandRows rows of a slice of A, in groups of groupRows.
type band[A Float] struct {
	operand[A]
	groupStride int
}

// band returns the rows of A from row on, but not from end on, in the slice from k on.
func (p *plan[A]) band(row, k, end int, w *workspace) band[A] {
	a := p.a.part(row, k, min(p.bandRows, end-row), p.depth)
	if !p.packA {
		return band[A]{a, groupRows * a.rowStride}
	}
	transposed := a.transpose()
	packed := pack(elements[A](w.a[:]), &transposed, groupRows)
	return band[A]{operand[A]{packed.first, a.rows, a.cols, 1, packed.rowStride, 1}, packed.panelStride}
}

// multiplyStrip multiplies a band by a strip. The micro-kernel loads and stores
// whole vectors, so a C that is transposed or ends inside one is staged in a copy.
func (p *plan[A]) multiplyStrip(a *band[A], s *strip[A], row int, add bool, w *workspace) {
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
func (p *plan[A]) sweep(c *operand[A], a *band[A], s *strip[A], row int, add bool) {
	size, count := kernels.Size[A](), ceilDiv(s.cols, s.width)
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
		if t.rows = min(left, p.shape.rows); t.rows < left && left < 2*t.rows {
			t.rows = (left + 1) / 2
		}
		skip := 0 // the panels that lie wholly below the diagonal
		if p.symmetric {
			if skip = max(0, row+i-s.first) / s.width; skip >= count {
				return
			}
		}
		t.a = unsafe.Pointer(advance(a.first, i/groupRows*a.groupStride+i%groupRows*a.rowStride))
		t.b = unsafe.Pointer(advance(s.b.first, skip*s.b.panelStride))
		t.c, t.panels = unsafe.Pointer(c.at(i, skip*s.width)), count-skip
		runTiles[A](p.shape, &t)
	}
}
