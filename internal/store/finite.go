package store

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
)

// checkFinite reads gradients, and names the first NaN or infinity.
func (s *sum[A]) checkFinite(terms []term[A]) error {
	s.op = kernels.NewOp[A](kernels.OpExponent, 1)
	for i := range terms {
		s.batch.AddDense(&s.op, len(terms[i].Values), terms[i].Values)
	}
	s.batch.Run(s.params.Parallelism())
	defer s.batch.Reset()
	results := s.batch.Results()
	for i := range terms {
		var err error
		if t := &terms[i]; t.computed() {
			err = s.checkFiniteProduct(t.Param, &s.plan.products[t.product])
		} else if results.Next(len(t.Values)) > math.MaxFloat64 {
			err = findNonFinite(s.params, &t.Entry) // which is nil if the value lies in padding
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findNonFinite names the first NaN or infinity of e.
func findNonFinite[A Float](p *params.Params, e *Entry[A]) error {
	if !e.Sparse() {
		return findNonFiniteIn(p, e.Param, 0, e.Values)
	}
	for run := range e.Index {
		offset, values := e.Run(run)
		if err := findNonFiniteIn(p, e.Param, offset, values); err != nil {
			return err
		}
	}
	return nil
}

// findNonFiniteIn searches values that start at an offset in a parameter.
func findNonFiniteIn[A Float](p *params.Params, param, offset int, values []A) error {
	if kernels.Finite(values) {
		return nil
	}
	at := slices.IndexFunc(values, func(x A) bool { return x-x != 0 })
	return fmt.Errorf("%w: %q has %v at element %d", check.ErrNonFinite, p.Bindings()[param].Name(), values[at], offset+at)
}
