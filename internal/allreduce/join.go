package allreduce

import (
	"context"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/internal/collective"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/store"
)

// Joiner joins one Sum with those of other processes, window after window, and
// keeps its scratch memory between them.
type Joiner interface {
	// Agree finds out what every process holds, and returns the counts of the joined
	// window. It changes nothing, and unless t fails, it fails on all or on none.
	Agree(ctx context.Context, t collective.Transport, mode string, mine Counts) (Counts, error)
	// Join follows an Agree that succeeded, and makes the sum that of all processes.
	// After an error the sum is partly joined, and must be reset.
	Join(ctx context.Context, t collective.Transport) error
}

type joiner[A store.Float] struct {
	sum     store.TypedSum[A]
	listing listing
	link    link
	summer  summer[A]

	// By rank.
	headers []header
	windows []rankWindow[A]
	factors []A // from its unit to the joined window's

	covered []int // by parameter: the size of the longest dense sum on any rank, or -1
	tensors [][]A
}

// NewJoiner returns the joiner of sum.
func NewJoiner(sum store.Sum) Joiner {
	covered := make([]int, len(sum.Params().Bindings()))
	if typed, ok := sum.(store.TypedSum[float32]); ok {
		return &joiner[float32]{sum: typed, covered: covered}
	}
	return &joiner[float64]{sum: sum.(store.TypedSum[float64]), covered: covered}
}

func (j *joiner[A]) Agree(ctx context.Context, t collective.Transport, mode string, mine Counts) (Counts, error) {
	j.link.open(t)
	defer j.link.close()
	n, me := t.Size(), t.Rank()
	j.headers, j.windows, j.factors = resize(j.headers, n), resize(j.windows, n), resize(j.factors, n)

	j.listing.update(j.sum.Params())
	j.windows[me].manifest = appendManifest(j.windows[me].manifest[:0], j.sum)
	j.headers[me] = header{
		protocol: protocol, elementBytes: uint64(kernels.Size[A]()), parameters: j.listing.hash,
		manifest: uint64(len(j.windows[me].manifest)), pending: uint64(mine.Pending), weight: mine.Weight, unit: mine.Unit, probe: mine.Probe,
	}
	copy(j.headers[me].mode[:], mode)
	if err := j.link.gather(ctx, func(r int) []byte { return mem.Bytes(j.headers[r : r+1]) }); err != nil {
		return Counts{}, err
	}
	joined, err := total(j.headers)
	if err != nil {
		return Counts{}, err
	}
	for r := range j.headers {
		h := &j.headers[r]
		if h.parameters != j.headers[0].parameters {
			return Counts{}, j.listing.difference(ctx, t, r)
		}
		j.factors[r] = 1
		if h.unit > 0 {
			j.factors[r] = A(h.unit / joined.Unit)
		}
		j.windows[r].manifest = resize(j.windows[r].manifest, int(h.manifest))
	}

	if err := j.link.gather(ctx, func(r int) []byte { return j.windows[r].manifest }); err != nil {
		return Counts{}, err
	}
	return joined, j.plan()
}

// plan works out covered, and leaves in each window the rows that are to be sent.
func (j *joiner[A]) plan() error {
	for param := range j.covered {
		j.covered[param] = -1
	}
	for r := range j.windows {
		if err := j.windows[r].parse(j.sum.Params()); err != nil {
			return fmt.Errorf("the list of gradients from rank %d is damaged: %w", r, err)
		}
		for _, e := range j.windows[r].entries {
			if !e.Sparse() {
				j.covered[e.Param] = max(j.covered[e.Param], e.Size)
			}
		}
	}
	// Rows travel inside a dense sum that covers the whole parameter. They
	// cannot widen a shorter one, as new rows with no gradient must get none.
	bindings := j.sum.Params().Bindings()
	for r := range j.windows {
		w := &j.windows[r]
		w.entries = slices.DeleteFunc(w.entries, func(e store.Entry[A]) bool { return !e.Sparse() || j.covered[e.Param] == bindings[e.Param].Size })
	}
	return nil
}

func (j *joiner[A]) Join(ctx context.Context, t collective.Transport) error {
	j.link.open(t)
	defer j.link.close()
	if err := j.gatherRows(ctx); err != nil {
		return err
	}

	j.tensors = j.tensors[:0]
	for param, n := range j.covered {
		if n >= 0 {
			j.tensors = append(j.tensors, j.sum.Widen(param, n))
		}
	}
	defer clear(j.tensors)
	if err := j.summer.sum(ctx, &j.link, j.factors, j.tensors); err != nil {
		return err
	}

	// Every process adds the same rows in the same order, its own among them, so
	// they also end up in one order, on which the last bits of the norm depend.
	return store.Add(j.sum, store.Options{Several: true}, func(p store.Plan) error {
		for r := range j.windows {
			p.Begin(store.Weighting{Factor: float64(j.factors[r])})
			for _, e := range j.windows[r].entries {
				j.sum.Append(e)
			}
		}
		return nil
	})
}

// gatherRows gives the windows' entries their values, and takes this process's out of the sum.
func (j *joiner[A]) gatherRows(ctx context.Context) error {
	anyRows := false
	for r := range j.windows {
		s, n := &j.windows[r], 0
		for i := range s.entries {
			n += s.entries[i].Len()
		}
		s.values, anyRows = mem.Grown(s.values[:0], n), anyRows || n > 0
		rest := s.values
		for i := range s.entries {
			e := &s.entries[i]
			e.Values, rest = rest[:e.Len()], rest[e.Len():]
		}
	}
	if !anyRows {
		return nil
	}
	for _, e := range j.windows[j.link.Rank()].entries {
		own, _ := j.sum.Entry(e.Param)
		mem.Copy(e.Values, own.Values)
		j.sum.Drop(e.Param)
	}
	return j.link.gather(ctx, func(r int) []byte { return mem.Bytes(j.windows[r].values) })
}
