package store

import (
	"math"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

// Add adds factor times the staged gradients. With measure, the same pass also
// sums the squares of the results, so that the norm costs no pass of its own.
func (s *Sum[A]) Add(factor A, measure bool) {
	fresh := s.allocate()
	s.first, s.next = kernels.NewOp(kernels.OpCopy, factor), kernels.NewOp(kernels.OpAdd, factor)
	if measure {
		s.first.Kernel, s.next.Kernel = kernels.OpCopySquares, kernels.OpAddSquares
	}

	// The usual gradients go in one batch: dense, and alone in their cells.
	s.rest = s.rest[:0]
	for i := range s.staged {
		e := &s.staged[i]
		if c := &s.cells[e.Param]; e.Sparse() || c.repeated || !c.takes(e.Size) {
			s.rest = append(s.rest, i)
		} else {
			s.queue(e.Param, e.Values)
		}
	}
	if !measure {
		s.first.Kernel = kernels.CopyOf[A](s.batch.Elements())
	}
	s.runQueued(measure)

	// Dense ones come first, so that a tied embedding needs no sparse sum.
	for _, wantSparse := range [...]bool{false, true} {
		for _, i := range s.rest {
			if e := &s.staged[i]; e.Sparse() == wantSparse {
				s.addAlone(e, factor)
			}
		}
	}
	if s.Unstage(); fresh {
		s.staged = nil // from now on, few come this way
	}
}

// takes reports whether the cell is ready for a dense gradient of n elements.
func (c *cell[A]) takes(n int) bool {
	return len(c.buffer) == n && n > 0 && c.content != sparse
}

// queue puts a dense gradient in the batch. It will overwrite a cell that is not dense.
func (s *Sum[A]) queue(param int, values []A) {
	c := &s.cells[param]
	s.batch.AddDense(s.opFor(c), len(values), values, c.buffer)
	s.queued = append(s.queued, int32(param))
}

func (s *Sum[A]) opFor(c *cell[A]) *kernels.Op[A] {
	if c.content == dense {
		return &s.next
	}
	return &s.first
}

func (s *Sum[A]) runQueued(measure bool) {
	s.batch.Run(s.params.Parallelism())
	results := s.batch.Results()
	for _, param := range s.queued {
		c := &s.cells[param]
		if c.content, c.measured = dense, measure; measure {
			c.squares = results.Next(len(c.buffer))
		}
	}
	s.batch.Reset()
	s.queued = s.queued[:0]
}

// allocate gives a buffer to the cells that get their first dense gradient, and
// reports whether there were any.
func (s *Sum[A]) allocate() bool {
	var sizes []int
	for i := range s.staged {
		if e := &s.staged[i]; !e.Sparse() && e.Size > 0 && cap(s.cells[e.Param].buffer) == 0 {
			if sizes == nil {
				sizes = make([]int, len(s.cells))
			}
			sizes[e.Param] = max(sizes[e.Param], e.Size)
		}
	}
	if sizes == nil {
		return false
	}
	for i, buffer := range mem.Carve[A](sizes) {
		if len(buffer) > 0 {
			s.cells[i].buffer, s.ownedStale = buffer, true
		}
	}
	return true
}

// resize gives a cell's buffer n elements, and keeps the first ones.
func (s *Sum[A]) resize(c *cell[A], keep, n int) {
	s.ownedStale = s.ownedStale || n > cap(c.buffer)
	c.buffer = mem.Grown(c.buffer[:keep], n)
}

// addAlone adds any gradient to any cell. The sum is dense unless that would
// cover rows that came with Rebind and have had no gradient.
func (s *Sum[A]) addAlone(e *Entry[A], factor A) {
	c, b := &s.cells[e.Param], &s.params.Bindings()[e.Param]
	old, _ := s.Entry(e.Param)
	c.measured = false
	switch {
	case !e.Sparse() && c.content == sparse && e.Size < old.reach():
		s.addRows(c, e.asRows(b), factor)
	case !e.Sparse():
		if c.content != dense {
			s.resize(c, 0, e.Size)
		} else if e.Size > old.Size {
			s.resize(c, old.Size, e.Size)
			kernels.Fill(c.buffer[old.Size:], A(math.Copysign(0, -1)))
		}
		s.queue(e.Param, e.Values)
		s.runQueued(false)
		if old.Sparse() {
			s.scatter(c, &old, 1)
		}
	case c.content != dense:
		s.addRows(c, e, factor)
	case old.Size == b.Size || e.reach() <= old.Size:
		s.scatter(c, e, factor)
	default:
		s.addRows(c, old.asRows(b), 1)
		s.addRows(c, e, factor)
	}
}

// scatter adds a sparse gradient to a dense cell, on one goroutine since its
// index may repeat.
func (s *Sum[A]) scatter(c *cell[A], e *Entry[A], factor A) {
	s.other = kernels.NewOp(kernels.OpAdd, factor)
	s.batch.AddRuns(&s.other, kernels.Runs{Size: min(len(c.buffer), e.Size), Width: e.Width, Index: e.Index}, e.Values, c.buffer).Run()
	s.batch.Reset()
}

// addRows adds to a cell's sparse sum, which it starts if the cell has none.
func (s *Sum[A]) addRows(c *cell[A], e *Entry[A], factor A) {
	if c.rows == nil {
		c.rows = new(Rows[A])
	}
	r := c.rows
	if c.content != sparse {
		c.content = sparse
		r.Reset(e.Width, e.Size)
	}
	values, keys := spanOf(r.values[:0], 0), spanOf(r.slots.keys[:0], 0)
	r.add(e, factor)
	if values != spanOf(r.values[:0], 0) || keys != spanOf(r.slots.keys[:0], 0) {
		s.ownedStale = true
	}
}
