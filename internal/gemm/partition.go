package gemm

import (
	"runtime"

	"github.com/gradfold/gradfold/internal/kernels"
)

// The sizes of a block of C. Those in rows are whole tiles on every instruction set.
const (
	usualBandRows = 48
	packedABytes  = 1 << 20

	// A block of a transposed C is staged in a copy.
	stagedBytes   = 128 << 10
	minStagedRows = 96

	// A block that is measured must still be in the last cache when its rows are
	// complete, and a band in the second-level cache.
	measuredBytes    = 4 << 20
	minMeasuredRows  = 96
	wideMeasuredCols = 256
	wideBandRows     = 12
)

// chooseBlocks cuts C into blocks: enough to keep the workers evenly busy, but no
// more, since each block packs its own parts of A and B.
func (p *plan[A]) chooseBlocks(o *Options) {
	m, n, size := p.c.rows, p.c.cols, kernels.Size[A]()
	tiles, panels := kernels.CeilDiv(m, p.shape.rows), kernels.CeilDiv(n, p.panelCols)
	tallest := tiles * p.shape.rows
	if p.packA {
		tallest = min(tallest, packedABytes/size/leftStride[A](p.depth))
	}
	if o.Measure && n > p.sliceCols {
		tallest = min(tallest, max(minMeasuredRows, measuredBytes/size/n))
	}
	p.across = 1
	if p.c.colStride != 1 {
		room := stagedBytes / size / p.panelCols // in rows of one panel
		p.across = kernels.CeilDiv(panels, room/min(tallest, minStagedRows))
		tallest = min(tallest, room/kernels.CeilDiv(panels, p.across))
	}
	p.down = kernels.CeilDiv(tiles, tallest/p.shape.rows)
	p.bandRows = usualBandRows
	if o.Measure && n > wideMeasuredCols {
		p.bandRows = wideBandRows
	}
	p.cutFurther(min(p.chooseWorkers(o.Workers), tiles*panels), tiles, panels, o.Measure)
}

// cutFurther cuts a C of so many rows of tiles and panels into at least that many blocks.
func (p *plan[A]) cutFurther(blocks, tiles, panels int, measure bool) {
	// Cutting the longer side reads the least again. A cut between rows costs most
	// if a deep B is packed, and A is not.
	colWeight := 1
	if p.packB && !p.packA && p.a.cols > 64 {
		colWeight = 4
	}
	for p.down*p.across < blocks {
		rows, cols := p.c.rows/p.down, p.c.cols/p.across
		wholeRows := measure && rows >= 2*minMeasuredRows // which measuring needs
		if p.down < tiles && (rows/colWeight > cols || wholeRows) || p.across == panels {
			p.down = min(2*p.down, tiles)
		} else {
			p.across = min(2*p.across, panels)
		}
	}
}

// chooseWorkers sets the workers, and returns the blocks that they should get.
func (p *plan[A]) chooseWorkers(limit int) (blocks int) {
	work := p.work()
	p.workers = 1
	if limit == 1 || work < minShared {
		return 1
	}
	p.workers = int(min(float64(runtime.GOMAXPROCS(0)), 2*work/minShared))
	if limit > 0 {
		p.workers = min(p.workers, limit)
	}
	switch each := work / float64(p.workers); {
	case p.workers == 1:
		return 1
	case each < 16*minShared:
		return 2 * p.workers
	default:
		return 4 * p.workers
	}
}

// area is the rows from top to bottom of C, in the columns from left to right.
type area struct{ top, bottom, left, right int }

// area returns a block. They are numbered row by row, and differ by at most a tile each way.
func (p *plan[A]) area(number int) (a area) {
	if p.down*p.across == 1 {
		return area{0, p.c.rows, 0, p.c.cols}
	}
	a.top, a.bottom = share(p.c.rows, p.shape.rows, number/p.across, p.down)
	a.left, a.right = share(p.c.cols, p.panelCols, number%p.across, p.across)
	return a
}

// share returns the bounds of one of the parts into which n is cut at multiples of unit.
func share(n, unit, part, parts int) (first, end int) {
	units := int64(kernels.CeilDiv(n, unit))
	return int(units*int64(part)/int64(parts)) * unit, min(n, int(units*int64(part+1)/int64(parts))*unit)
}
