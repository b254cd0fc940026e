package store

import (
	"math"

	"github.com/gradfold/gradfold/internal/kernels"
)

// What package allreduce needs to make one sum of several processes' sums.

// Drop empties one parameter's sum.
func (s *Sum[A]) Drop(param int) { s.cells[param].content = absent }

// Widen makes one parameter's sum dense over n elements, which must cover what
// it holds, and returns them for the caller to change.
func (s *Sum[A]) Widen(param, n int) []A {
	c := &s.cells[param]
	old, _ := s.Entry(param)
	keep := 0
	if c.content == dense {
		keep = old.Size
	}
	s.resize(c, keep, n)
	c.content, c.measured = dense, false
	kernels.Fill(c.buffer[keep:], A(math.Copysign(0, -1)))
	if old.Sparse() {
		s.scatter(c, &old, 1)
	}
	return c.buffer
}
