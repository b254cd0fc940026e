package gemm

import (
	"slices"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

// unmeasured marks a sum of squares that has not been taken.
const unmeasured = -1

// blockSquares sums the squares of a contiguous result in the kernels' blocks of
// elements, so that the total depends on no plan.
type blockSquares[A Float] struct {
	data []A
	sums []float64 // for each block
}

func (s *blockSquares[A]) start(c *operand[A]) {
	s.data = unsafe.Slice(c.first, c.rows*c.cols)
	n := kernels.CeilDiv(len(s.data), kernels.Block)
	s.sums = slices.Grow(s.sums[:0], n)[:n]
	for i := range s.sums {
		s.sums[i] = unmeasured
	}
}

func (s *blockSquares[A]) end(block int) int { return min((block+1)*kernels.Block, len(s.data)) }

func (s *blockSquares[A]) measure(block int) {
	s.sums[block] = kernels.Squares(s.data[block*kernels.Block:s.end(block)], 1)
}

// finish measures the blocks that no worker had to itself, and returns the total.
func (s *blockSquares[A]) finish() (total float64) {
	for block := range s.sums {
		if s.sums[block] == unmeasured {
			s.measure(block)
		}
		total += s.sums[block]
	}
	s.data = nil
	return total
}

// measurement follows one worker through its elements, and measures each block
// as soon as it is complete, while it is still in the cache.
type measurement[A Float] struct {
	squares *blockSquares[A]
	next    int // block
}

// from returns the measurement for a worker whose elements start at first.
func (s *blockSquares[A]) from(first int) measurement[A] {
	return measurement[A]{s, kernels.CeilDiv(first, kernels.Block)}
}

// reach says that the worker's elements before end have their final values.
func (m *measurement[A]) reach(end int) {
	for ; m.next < len(m.squares.sums) && m.squares.end(m.next) <= end; m.next++ {
		m.squares.measure(m.next)
	}
}
