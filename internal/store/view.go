package store

import (
	"fmt"
	"iter"

	"github.com/gradfold/gradfold/internal/check"
)

// view is some of a set's parameters. It never changes.
type view struct {
	has   []bool
	count int
}

// Has reports whether the parameter at an index of the whole set is in the view.
func (p *Params[A]) Has(index int) bool {
	return p.view == nil || index < len(p.view.has) && p.view.has[index]
}

// Len returns the number of parameters in the view.
func (p *Params[A]) Len() int {
	if p != nil && p.view != nil {
		return p.view.count
	}
	return len(p.Bindings())
}

// All yields the view's parameters in order, with their indexes.
func (p *Params[A]) All() iter.Seq2[int, *Binding[A]] {
	return func(yield func(int, *Binding[A]) bool) {
		bindings := p.Bindings()
		for i := range bindings {
			if p.Has(i) && !yield(i, &bindings[i]) {
				return
			}
		}
	}
}

// Select returns a view of those of the view's parameters that keep accepts.
func (p *Params[A]) Select(keep func(index int) bool) *Params[A] {
	if p == nil {
		p = &Params[A]{}
	}
	v := &view{has: make([]bool, len(p.Bindings()))}
	for i := range p.All() {
		if keep(i) {
			v.has[i] = true
			v.count++
		}
	}
	return &Params[A]{set: p.ensure(), view: v}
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
	first := views[0]
	taken := make([]bool, len(first.Bindings()))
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
	return first.Whole().Select(func(i int) bool { return taken[i] }), nil
}
