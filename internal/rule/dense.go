package rule

import (
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/store"
)

// Dense returns passes for a rule that treats absent rows as zero. In them, each
// gradient is dense and covers all of its parameter.
func Dense[A kernels.Float](passes ...Pass[A]) []Pass[A] {
	return slices.Concat([]Pass[A]{expandGradients[A]}, passes, []Pass[A]{clearExpansions[A]})
}

// expansion is a gradient with zeros in what it left out. Its memory is all zero
// between steps, so a step writes only the rows that the gradient has.
type expansion[A kernels.Float] struct {
	source *store.Entry[A] // nil between steps
	dense  store.Entry[A]
}

// expandGradients is the pass before those of a dense rule.
func expandGradients[A kernels.Float](s *Step[A]) {
	for i := range s.Updates {
		u := &s.Updates[i]
		if !u.Grad.Sparse() && u.Grad.Size == u.Param.Size {
			continue
		}
		if u.expanded == nil {
			u.expanded = new(expansion[A])
		}
		if u.pages != nil { // The step writes to every page.
			u.useHugePages()
		}
		x := u.expanded
		x.source, x.dense = u.Grad, store.DenseEntry(u.Grad.Param, mem.GrownLazy(x.dense.Values, u.Param.Size))
		x.eachRun(func(dst, values []A) { mem.Copy(dst, values) })
		u.Grad = &x.dense
	}
}

// clearExpansions is the pass after those of a dense rule.
func clearExpansions[A kernels.Float](s *Step[A]) {
	for i := range s.Updates {
		if x := s.Updates[i].expanded; x != nil && x.source != nil {
			x.eachRun(func(dst, _ []A) { clear(dst) })
			x.source = nil
		}
	}
}

// eachRun calls f with each run of the source, and with its place in the dense gradient.
func (x *expansion[A]) eachRun(f func(dst, values []A)) {
	if !x.source.Sparse() {
		f(x.dense.Values[:x.source.Size], x.source.Values)
	}
	for run := range x.source.Index {
		offset, values := x.source.Run(run)
		f(x.dense.Values[offset:][:len(values)], values)
	}
}
