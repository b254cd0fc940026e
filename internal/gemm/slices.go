package gemm

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/gradfold/gradfold/internal/kernels"
)

// The sizes of a slice of B. They were tuned on processors with 32 KiB of
// first-level and 512 KiB to 1 MiB of second-level cache.
const (
	maxSliceBytes = 512 << 10
	usualDepth    = 384 // more if B is too narrow to fill a slice
	maxDepth      = 2048
	maxSliceCols  = 4096
)

// The same for a Packed B.
const (
	maxWidenedRows = 3         // of A, up to which each row widens wᵀ again, in registers
	cachedABytes   = 192 << 10 // up to which A stays in the cache beside slices of narrowCols
	narrowCols     = 32
	maxWholeDepth  = 768 // up to which a slice of wᵀ has whole stripes, however large A is
	minPackedDepth = 128 // of a slice of w
)

// sliceBytes is the size of a slice of B, which every row of tiles reads from the
// second-level cache. A cache whose size is unknown counts as 256 KiB.
var sliceBytes = min(max(cpuid.CPU.Cache.L2, 256<<10)/4*3, maxSliceBytes)

// chooseSlices decides what is packed, and sizes a slice of B.
func (p *plan[A]) chooseSlices() {
	room := sliceBytes / kernels.Size[A]()
	p.packA = packsA(&p.a, p.c.cols)
	if p.w != nil {
		p.choosePackedSlices(room)
		return
	}
	depth := depthInPlace(&p.b, p.c.rows)
	p.packB = depth == 0
	if p.packB {
		depth = p.packedDepth(room)
	}
	p.setSlices(evenly(p.a.cols, depth, 1), room, maxSliceCols)
}

// packedDepth returns the most rows in a slice that is packed.
func (p *plan[A]) packedDepth(room int) int {
	return max(usualDepth, min(room/roundUp(p.c.cols, p.panelCols), maxDepth))
}

func (p *plan[A]) setSlices(depth, room, maxCols int) {
	p.depth, p.sliceCols = depth, max(1, min(room/depth, maxCols)/p.panelCols)*p.panelCols
}

// choosePackedSlices is chooseSlices for a Packed B. Its slices are few runs of
// memory, so that a lookahead can cover them.
func (p *plan[A]) choosePackedSlices(room int) {
	m, k := p.c.rows, p.a.cols
	depth, cols := p.packedDepth(room), maxSliceCols
	widens := p.transposedW && kernels.Size[A]() == 4 && inAssembly[A](p.w.format)
	p.packB = true
	switch {
	case !p.transposedW:
		// Each stripe is a run, and needs a row of tiles to prefetch it.
		depth = min(depth, max(minPackedDepth, m/p.shape.rows*stripeRows))
	case widens && m <= maxWidenedRows:
		depth, p.panelCols, p.packB = maxDepth, stripeRows, false
	case m <= cachedABytes/kernels.Size[A]()/k:
		// The first slice has no lookahead before it, so they are narrow.
		depth, cols = maxDepth, narrowCols
	case k <= maxWholeDepth:
		depth = maxWholeDepth
	}
	p.setSlices(evenly(k, depth/stripeRows*stripeRows, stripeRows), room, cols)
	// Whole stripes lie end to end. Parts of them might compete for the same sets of the cache.
	if widens && p.w.format == FormatFloat32 && p.panelCols == stripeRows && p.depth >= k {
		p.packB = false
	}
}

// packsA reports whether A is copied, for a C of so many columns. In a transposed
// A each k has a cache line of its own, and a long or much used slice of those
// does not stay in the first-level cache. Nor does a short one whose lines share a few sets.
func packsA[A Float](a *operand[A], cols int) bool {
	scattered, sameSets := a.colStride > 256/kernels.Size[A](), a.colStride%(2048/kernels.Size[A]()) == 0
	return a.scale != 1 || scattered && (a.cols > 64 || a.cols > 8 && (cols >= 512 || sameSets))
}

// depthInPlace returns the depth of the slices in which B is best read where it
// lies, for a C of so many rows, or 0 if B should be packed.
func depthInPlace[A Float](b *operand[A], rows int) int {
	switch size := kernels.Size[A](); {
	case b.scale != 1 || b.colStride != 1:
		return 0
	case int64(b.rowStride)*int64(b.rows) <= int64(32<<10/size): // it all fits in the first-level cache
		return maxDepth
	case b.rowStride <= 2<<10/size && rows <= 64: // too few rows to repay a copy
		return 128
	case rows <= 12: // memory is the limit, and the prefetcher follows only so many rows
		return 16
	default:
		return 0
	}
}

// evenly returns the size, a multiple of unit, that cuts n into as few parts as limit does.
func evenly(n, limit, unit int) int {
	if n > limit {
		n = kernels.CeilDiv(n, kernels.CeilDiv(n, limit))
	}
	return roundUp(n, unit)
}
