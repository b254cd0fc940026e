package params

import (
	"fmt"
	"iter"
	"maps"
	"slices"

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
func (p *Params) Place(index int) int {
	if p.view == nil {
		return index
	}
	return p.view.place(index)
}

// Index is the inverse of Place.
func (p *Params) Index(place int) int {
	if p.view == nil {
		return place
	}
	return p.view.indexes[place]
}

// Has reports whether the parameter at an index of the whole set is in the view.
func (p *Params) Has(index int) bool { return p.view == nil || p.view.place(index) >= 0 }

// Holds reports whether a handle is of this very set, and in the view.
func (p *Params) Holds(h Handle) bool {
	return p != nil && h.Def != nil && h.set == p.set && p.Has(h.Def.Index)
}

// Next returns the first index from this one on that is in a view, or -1.
func (p *Params) Next(index int) int {
	place, _ := slices.BinarySearch(p.view.indexes, index)
	if place == len(p.view.indexes) {
		return -1
	}
	return p.view.indexes[place]
}

// Len returns the number of parameters in the view.
func (p *Params) Len() int {
	if p != nil && p.view != nil {
		return len(p.view.indexes)
	}
	return len(p.Bindings())
}

// All yields the view's parameters in order, with their indexes.
func (p *Params) All() iter.Seq2[int, *Binding] {
	return func(yield func(int, *Binding) bool) {
		bindings := p.Bindings()
		for place := range p.Len() {
			if i := p.Index(place); !yield(i, &bindings[i]) {
				return
			}
		}
	}
}

// Select returns a view of those of the view's parameters that keep accepts.
func (p *Params) Select(keep func(index int) bool) *Params {
	var indexes []int
	for i := range p.All() {
		if keep(i) {
			indexes = append(indexes, i)
		}
	}
	return p.ViewOf(indexes)
}

// ViewOf returns the view of the given indexes, which must ascend. It keeps the slice.
func (p *Params) ViewOf(indexes []int) *Params {
	v := &view{indexes: indexes}
	if n := len(indexes); n > 0 && (indexes[n-1]-indexes[0])/maxSpread < n {
		v.places = slices.Repeat([]int32{-1}, indexes[n-1]-indexes[0]+1)
		for place, index := range indexes {
			v.places[index-indexes[0]] = int32(place)
		}
	}
	return &Params{set: p.ensure(), view: v}
}

// Whole returns the set that p is a view of.
func (p *Params) Whole() *Params {
	if p == nil || p.view == nil {
		return p
	}
	return p.set.whole
}

// Union joins disjoint views of one set.
func Union(views []*Params) (*Params, error) {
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
