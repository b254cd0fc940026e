package gemm

import (
	"runtime"

	"github.com/klauspost/cpuid/v2"

	"github.com/gradfold/gradfold/internal/kernels"
)

// The sizes into which a product is cut. They were tuned on processors with
// 32 KiB of first-level and 512 KiB to 1 MiB of second-level cache.
const (
	groupRows = 12            // in a packed panel of A; the generator has this number too
	bandRows  = 4 * groupRows // of C that are staged at a time

	maxSliceBytes = 512 << 10
	usualDepth    = 384 // of a slice; more if B is too narrow to fill it
	maxDepth      = 1024
	maxSliceCols  = 4096
	maxStagedCols = 256
	maxPanelBytes = 256 // in a row of the widest tile
	packedABytes  = 1 << 20

	// A block that is measured must still be in the last cache when its rows are complete.
	measuredBytes   = 4 << 20
	minMeasuredRows = 8 * groupRows

	minShared = 1 << 20 // multiply-adds, below which waking a helper costs more than it saves
)

// sliceBytes is the size of a slice of B, which every row of tiles reads from the
// second-level cache. A cache whose size is unknown counts as 256 KiB.
var sliceBytes = min(max(cpuid.CPU.Cache.L2, 256<<10)/4*3, maxSliceBytes)

// plan is how a product is cut up. None of its choices changes a result.
type plan[A Float] struct {
	task[A]
	add, symmetric bool
	finish         Finisher
	flipped        bool // whether the task is the caller's, transposed

	shape            *tileShape
	lanes, panelCols int // the elements in a vector, and in a row of a tile

	packA, packB         bool
	depth, sliceCols     int // a slice of B
	blockRows, blockCols int // a worker's block of C
	bandRows, workers    int
}

// arrange fills in a plan whose operands are set and not empty.
func (p *plan[A]) arrange(o Options) {
	p.add, p.symmetric, p.shape = o.Add, o.Symmetric, activeShape()
	p.lanes = p.shape.vectorBytes / kernels.Size[A]()
	p.panelCols = p.lanes * p.shape.vectors
	p.finish = o.Finish
	if c, a, b := p.c.transpose(), p.b.transpose(), p.a.transpose(); p.w == nil && p.cost(&c, &a, &b) < p.cost(&p.c, &p.a, &p.b) {
		p.c, p.a, p.b, p.flipped = c, a, b, true
	}
	p.chooseSlices()
	p.chooseBlocks(o)
}

// packsA reports whether A is copied, for a C of so many columns. In a transposed
// A each k has a cache line of its own, and a long or much used slice of those
// does not stay in the first-level cache.
func packsA[A Float](a *operand[A], cols int) bool {
	scattered := a.colStride > 256/kernels.Size[A]()
	return a.scale != 1 || scattered && (a.cols > 64 || a.cols > 8 && cols >= 512)
}

// depthInPlace returns the depth of the slices in which B is best read where it
// lies, for a C of so many rows, or 0 if B should be packed.
func depthInPlace[A Float](b *operand[A], rows int) int {
	switch size := kernels.Size[A](); {
	case b.scale != 1 || b.colStride != 1:
		return 0
	case b.rowStride <= 32<<10/size/b.rows: // it all fits in the first-level cache
		return maxDepth
	case b.rowStride <= 2<<10/size && rows <= 64: // too few rows to repay a copy
		return 128
	case rows <= groupRows: // memory is the limit, and the prefetcher follows only so many rows
		return 16
	default:
		return 0
	}
}

// cost estimates the cycles of C = A·B, well enough to compare it with Cᵀ = Bᵀ·Aᵀ.
func (p *plan[A]) cost(c, a, b *operand[A]) float64 {
	copying := func(elements float64, contiguous bool) float64 {
		if contiguous {
			return float64(0.4 * elements)
		}
		return elements
	}
	m, k, n := float64(c.rows), float64(a.cols), float64(c.cols)
	cycles := float64(m * k * float64(kernels.CeilDiv(c.cols, p.lanes)) / 2)
	if depthInPlace(b, c.rows) == 0 {
		cycles += copying(float64(k*n), b.colStride == 1)
	}
	if packsA(a, c.cols) {
		cycles += copying(float64(m*k), a.rowStride == 1)
	}
	if c.colStride != 1 {
		cycles += copying(float64(m*n*float64(2*kernels.CeilDiv(a.cols, maxDepth))), false)
	}
	if c.cols%p.lanes != 0 { // the last columns of B and C are copied row by row
		cycles += float64(16 * (m + k))
	}
	return cycles
}

// chooseSlices decides what is packed, and sizes a slice of B.
func (p *plan[A]) chooseSlices() {
	room := sliceBytes / kernels.Size[A]()
	depth := depthInPlace(&p.b, p.c.rows)
	p.packA, p.packB = packsA(&p.a, p.c.cols), depth == 0
	if p.packB {
		depth = max(usualDepth, min(room/roundUp(p.c.cols, p.panelCols), maxDepth))
	}
	p.depth = evenly(p.a.cols, depth, 1)
	cols := min(room/p.depth, maxSliceCols)
	if p.c.colStride != 1 {
		cols = min(cols, maxStagedCols)
	}
	p.sliceCols = max(1, cols/p.panelCols) * p.panelCols
}

// chooseBlocks cuts C into blocks: enough to keep the workers evenly busy, but no
// more, since each block packs its own parts of A and B.
func (p *plan[A]) chooseBlocks(o Options) {
	m, n, size := p.c.rows, p.c.cols, kernels.Size[A]()
	tallest := m
	if p.packA {
		tallest = min(packedABytes/size/p.depth, maxSliceCols) / groupRows * groupRows
	}
	if o.Measure && n > p.sliceCols {
		tallest = min(tallest, max(minMeasuredRows, measuredBytes/size/n))
	}
	p.bandRows = bandRows
	if o.Measure && n > maxStagedCols {
		p.bandRows = groupRows
	}

	down, across, blocks := kernels.CeilDiv(m, tallest), 1, p.chooseWorkers(o.Workers)
	for down*across < blocks {
		// Cutting the longer side packs the least, but measuring needs whole rows.
		if rows := m / down; rows > n/across || o.Measure && rows >= 2*minMeasuredRows {
			down *= 2
		} else {
			across *= 2
		}
	}
	p.blockRows, p.blockCols = kernels.CeilDiv(m, down), roundUp(kernels.CeilDiv(n, across), p.panelCols)
	if p.blockRows > bandRows {
		p.blockRows = roundUp(p.blockRows, groupRows)
	}
}

// chooseWorkers sets the workers, and returns the blocks that they should get.
func (p *plan[A]) chooseWorkers(limit int) (blocks int) {
	// Loading and storing an element of C takes about as long as 8 steps of k.
	work := float64(float64(p.c.rows*p.c.cols) * (float64(p.a.cols) + 8))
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

// evenly returns the size, a multiple of unit, that cuts n into as few parts as limit does.
func evenly(n, limit, unit int) int {
	return roundUp(kernels.CeilDiv(n, kernels.CeilDiv(n, limit)), unit)
}
