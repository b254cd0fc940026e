package store

import (
	"iter"
	"slices"
	"sort"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
)

// Entry is a checked gradient for one parameter. It is dense if its Width is 0,
// and its Size is then less than the parameter's if that has grown since.
//
// In a Sum or a Gradients no index repeats, and padding is zero.
type Entry[A Float] struct {
	kernels.Runs
	Param  int
	Values []A

	// Squares is ΣValues², if Measured.
	Squares  float64
	Measured bool
}

// DenseEntry returns an entry that covers len(values) elements.
func DenseEntry[A Float](param int, values []A) Entry[A] {
	return Entry[A]{Runs: kernels.Runs{Size: len(values)}, Param: param, Values: values}
}

// Sparse reports whether the entry has an index.
func (e *Entry[A]) Sparse() bool { return e.Width > 0 }

// Run returns a sparse entry's run without its padding, and its offset in the parameter.
func (e *Entry[A]) Run(run int) (offset int, values []A) {
	offset, n := e.At(run)
	return offset, e.Values[run*e.Width:][:n]
}

// ClearPadding zeroes what the short run, if there is one, holds beyond Size.
func (e *Entry[A]) ClearPadding() {
	if e.Sparse() && e.Size%e.Width != 0 {
		if run := slices.Index(e.Index, e.Size/e.Width); run >= 0 {
			clear(e.Values[run*e.Width:][e.Size%e.Width : e.Width])
		}
	}
}

// expand returns scale times the entry, as a dense gradient of size elements.
func expand[A Float](e *Entry[A], size int, scale float64) []A {
	dense := make([]A, size)
	if !e.Sparse() {
		kernels.Scale(dense, e.Values, scale)
		return dense
	}
	for run := range e.Index {
		offset, values := e.Run(run)
		kernels.Scale(dense[offset:], values, scale)
	}
	return dense
}

// reach returns the end of the last element that a sparse entry covers.
func (e *Entry[A]) reach() int {
	offset := slices.Max(e.Index) * e.Width
	return offset + min(e.Width, e.Size-offset)
}

// reachesPast reports whether e is sparse and covers an element beyond the first n.
func (e *Entry[A]) reachesPast(n int) bool {
	return e.Sparse() && n < e.Size && len(e.Index) > 0 && n < e.reach()
}

// asRows returns a dense entry as a sparse one with the same values.
func asRows[A Float](e *Entry[A], b *params.Binding) *Entry[A] {
	index := make([]int, e.Size/b.Row())
	for i := range index {
		index[i] = i
	}
	return &Entry[A]{Runs: kernels.Runs{Size: b.Size, Width: b.Row(), Index: index}, Param: e.Param, Values: e.Values}
}

// Within yields those of a gradient's entries that are in a view, each with
// the place of its parameter. Its time follows the shorter of the two lists.
func Within[A Float](view *params.Params, entries []Entry[A]) iter.Seq2[int, *Entry[A]] {
	return func(yield func(int, *Entry[A]) bool) {
		for at := 0; at < len(entries); at++ {
			place := view.Place(entries[at].Param)
			if place < 0 {
				at = lastOutside(view, entries, at)
			} else if !yield(place, &entries[at]) {
				return
			}
		}
	}
}

// lastOutside returns the position of the last entry that comes before the view's
// next parameter, given that the entry at a position is outside the view.
func lastOutside[A Float](view *params.Params, entries []Entry[A], at int) int {
	switch next := view.Next(entries[at].Param); {
	case next < 0:
		return len(entries)
	case at+1 < len(entries) && entries[at+1].Param < next:
		return at + searchEntries(entries[at+1:], next)
	default:
		return at
	}
}

// searchEntries returns the position of the first entry whose parameter is not before index.
func searchEntries[A Float](entries []Entry[A], index int) int {
	return sort.Search(len(entries), func(i int) bool { return entries[i].Param >= index })
}
