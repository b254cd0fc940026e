package allreduce

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/internal/wire"
)

// A manifest is unsigned varints. For each parameter in turn it has one of:
//
//	noSum
//	denseSum, uncovered
//	sparseSum, uncovered, width, number of runs, their indexes
//
// Uncovered is the elements at the end that came with Params.Rebind after the
// sum began. A dense sum stops before them, and in a sparse one they are padding.
const (
	noSum = iota
	denseSum
	sparseSum
)

func appendManifest[A store.Float](out []byte, sum store.TypedSum[A]) []byte {
	for param, b := range sum.Params().All() {
		switch e, ok := sum.Entry(param); {
		case !ok:
			out = wire.AppendCounts(out, noSum)
		case !e.Sparse():
			out = wire.AppendCounts(out, denseSum, b.Size-e.Size)
		default:
			if e.Size < b.Size && !slices.Contains(e.Index, e.Size/e.Width) {
				e.Size = b.Size // No run has padding, so the old size does not matter.
			}
			// A block wider than its parameter is the only one, and goes without its padding.
			out = wire.AppendCounts(out, sparseSum, b.Size-e.Size, min(e.Width, e.Size), len(e.Index))
			out = wire.AppendCounts(out, e.Index...)
		}
	}
	return out
}

// rankWindow is what one process has in its window.
type rankWindow[A store.Float] struct {
	manifest []byte
	entries  []store.Entry[A] // as the manifest describes them, without values
	indexes  []int            // the memory of their indexes
	values   []A              // of the rows that are sent
}

// parse fills entries from the manifest, and fails unless that fits a view.
func (w *rankWindow[A]) parse(view *params.Params) error {
	// No index is shorter than a byte, so appending never moves the earlier ones.
	w.entries, w.indexes = w.entries[:0], resize(w.indexes, len(w.manifest))[:0]
	r := wire.NewReader(w.manifest)
	for param, b := range view.All() {
		kind := r.CountIn(noSum, sparseSum)
		if kind == noSum {
			continue
		}
		e := store.Entry[A]{Runs: kernels.Runs{Size: b.Size - r.CountIn(0, b.Size)}, Param: param}
		if e.Size != b.Size && e.Size%b.Row() != 0 {
			r.Fail("the sum of %q ends inside a row", b.Name())
		}
		if kind == sparseSum {
			e.Width = r.CountIn(1, e.Size)
			runs, first := kernels.CeilDiv(e.Size, e.Width), len(w.indexes)
			for range r.CountIn(1, min(runs, r.Len(), math.MaxInt/e.Width)) {
				w.indexes = append(w.indexes, r.CountIn(0, runs-1))
			}
			e.Index = w.indexes[first:]
		}
		w.entries = append(w.entries, e)
	}
	return r.Close()
}
