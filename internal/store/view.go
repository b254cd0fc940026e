package store

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"sort"

	"github.com/gradfold/gradfold/internal/check"
)

// A parameter has two numbers. Its index counts the parameters of the whole set,
// and its place counts those of one view, from 0 to Len()-1, in the same order.

// view is some of a set's parameters. It never changes, and its memory follows
// the parameters that it holds and not the size of the set.
type view struct {
	indexes []int // by place, ascending

	// places has the place of each index from indexes[0] on, or -1. It is nil if
	// the indexes are too far apart, and they are then searched.
	places []int32
}

// maxSpread is the most entries that a view's table of places has for each parameter.
const maxSpread = 16

func newView(indexes []int) *view {
	v := &view{indexes: indexes}
	if n := len(indexes); n > 0 && (indexes[n-1]-indexes[0])/maxSpread < n {
		v.places = slices.Repeat([]int32{-1}, indexes[n-1]-indexes[0]+1)
		for place, index := range indexes {
			v.places[index-indexes[0]] = int32(place)
		}
	}
	return v
}

func (v *view) place(index int) int {
	if v.places == nil {
		if place, ok := slices.BinarySearch(v.indexes, index); ok {
			return place
		}
	} else if at := uint(index - v.indexes[0]); at < uint(len(v.places)) {
		return int(v.places[at])
	}
	return -1
}

// Place returns the place in the view of the parameter at an index of the whole
// set, or -1 if it is not in the view.
func (p *Params[A]) Place(index int) int {
	if p.view == nil {
		return index
	}
	return p.view.place(index)
}

// Index is the inverse of Place.
func (p *Params[A]) Index(place int) int {
	if p.view == nil {
		return place
	}
	return p.view.indexes[place]
}

// Has reports whether the parameter at an index of the whole set is in the view.
func (p *Params[A]) Has(index int) bool { return p.view == nil || p.view.place(index) >= 0 }

// Holds reports whether a handle of this set, or of a clone, is in the view.
func (p *Params[A]) Holds(h Handle[A]) bool {
	bindings, index := p.Bindings(), h.Index()
	return uint(index) < uint(len(bindings)) && bindings[index].def == h.def && p.Has(index)
}

// Len returns the number of parameters in the view.
func (p *Params[A]) Len() int {
	if p != nil && p.view != nil {
		return len(p.view.indexes)
	}
	return len(p.Bindings())
}

// All yields the view's parameters in order, with their indexes.
func (p *Params[A]) All() iter.Seq2[int, *Binding[A]] {
	return func(yield func(int, *Binding[A]) bool) {
		bindings := p.Bindings()
		for place := range p.Len() {
			if i := p.Index(place); !yield(i, &bindings[i]) {
				return
			}
		}
	}
}

// Within yields those of a gradient's entries that are in the view, each with
// the place of its parameter. Its time follows the shorter of the two lists.
func (p *Params[A]) Within(entries []Entry[A]) iter.Seq2[int, *Entry[A]] {
	return func(yield func(int, *Entry[A]) bool) {
		for at := 0; at < len(entries); at++ {
			place := entries[at].Param
			if p.view != nil {
				if at, place = nextWithin(p.view, entries, at); place < 0 {
					return
				}
			}
			if !yield(place, &entries[at]) {
				return
			}
		}
	}
}

// nextWithin finds the first entry from at on that is in the view, and returns
// its position and its place. The place is -1 if there is none.
func nextWithin[A Float](v *view, entries []Entry[A], at int) (position, place int) {
	for at < len(entries) {
		if place := v.place(entries[at].Param); place >= 0 {
			return at, place
		}
		next, _ := slices.BinarySearch(v.indexes, entries[at].Param)
		if next == len(v.indexes) {
			break
		}
		if at++; at < len(entries) && entries[at].Param < v.indexes[next] {
			at += searchEntries(entries[at:], v.indexes[next])
		}
	}
	return at, -1
}

// searchEntries returns the position of the first entry whose parameter is not before index.
func searchEntries[A Float](entries []Entry[A], index int) int {
	return sort.Search(len(entries), func(i int) bool { return entries[i].Param >= index })
}

// Select returns a view of those of the view's parameters that keep accepts.
func (p *Params[A]) Select(keep func(index int) bool) *Params[A] {
	if p == nil {
		p = &Params[A]{}
	}
	var indexes []int
	for i := range p.All() {
		if keep(i) {
			indexes = append(indexes, i)
		}
	}
	return p.ViewOf(indexes)
}

// ViewOf returns the view of the given indexes, which must ascend. It keeps the slice.
func (p *Params[A]) ViewOf(indexes []int) *Params[A] {
	return &Params[A]{set: p.ensure(), view: newView(indexes)}
}

// Whole returns the set that p is a view of.
func (p *Params[A]) Whole() *Params[A] {
	if p == nil || p.view == nil {
		return p
	}
	return p.set.whole
}

// Union joins disjoint views of one set.
func Union[A Float](views []*Params[A]) (*Params[A], error) {
	first, taken := views[0], map[int]bool{}
	for n, v := range views {
		if v.ensure() != first.ensure() {
			return nil, fmt.Errorf("%w: part %d is built on another set of parameters than part 0", check.ErrParam, n)
		}
		for i, b := range v.All() {
			if taken[i] {
				return nil, fmt.Errorf("%w: %q is in part %d and in an earlier one", check.ErrParam, b.Name(), n)
			}
			taken[i] = true
		}
	}
	return first.ViewOf(slices.Sorted(maps.Keys(taken))), nil
}
