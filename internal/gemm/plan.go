package gemm

import (
	"runtime"

	"github.com/gradfold/gradfold/internal/kernels"
)

// The limits that size a workspace.
const (
	groupRows      = 12 // of a packed panel of A; a whole number of tiles on every instruction set
	bandRows       = 4 * groupRows
	maxPanelBytes  = 256
	maxSliceBytes  = 512 << 10
	maxDepth       = 1024
	maxPackedDepth = 512
	maxBlockCols   = 4096
	maxStagedCols  = 256
)

var (
	sliceBytes   = 256 << 10
	usualDepth   = 256
	inPlaceDepth = 32
	inPlaceRows  = 12
	inPlaceBytes = 32 << 10
	packADepth   = 64
	minShared    = 1 << 20
	swapBias     = 1.0
	blocksEach   = 2
)

// plan is how a product is cut up. None of its choices changes a result.
type plan[A Float] struct {
	c, a, b        operand[A]
	add, symmetric bool

	shape            *tileShape
	lanes, panelCols int // the elements in a vector, and in a row of a tile

	packA, packB         bool
	depth                int // of a slice of k
	bandRows             int
	blockRows, blockCols int
	workers              int
}

// arrange fills in a plan whose operands are set and not empty.
func (p *plan[A]) arrange(o Options) {
	p.add, p.symmetric, p.shape = o.Add, o.Symmetric, activeShape()
	p.lanes = p.shape.vectorBytes / kernels.Size[A]()
	p.panelCols = p.lanes * p.shape.vectors
	if c, a, b := p.c.transpose(), p.b.transpose(), p.a.transpose(); p.cost(&c, &a, &b)*swapBias < p.cost(&p.c, &p.a, &p.b) {
		p.c, p.a, p.b = c, a, b
	}
	p.packA, p.packB = packsA(&p.a), packsB(&p.b, p.c.rows)
	p.chooseSlices()
	p.chooseBlocks(o)
}

// packsA reports whether A is copied. A long slice of a transposed A would touch
// too many cache lines and pages.
func packsA[A Float](a *operand[A]) bool {
	return a.scale != 1 || a.colStride > groupRows && a.cols > packADepth
}

// packsB reports whether B is copied. That does not pay for a few rows of C, or
// for a B that fits in the first-level cache as it is.
func packsB[A Float](b *operand[A], rows int) bool {
	return b.scale != 1 || b.colStride != 1 || rows > inPlaceRows && b.rows*b.rowStride > inPlaceBytes/kernels.Size[A]()
}

// cost estimates the cycles of C = A·B, well enough to compare it with Cᵀ = Bᵀ·Aᵀ.
func (p *plan[A]) cost(c, a, b *operand[A]) float64 {
	const copying, transposing = 0.3, 1.0 // cycles for an element
	m, k, n := float64(c.rows), float64(a.cols), float64(c.cols)
	perElement := func(contiguous bool) float64 {
		if contiguous {
			return copying
		}
		return transposing
	}
	cycles := m * k * float64(ceilDiv(c.cols, p.lanes)) / 2
	if packsB(b, c.rows) {
		cycles += float64(k * n * perElement(b.colStride == 1))
	}
	if packsA(a) {
		cycles += float64(m * k * float64(ceilDiv(c.cols, maxStagedCols)) * perElement(a.rowStride == 1))
	}
	if c.colStride != 1 {
		cycles += float64(m * n * float64(ceilDiv(a.cols, maxPackedDepth)) * 2 * transposing)
	}
	return cycles
}

// chooseSlices sizes a slice of B, which is depth × blockCols, for the second-level cache.
func (p *plan[A]) chooseSlices() {
	k, n, room := p.a.cols, p.c.cols, sliceBytes/kernels.Size[A]()
	depth := max(usualDepth, min(room/roundUp(n, p.panelCols), maxDepth))
	if p.packA {
		depth = min(depth, maxPackedDepth)
	}
	if !p.packB && p.b.rows*p.b.rowStride > inPlaceBytes/kernels.Size[A]() && n > 2*p.panelCols {
		depth = inPlaceDepth
	}
	p.depth = evenly(k, depth, 1)
	cols := min(room/p.depth, maxBlockCols)
	if p.c.colStride != 1 {
		cols = min(cols, maxStagedCols)
	}
	p.blockCols = evenly(n, max(1, cols/p.panelCols)*p.panelCols, p.panelCols)
}

// chooseBlocks cuts C further, until each worker has several blocks.
func (p *plan[A]) chooseBlocks(o Options) {
	m, n := p.c.rows, p.c.cols
	p.blockRows, p.bandRows, p.workers = m, bandRows, 1
	if o.Measure && !p.packA && n > maxStagedCols {
		p.bandRows = groupRows
	}
	if o.Workers == 1 || float64(m*n)*float64(p.a.cols+8) < float64(minShared) {
		return
	}
	if p.workers = runtime.GOMAXPROCS(0); o.Workers > 0 {
		p.workers = min(p.workers, o.Workers)
	}
	want := blocksEach * p.workers
	if p.workers == 1 {
		return
	}
	if across := ceilDiv(n, p.blockCols); n > m && !o.Measure || across >= want {
		p.blockCols = roundUp(ceilDiv(n, roundUp(max(across, want), p.workers)), p.panelCols)
	}
	p.blockRows = roundUp(ceilDiv(m, ceilDiv(want, ceilDiv(n, p.blockCols))), groupRows)
}

// evenly returns the size, a multiple of unit, that cuts n into as few parts as limit does.
func evenly(n, limit, unit int) int { return roundUp(ceilDiv(n, ceilDiv(n, limit)), unit) }
