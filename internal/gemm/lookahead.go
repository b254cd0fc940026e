package gemm

import "github.com/gradfold/gradfold/internal/kernels"

// lookahead prefetches the next slice of a Packed B while this one is multiplied.
// A model's weights come from main memory, and a product of few rows would
// otherwise wait for them as long as it computes.
//
// The slice is a number of runs of memory. Each of the last rows of tiles streams
// a piece of one run. The zero value prefetches nothing.
type lookahead struct {
	first        uintptr
	runs, stride int
	pieces       int // in a run
	pieceBytes   int
	step         int // the micro-kernel's streamStep
	turn         int // the next piece, which is negative while it is too early
}

// slowStreamStep is the pace at which a slice is prefetched if there is time.
const slowStreamStep = 16

// lookAhead gives the body of an area's slice at k the lookahead for the slice that follows, if one does.
func (p *plan[A]) lookAhead(body *strip, at area, k, sliceCols int) {
	tileRows := kernels.CeilDiv(at.bottom-at.top, p.shape.rows)
	passes := kernels.CeilDiv(body.cols/body.width*min(p.depth, p.a.cols-k), streamSteps) // in a row of tiles
	col := body.first + sliceCols
	if col >= at.right {
		k, col = k+p.depth, at.left
	}
	depth, cols := min(p.depth, p.a.cols-k), min(sliceCols, at.right-col)
	if depth <= 0 {
		return
	}
	if p.transposedW {
		k, col, depth, cols = col, k, cols, depth
	}
	slice := p.w.stripes(k/stripeRows*stripeRows, col)
	l := lookahead{first: uintptr(slice.first), runs: kernels.CeilDiv(depth, stripeRows), stride: slice.panelStride}
	runBytes := cols * slice.rowStride
	if runBytes == l.stride {
		l.runs, runBytes = 1, l.runs*runBytes
	}
	l.pieces = max(1, min(tileRows/l.runs, runBytes/(passes*slowStreamStep)))
	l.pieceBytes = kernels.CeilDiv(runBytes, l.pieces)
	l.step = min(kernels.CeilDiv(l.pieceBytes, passes), maxStreamStep)
	l.turn = min(0, l.runs*l.pieces-tileRows)
	body.ahead = l
}

// next gives a row of tiles its piece, and reports whether it has one.
func (l *lookahead) next(t *tiles) bool {
	turn := l.turn
	l.turn++
	if turn < 0 || turn >= l.runs*l.pieces {
		return false
	}
	t.stream, t.streamStep = l.first+uintptr(turn/l.pieces*l.stride+turn%l.pieces*l.pieceBytes), l.step
	return true
}
