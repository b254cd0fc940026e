package gemm

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

// strip is a range of a block's columns in which all tiles are equally wide.
// A slice has one of whole panels, and one for the columns that are left.
type strip struct {
	first, cols int
	width       int // of a panel, in whole vectors
	b           panels
	ahead       lookahead
}

// cut sets the two strips of the columns from first on, but for their panels.
func (p *plan[A]) cut(body, edge *strip, first, cols int) {
	rest := cols & (p.panelCols - 1)
	body.first, body.cols, body.width = first, cols-rest, p.panelCols
	edge.first, edge.cols, edge.width = first+cols-rest, rest, p.padded(rest)
}

// padded rounds columns up to whole vectors.
func (p *plan[A]) padded(cols int) int { return (cols + p.lanes - 1) &^ (p.lanes - 1) }

// block computes an area of C. The micro-kernel needs contiguous rows, so a C
// that is transposed is staged in a copy.
func (p *plan[A]) block(at area, progress *measurement[A]) {
	if p.symmetric {
		at.bottom, at.left = min(at.bottom, at.right), max(at.left, at.top/p.panelCols*p.panelCols)
		if at.bottom <= at.top {
			return
		}
	}
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	c := p.c.part(at.top, at.left, at.bottom-at.top, at.right-at.left)
	if c.colStride == 1 {
		p.multiplySlices(&c, at, w, func(row, rows, col, cols int) {
			p.finished(row, rows, col, cols)
			if progress != nil && col+cols == at.right {
				progress.reach((row + rows) * p.c.cols)
			}
		})
		return
	}
	staged := p.stage(elements[A](w.c[:]), &c, p.add)
	padded := staged
	padded.cols = staged.rowStride
	p.multiplySlices(&padded, at, w, func(_, _, _, _ int) {})
	to, from := c.transpose(), staged.transpose()
	copyMatrix(&to, &from)
	p.finished(at.top, c.rows, at.left, c.cols)
}

// stage returns a matrix like c whose rows are whole vectors apart, with c's values if asked.
func (p *plan[A]) stage(buffer []A, c *operand[A], values bool) operand[A] {
	stride := p.padded(c.cols)
	staged := rowMajor(buffer[:c.rows*stride], c.rows, c.cols, stride)
	if values {
		if stride > c.cols {
			clear(buffer[:c.rows*stride]) // stale subnormals would slow the kernel
		}
		copyMatrix(&staged, c)
	}
	return staged
}

// minFinishedCols keeps narrow slices from costing a Finisher many calls on short rows.
const minFinishedCols = 128

// multiplySlices computes an area into c, and calls done with each band that is final.
func (p *plan[A]) multiplySlices(c *operand[A], at area, w *workspace, done func(row, rows, col, cols int)) {
	var left *leftSpace
	if p.packA {
		left = leftSpaces.Get().(*leftSpace)
		defer leftSpaces.Put(left)
	}
	sliceCols := evenly(at.right-at.left, p.sliceCols, p.panelCols)
	for k := 0; k < p.a.cols; k += p.depth {
		a := p.a.part(at.top, k, c.rows, p.depth)
		if p.packA {
			a = packLeft(elements[A](left[:]), &a)
		}
		unfinished := at.left
		for col := at.left; col < at.right; col += sliceCols {
			var body, edge strip
			end := min(col+sliceCols, at.right)
			p.cut(&body, &edge, col, end-col)
			rest := p.prepareB(&body, k, a.cols, elements[A](w.b[:]))
			p.prepareB(&edge, k, a.cols, rest)
			if p.w != nil && body.cols > 0 {
				p.lookAhead(&body, at, k, sliceCols)
			}
			finish := k+a.cols == p.a.cols && (end == at.right || end-unfinished >= minFinishedCols)
			for i := 0; i < c.rows; i += p.bandRows {
				band := a.part(i, 0, p.bandRows, a.cols)
				for _, s := range [...]*strip{&body, &edge} {
					if s.cols > 0 {
						part := c.part(i, s.first-at.left, band.rows, p.padded(s.cols))
						p.multiplyStrip(&part, &band, s, at.top+i, p.add || k > 0, w)
					}
				}
				if finish {
					done(at.top+i, band.rows, unfinished, end-unfinished)
				}
			}
			if finish {
				unfinished = end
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

// prepareB points a strip at its rows of B from k on. If need be it packs them
// at the start of the buffer, and it returns what is left of that.
func (p *plan[A]) prepareB(s *strip, k, depth int, buffer []A) (rest []A) {
	switch inPlace := !p.packB && p.padded(s.cols) == s.cols; {
	case s.cols == 0:
		return buffer
	case p.w == nil && inPlace:
		s.b = p.panelsInPlace(k, s)
		return buffer
	case p.w == nil:
		b := p.b.part(k, s.first, depth, s.cols)
		s.b = pack(buffer, &b, s.width)
	case inPlace && s.width == stripeRows:
		s.b = p.w.stripes(s.first, k)
		return buffer
	case p.transposedW:
		s.b = unpackTransposed(buffer, p.w, k, s.first, depth, s.cols, s.width)
	default:
		s.b = unpack(buffer, p.w, k, s.first, depth, s.cols, s.width)
	}
	return buffer[kernels.CeilDiv(s.cols, s.width)*packedStride[A](depth, s.width):]
}

// panelsInPlace returns a strip's rows from k on, of a B whose rows are contiguous.
func (p *plan[A]) panelsInPlace(k int, s *strip) panels {
	size := kernels.Size[A]()
	return panels{unsafe.Pointer(p.b.at(k, s.first)), s.width * size, p.b.rowStride * size, formatOf[A]()}
}

// multiplyStrip multiplies a band by a strip. The micro-kernel loads and stores
// whole vectors, so a c that ends inside one is staged in a copy.
func (p *plan[A]) multiplyStrip(c, a *operand[A], s *strip, row int, add bool, w *workspace) {
	if p.padded(c.cols) == c.cols {
		p.sweep(c, a, s, row, add)
		return
	}
	staged := p.stage(elements[A](w.edge[:]), c, add)
	p.sweep(&staged, a, s, row, add)
	copyMatrix(c, &staged)
}
