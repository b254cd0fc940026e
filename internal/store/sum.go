package store

import (
	"cmp"
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/sweep"
)

// Sum adds up gradients. A micro-batch is first staged, which checks it and
// changes nothing (stage.go), and then added, which cannot fail (add.go).
type Sum[A Float] struct {
	params *Params[A]
	cells  []cell[A] // by parameter index

	staged  []Entry[A]
	queued  []int32 // the parameters that are staged in batch instead
	rest    []int   // the places in staged that need more than one kernel call
	turn    uint64  // the number of the micro-batch being staged, from 1
	entries []Entry[A]

	borrowed []Entry[A] // entries that are the caller's memory, for Gradients.Set

	owned      spans // what a staged gradient must not overlap
	ownedStale bool

	first, next kernels.Op[A] // a dense gradient onto an empty cell, and onto a dense one
	other       kernels.Op[A]
	batch       sweep.Batch[A]
}

type content uint8

const (
	absent content = iota
	dense
	sparse
)

// cell is one parameter's sum. Its memory is allocated when it is first needed,
// kept between windows, and never zeroed.
type cell[A Float] struct {
	def      *def // its parameter's, or nil outside the view
	content  content
	measured bool
	repeated bool   // in the staged micro-batch
	turn     uint64 // the last micro-batch that named it
	squares  float64
	buffer   []A // the sum, if dense
	rows     *Rows[A]
}

// NewSum returns an empty sum, and seals the parameters.
func NewSum[A Float](params *Params[A]) *Sum[A] {
	params.Seal()
	cells := make([]cell[A], len(params.Bindings()))
	for i, b := range params.All() {
		cells[i].def = b.def
	}
	return &Sum[A]{params: params, turn: 1, cells: cells}
}

// Params returns what the sum was built on.
func (s *Sum[A]) Params() *Params[A] { return s.params }

// Reset empties the sum. The entries that it gave stay as they are until the next Add.
func (s *Sum[A]) Reset() {
	s.borrowed = s.borrowed[:0]
	for i := range s.cells {
		s.cells[i].content = absent
	}
}

// Entry returns one parameter's sum, if it has one.
func (s *Sum[A]) Entry(param int) (e Entry[A], ok bool) {
	c := &s.cells[param]
	switch c.content {
	case absent:
		return e, false
	case dense:
		e = DenseEntry(param, c.buffer)
	case sparse:
		if e = c.rows.Entry(param); e.Size%e.Width == 0 { // with no padding, growth is of no account
			e.Size = s.params.Bindings()[param].Size
		}
	}
	e.Squares, e.Measured = c.squares, c.measured
	return e, true
}

// Entries returns the sums in order. The slice is reused by the next call.
func (s *Sum[A]) Entries() []Entry[A] {
	entries, borrowed := slices.Grow(s.entries[:0], len(s.cells)), s.borrowed
	for i := range s.cells {
		switch c := &s.cells[i]; {
		case c.content == dense: // the usual case, built in place
			entries = append(entries, Entry[A]{})
			e := &entries[len(entries)-1]
			e.Size, e.Param, e.Values, e.Squares, e.Measured = len(c.buffer), i, c.buffer, c.squares, c.measured
		case c.content == sparse:
			e, _ := s.Entry(i)
			entries = append(entries, e)
		case len(borrowed) > 0 && borrowed[0].Param == i:
			entries, borrowed = append(entries, borrowed[0]), borrowed[1:]
		}
	}
	s.entries = entries
	return entries
}

// Scale multiplies the sums in place.
func (s *Sum[A]) Scale(factor float64) { s.ScaleEntries(s.Entries(), factor) }

// ScaleEntries is Scale for entries that the sum gave before it was reset.
func (s *Sum[A]) ScaleEntries(entries []Entry[A], factor float64) {
	s.other = kernels.GradientOp[A](kernels.OpScale, factor)
	for i := range entries {
		e := &entries[i]
		s.batch.AddDense(&s.other, len(e.Values), e.Values, e.Values)
		s.cells[e.Param].measured = false
	}
	s.batch.Finish(s.params.Parallelism())
}

// Clone copies the sums.
func (s *Sum[A]) Clone() *Sum[A] {
	clone, sizes := NewSum(s.params), make([]int, len(s.cells))
	for i, c := range s.cells {
		if c.content == dense {
			sizes[i] = len(c.buffer)
		}
	}
	for i, buffer := range mem.Carve[A](sizes) {
		from, to := &s.cells[i], &clone.cells[i]
		to.content, to.buffer = from.content, buffer
		mem.Copy(buffer, from.buffer)
		if from.content == sparse {
			to.rows = from.rows.clone()
		}
	}
	clone.ownedStale = true
	return clone
}

// owns reports whether e lies in memory that an Add may write to.
func (s *Sum[A]) owns(e *Entry[A]) bool {
	owned := s.ownedSpans()
	return owned.overlaps(spanOf(e.Values, 0)) || e.Sparse() && owned.overlaps(spanOf(e.Index, 0))
}

func (s *Sum[A]) ownedSpans() spans {
	if s.ownedStale {
		s.listOwned()
	}
	return s.owned
}

func (s *Sum[A]) listOwned() {
	all := make(spans, 0, len(s.cells))
	for _, c := range s.cells {
		all = append(all, spanOf(c.buffer[:cap(c.buffer)], 0))
		if r := c.rows; r != nil {
			all = append(all, spanOf(r.values[:cap(r.values)], 0), spanOf(r.slots.keys[:cap(r.slots.keys)], 0))
		}
	}
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	// Neighbours in a slab become one span, which keeps the search short.
	s.owned, s.ownedStale = s.owned[:0], false
	for _, next := range all {
		if last := len(s.owned) - 1; next.start == next.end {
			continue
		} else if last >= 0 && next.start-s.owned[last].end < mem.LineBytes {
			s.owned[last].end = next.end
		} else {
			s.owned = append(s.owned, next)
		}
	}
}
