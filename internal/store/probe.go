package store

import "github.com/gradfold/gradfold/internal/kernels"

// A probe is the first micro-batch of a window, measured by itself for the noise
// scale. Its squares are summed by the passes that add it, wherever those can.

// recordProbe notes the squares of a cell that holds only the probe's gradients.
func (s *sum[A]) recordProbe(place int32) {
	c := &s.cells[place]
	if !c.measured {
		e, _ := s.Entry(c.def.Index)
		c.squares, c.measured = kernels.Squares(e.Values, 1), true
	}
	s.probed[place] = c.squares
}

// finishProbe adds up the records in the order of the parameters, so that the
// total does not depend on the pass that made each, and clears them.
func (s *sum[A]) finishProbe() {
	s.sortUsed()
	s.probeSquares = 0
	for _, place := range s.used {
		s.probeSquares += s.probed[place]
		s.probed[place] = 0
	}
}

func (s *sum[A]) ProbeSquares() float64 { return s.probeSquares }
