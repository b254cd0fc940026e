package store

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
)

// Stage checks pieces and holds them for Add. Those for parameters outside the
// view are ignored. After an error nothing is staged.
//
// With direct, the caller's next call on the sum is Add or Unstage. The usual
// piece then goes straight into the batch, which is what keeps tiny tensors cheap.
func (s *Sum[A]) Stage(pieces []Piece[A], direct bool) error {
	bindings := s.params.set.bindings()
	for ; len(pieces) > 0; pieces = pieces[1:] {
		if direct {
			if pieces = s.queueUsual(pieces); len(pieces) == 0 {
				break
			}
		}
		if err := s.stage(&pieces[0], bindings); err != nil {
			s.Unstage()
			return err
		}
	}
	return nil
}

func (s *Sum[A]) stage(p *Piece[A], bindings []Binding[A]) error {
	b, err := p.find(s.params.set, bindings)
	if err != nil || !s.params.Has(b.def.index) {
		return err
	}
	runs, ok, err := p.runs(b)
	if ok {
		s.StageEntry(&Entry[A]{Runs: runs, Param: b.def.index, Values: p.values})
	}
	return err
}

// StageEntry is Stage for a gradient that is known to fit. Its index may repeat.
func (s *Sum[A]) StageEntry(e *Entry[A]) {
	c := &s.cells[e.Param]
	c.repeated, c.turn = c.turn == s.turn, s.turn
	s.staged = append(s.staged, *e)
	if s.owns(e) {
		own := &s.staged[len(s.staged)-1]
		own.Index, own.Values = slices.Clone(e.Index), slices.Clone(e.Values)
	}
}

// queueUsual stages pieces in the batch, and returns them from the first that is
// not usual. The usual piece is dense, its parameter's first in this micro-batch,
// and for a cell that is ready for it. A tiny one costs no call.
func (s *Sum[A]) queueUsual(pieces []Piece[A]) []Piece[A] {
	var free span // memory around the last piece that is not the sum's
	for i := range pieces {
		p := &pieces[i]
		if p.form != denseForm || uint(p.param) >= uint(len(s.cells)) {
			return pieces[i:]
		}
		c := &s.cells[p.param]
		if c.def != p.def || c.turn == s.turn || p.size != len(p.values) || !c.takes(p.size) {
			return pieces[i:]
		}
		if at := spanOf(p.values, 0); !free.holds(at) {
			if free = s.ownedSpans().gapAt(at.start); !free.holds(at) {
				return pieces[i:]
			}
		}
		if c.turn = s.turn; s.batch.Spans().TryPair(s.opFor(c), p.values, c.buffer) {
			s.queued = append(s.queued, p.param)
		} else {
			s.queue(int(p.param), p.values)
		}
	}
	return nil
}

// Unstage drops the staged gradients.
func (s *Sum[A]) Unstage() {
	clear(s.staged)
	s.batch.Reset()
	s.staged, s.queued = s.staged[:0], s.queued[:0]
	s.turn++
}

// CheckStaged reads the staged gradients, and drops them all if one is not finite.
func (s *Sum[A]) CheckStaged() error {
	s.other = kernels.NewOp[A](kernels.OpExponent, 1)
	for i := range s.staged {
		s.batch.AddDense(&s.other, len(s.staged[i].Values), s.staged[i].Values)
	}
	s.batch.Run(s.params.Parallelism())
	defer s.batch.Reset()
	results := s.batch.Results()
	for i := range s.staged {
		if e := &s.staged[i]; results.Next(len(e.Values)) > math.MaxFloat64 {
			if err := s.params.findNonFinite(e); err != nil { // it may lie in padding
				s.Unstage()
				return err
			}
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
		return fmt.Errorf("%w: %q has %v at element %d", check.ErrNonFinite, p.Bindings()[e.Param].Name(), values[at], offset+at)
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

// borrow makes staged dense gradients entries of an empty Sum, without a copy.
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
			s.borrowed = append(s.borrowed, *e)
		}
	}
	clear(s.staged[len(rest):])
	s.staged = rest
	slices.SortFunc(s.borrowed, func(a, b Entry[A]) int { return a.Param - b.Param })
}
