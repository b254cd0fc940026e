package gemm

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

// sweep runs the micro-kernel on each row of tiles of c, which starts at a row of C.
func (p *plan[A]) sweep(c, a *operand[A], s *strip, row int, add bool) {
	size, count := kernels.Size[A](), kernels.CeilDiv(s.cols, s.width)
	if s.b.format != formatOf[A]() || p.c.rows == 1 && s.width == stripeRows && size == 4 && inAssembly[A](s.b.format) {
		sweepStripes(c, a, &s.b, count, add)
		return
	}
	t := tiles{
		aRow: a.rowStride * size, aStep: a.colStride * size, bPanel: s.b.panelStride, bStep: s.b.rowStride,
		cRow: c.rowStride * size, vectors: s.width / p.lanes, depth: a.cols,
	}
	if add {
		t.add = 1
	}
	// A row of tiles that is too short to prefetch the next rows of A in turns does so in its loop.
	aStream := 0
	if a.colStride == 1 && a.rowStride == a.cols && count*aAheadBytes < a.cols*size {
		aStream = min(kernels.CeilDiv(p.shape.rows*streamSteps*size, count), maxStreamStep)
	}
	for i := 0; i < c.rows; i += t.rows {
		// The last two tiles share their rows evenly: a flat tile has too few
		// chains to keep the processor busy.
		left := c.rows - i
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
		t.a = unsafe.Pointer(a.at(i, 0))
		t.b = unsafe.Add(s.b.first, skip*s.b.panelStride)
		t.c, t.panels = unsafe.Pointer(c.at(i, skip*s.width)), count-skip
		t.aAhead, t.aAheadEnd = t.rows*t.aRow, 0
		t.stream, t.streamStep = uintptr(t.a)+uintptr(t.aAhead), aStream
		streamsB := s.ahead.next(&t)
		if a.colStride == 1 && (streamsB || aStream == 0) {
			t.aAheadEnd = t.aAhead + a.cols*size
		}
		runTiles[A](p.shape, &t)
	}
}

// sweepStripes multiplies each row of a by a count of panels that are stripes.
func sweepStripes[A Float](c, a *operand[A], b *panels, count int, add bool) {
	t := stripes{aStep: a.colStride * 4, bStripe: b.panelStride, bStep: b.rowStride, depth: a.cols, format: int(b.format)}
	if add {
		t.add = 1
	}
	for first := 0; first < count; first += t.together * t.tiles {
		// The last two tiles share their stripes evenly, for the reason that sweep gives.
		switch left := count - first; {
		case left <= maxStripes:
			t.together, t.tiles = left, 1
		case left < 2*maxStripes:
			t.together, t.tiles = (left+1)/2, 1
		default:
			t.together, t.tiles = maxStripes, (left-maxStripes/2)/maxStripes
		}
		t.b = unsafe.Add(b.first, first*b.panelStride)
		for i := range c.rows {
			t.a, t.c = unsafe.Pointer(a.at(i, 0)), unsafe.Pointer(c.at(i, first*stripeRows))
			runStripes(&t)
		}
	}
}
