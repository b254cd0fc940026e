package allreduce

import (
	"encoding/binary"
	"math"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/store"
)

// A manifest is unsigned varints. For each parameter in turn it has one of:
//
//	noSum
//	denseSum, the elements at the end that it does not cover (see Params.Rebind)
//	sparseSum, width, number of runs, their indexes
const (
	noSum = iota
	denseSum
	sparseSum
)

func appendManifest[A store.Float](out []byte, sum *store.Sum[A]) []byte {
	put := func(counts ...int) {
		for _, n := range counts {
			out = binary.AppendUvarint(out, uint64(n))
		}
	}
	for param, b := range sum.Params().All() {
		switch e, ok := sum.Entry(param); {
		case !ok:
			put(noSum)
		case !e.Sparse():
			put(denseSum, b.Size-e.Size)
		default:
			// A block wider than its parameter is the only one, and goes without its padding.
			put(sparseSum, min(e.Width, b.Size), len(e.Index))
			put(e.Index...)
		}
	}
	return out
}

// share is one rank's window.
type share[A store.Float] struct {
	manifest []byte
	entries  []store.Entry[A] // as the manifest describes them, without values
	indexes  []int            // the memory of their indexes
	values   []A              // of the rows that are sent
}

// parse fills entries from the manifest, and reports whether that fits params.
func (s *share[A]) parse(params *store.Params[A]) bool {
	// No index is shorter than a byte, so appending never moves the earlier ones.
	s.entries, s.indexes = s.entries[:0], resize(s.indexes, len(s.manifest))[:0]
	r := reader{rest: s.manifest}
	for param, b := range params.All() {
		e := store.Entry[A]{Runs: kernels.Runs{Size: b.Size}, Param: param}
		switch r.next(noSum, sparseSum) {
		case noSum:
			continue
		case denseSum:
			if e.Size -= r.next(0, b.Size); e.Size != b.Size && e.Size%b.Row() != 0 {
				return false
			}
		case sparseSum:
			e.Width = r.next(1, b.Size)
			runs, first := kernels.CeilDiv(b.Size, e.Width), len(s.indexes)
			for range r.next(1, min(runs, len(r.rest), math.MaxInt/e.Width)) {
				s.indexes = append(s.indexes, r.next(0, runs-1))
			}
			e.Index = s.indexes[first:]
		}
		s.entries = append(s.entries, e)
	}
	return !r.failed && len(r.rest) == 0
}

type reader struct {
	rest   []byte
	failed bool
}

// next returns a number from least to most, or fails and returns least.
func (r *reader) next(least, most int) int {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || most < least || n < uint64(least) || n > uint64(most) {
		r.rest, r.failed = nil, true
		return least
	}
	r.rest = r.rest[size:]
	return int(n)
}
