package store

import (
	"math"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

// This file adds one gradient at a time, for the cells that no shared pass can
// serve: sparse ones, those with a mix of forms, and those of a table that has grown.

// negativeZero starts a sum: adding x to it gives exactly x, even if x is a zero.
func negativeZero[A Float]() A { return A(math.Copysign(0, -1)) }

// addEntry adds any gradient to any cell. The sum is dense unless that would
// cover rows that came with Rebind and have had no gradient.
func (s *sum[A]) addEntry(place int32, e *Entry[A], factor A) {
	c := &s.cells[place]
	c.measured = false
	if e.Sparse() && c.content != dense {
		s.addRows(place, e, factor)
		return
	}
	b := &s.params.Bindings()[e.Param]
	old, _ := s.Entry(e.Param)
	switch {
	case e.Sparse() && (old.Size == b.Size || e.reach() <= old.Size):
		s.scatter(c, e, factor)
	case e.Sparse():
		s.addRows(place, asRows(&old, b), 1)
		s.addRows(place, e, factor)
	case old.reachesPast(e.Size):
		s.addRows(place, asRows(e, b), factor)
	default:
		op := kernels.OpAdd
		if c.content != dense {
			op = kernels.OpCopy
			s.resize(c, 0, e.Size)
		} else if e.Size > old.Size {
			s.Widen(e.Param, e.Size)
		}
		s.op = kernels.NewOp(op, factor)
		s.batch.AddDense(&s.op, e.Size, e.Values, c.buffer)
		s.batch.Finish(s.params.Parallelism())
		s.setContent(c, place, dense)
		if old.Sparse() {
			s.scatter(c, &old, 1)
		}
	}
}

func (s *sum[A]) Widen(param, n int) []A {
	place := int32(s.params.Place(param))
	c := &s.cells[place]
	old, _ := s.Entry(param)
	keep := 0
	if c.content == dense {
		keep = old.Size
	}
	s.resize(c, keep, n)
	s.setContent(c, place, dense)
	c.measured = false
	kernels.Fill(c.buffer[keep:], negativeZero[A]())
	if old.Sparse() {
		s.scatter(c, &old, 1)
	}
	return c.buffer
}

// resize gives a cell's buffer n elements, and keeps the first ones.
func (s *sum[A]) resize(c *cell[A], keep, n int) { s.setBuffer(c, mem.Grown(c.buffer[:keep], n)) }

// scatter adds a sparse gradient to a dense cell, on one goroutine since its index may repeat.
func (s *sum[A]) scatter(c *cell[A], e *Entry[A], factor A) {
	s.op = kernels.NewOp(kernels.OpAdd, factor)
	s.batch.AddRuns(&s.op, kernels.Runs{Size: min(len(c.buffer), e.Size), Width: e.Width, Index: e.Index}, e.Values, c.buffer).Run()
	s.batch.Reset()
}

// addRows adds to a cell's sparse sum, which it starts if the cell has none.
func (s *sum[A]) addRows(place int32, e *Entry[A], factor A) {
	c := &s.cells[place]
	if c.rows == nil {
		c.rows = new(Rows[A])
	}
	r := c.rows
	if c.content != sparse {
		s.setContent(c, place, sparse)
		r.Reset(e.Width, e.Size)
	}
	values, index := capacityOf(r.values), capacityOf(r.index)
	r.add(e, factor)
	if values != capacityOf(r.values) || index != capacityOf(r.index) {
		s.memory.Remove(values)
		s.memory.Remove(index)
		s.memory.Insert(capacityOf(r.values))
		s.memory.Insert(capacityOf(r.index))
	}
}
