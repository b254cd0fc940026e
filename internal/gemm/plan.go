package gemm

import "github.com/gradfold/gradfold/internal/kernels"

// Limits on a product's work, in multiply-adds.
const (
	maxTiny   = 8 << 10 // below which choosing sizes would take a good part of the time
	maxDirect = 4 << 20 // above which a plan costs nothing to speak of
	minShared = 1 << 20 // below which waking a helper costs more than it saves
)

// plan is how a product is cut up. None of its choices changes a result.
type plan[A Float] struct {
	task[A]
	add, symmetric bool
	finish         Finisher
	flipped        bool // whether the task is the caller's, transposed

	shape            *tileShape
	lanes, panelCols int // the elements in a vector and in a row of a tile, both powers of 2

	packA, packB     bool
	depth, sliceCols int // a slice of B
	down, across     int // the blocks into which C is cut
	bandRows         int // of C that are finished at a time
	workers          int
}

// start takes over the options, for a plan whose task is set and not empty.
func (p *plan[A]) start(o *Options) {
	p.add, p.symmetric, p.finish, p.shape = o.Add, o.Symmetric, o.Finish, activeShape()
	p.lanes = p.shape.vectorBytes / kernels.Size[A]()
	p.panelCols = p.lanes * p.shape.vectors
}

// isDirect reports whether a started plan is best left to the micro-kernel as it
// is: nothing needs to be packed, staged, measured or shared.
func (p *plan[A]) isDirect(o *Options) bool {
	return p.w == nil && !o.Measure && !o.Symmetric && p.c.colStride == 1 && p.padded(p.c.cols) == p.c.cols &&
		p.work() < maxDirect && (o.Workers == 1 || p.work() < minShared) &&
		depthInPlace(&p.b, p.c.rows) >= p.a.cols && !packsA(&p.a, p.c.cols)
}

// arrange fills in a plan that has been started.
func (p *plan[A]) arrange(o *Options) {
	c, a, b := p.c.transpose(), p.b.transpose(), p.a.transpose()
	if p.w == nil && p.cost(&c, &a, &b) < p.cost(&p.c, &p.a, &p.b) {
		p.c, p.a, p.b, p.flipped = c, a, b, true
	}
	if p.w == nil && p.work() < maxTiny {
		// All of it fits one slice and one block.
		p.packA, p.packB = packsA(&p.a, p.c.cols), depthInPlace(&p.b, p.c.rows) < p.a.cols
		p.depth, p.sliceCols, p.bandRows = p.a.cols, maxSliceCols, usualBandRows
		p.down, p.across, p.workers = 1, 1, 1
		return
	}
	p.chooseSlices()
	p.chooseBlocks(o)
}

// work estimates a product's time, in multiply-adds. Loading and storing an element
// of C takes about as long as 8 of them, and fetching one of A or B as long as 3.
func (p *plan[A]) work() float64 {
	m, k, n := float64(p.c.rows), float64(p.a.cols), float64(p.c.cols)
	return float64(m*n*(k+8)) + float64(3*k*(m+n))
}

// cost estimates the cycles of C = A·B, well enough to compare it with Cᵀ = Bᵀ·Aᵀ.
func (p *plan[A]) cost(c, a, b *operand[A]) float64 {
	// The cycles for an element depend on whether the matrix is likely to be in the cache.
	copying := func(elements float64, contiguous bool) float64 {
		each := 0.4
		if !contiguous {
			each += 0.2
		}
		if elements > 1<<16 {
			each += 0.4
		}
		return float64(each * elements)
	}
	m, k, n := float64(c.rows), float64(a.cols), float64(c.cols)
	cycles := float64(m * k * float64(p.padded(c.cols)) / float64(2*p.lanes))
	if depthInPlace(b, c.rows) == 0 {
		cycles += copying(float64(k*n), b.colStride == 1)
	}
	if packsA(a, c.cols) {
		cycles += copying(float64(m*k), a.colStride == 1)
	}
	if c.colStride != 1 {
		blocks := (c.rows-1)/max(minStagedRows, stagedBytes/kernels.Size[A]()/c.cols) + 1 // each of which reads B
		cycles += float64(m*n) + float64(0.6*k*n*float64(blocks-1))
	}
	if p.padded(c.cols) != c.cols { // the last columns of B and C are copied row by row
		cycles += float64(16 * (m + k))
	}
	return cycles
}
