package store

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
)

// Stage checks a piece and holds it for Add. One for a parameter outside the
// view is ignored. After an error nothing is staged.
func (s *Sum[A]) Stage(p *Piece[A]) error {
	b, err := p.find(s.params.set, s.params.set.bindings())
	if err != nil {
		s.Unstage()
		return err
	}
	if !s.params.Has(b.def.index) {
		return nil
	}
	runs, ok, err := p.runs(b)
	if err != nil {
		s.Unstage()
		return err
	}
	if ok {
		s.StageEntry(&Entry[A]{Runs: runs, Param: b.def.index, Values: p.values})
	}
	return nil
}

// StageEntry is Stage for a gradient that is known to fit. Its index may repeat.
func (s *Sum[A]) StageEntry(e *Entry[A]) {
	if len(s.staged) == 0 {
		s.turn++
	}
	c := &s.cells[e.Param]
	c.repeated, c.turn = c.turn == s.turn, s.turn
	s.staged = append(s.staged, *e)
	if s.owns(e) {
		own := &s.staged[len(s.staged)-1]
		own.Index, own.Values = slices.Clone(e.Index), slices.Clone(e.Values)
	}
}

// Unstage drops the staged gradients.
func (s *Sum[A]) Unstage() {
	clear(s.staged)
	s.staged = s.staged[:0]
}

// CheckStaged reads the staged gradients, and drops them all if one is not finite.
func (s *Sum[A]) CheckStaged() error {
	s.other = kernels.NewOp[A](kernels.OpExponent, 1)
	for i := range s.staged {
		s.batch.Add(&s.other, s.staged[i].Packed(), s.staged[i].Values)
	}
	s.batch.Run(s.params.Workers())
	defer s.batch.Reset()
	for i := range s.staged {
		if s.batch.Result(i) <= math.MaxFloat64 {
			continue
		}
		if err := s.params.findNonFinite(&s.staged[i]); err != nil { // it may lie in padding
			s.Unstage()
			return err
		}
	}
	return nil
}

// findNonFinite names the first NaN or infinity of e.
func (p *Params[A]) findNonFinite(e *Entry[A]) error {
	search := func(offset int, values []A) error {
		if kernels.Finite(values) {
			return nil
		}
		at := slices.IndexFunc(values, func(x A) bool { return x-x != 0 })
		return fmt.Errorf("%w: %q has %v at element %d", ErrNonFinite, p.Bindings()[e.Param].Name(), values[at], offset+at)
	}
	if !e.Sparse() {
		return search(0, e.Values)
	}
	for run := range e.Index {
		if err := search(e.Run(run)); err != nil {
			return err
		}
	}
	return nil
}

// borrow makes staged dense gradients the sums of an empty Sum, without a copy.
// It leaves those that must be added up, and those that the step or a later use
// of other would overwrite.
func (s *Sum[A]) borrow(other *Sum[A]) {
	parameters := s.params.set.table.Load().memory
	rest := s.staged[:0]
	for i := range s.staged {
		e := &s.staged[i]
		if c := &s.cells[e.Param]; e.Sparse() || c.repeated || parameters.overlaps(spanOf(e.Values, 0)) || other.owns(e) {
			rest = append(rest, *e)
		} else {
			c.content, c.values, c.measured = dense, e.Values, false
		}
	}
	clear(s.staged[len(rest):])
	s.staged = rest
}
