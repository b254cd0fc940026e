package opt

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// sieve picks one parameter's blocks, and keeps what it holds back.
type sieve[A grad.Float] struct {
	width     int
	threshold float64
	feedback  bool // whether what it skips is held back

	residual []A
	holding  bool // if not, residual is only memory
	stats    sieveStats

	// The update that is planned. Nothing above changes until it is committed.
	work   []A // the gradient, scale applied, plus the residual
	peaks  []float64
	ranked []float64
	kept   []int
	values []A
}

// blocks covers a dense entry block by block.
func (s *sieve[A]) blocks(e *store.Entry[A]) kernels.Runs {
	return kernels.Runs{Size: e.Size, Width: max(1, min(s.width, e.Size))}
}

// extendResidual gives it at least n elements, as rows may have been added.
func (s *sieve[A]) extendResidual(n int) {
	if before := len(s.residual); n > before {
		s.residual = mem.Grown(s.residual, n)
		clear(s.residual[before:])
	}
}

// pick fills kept from peaks, and returns the entry to pass on.
func (s *sieve[A]) pick(cfg *SparseConfig, e store.Entry[A], scale float64) store.Entry[A] {
	threshold := s.threshold
	if cfg.Adaptive {
		deviation, norm := spread(e.Values)
		threshold = min(max(0.1*deviation*scale, threshold), 0.01*norm*scale)
	}
	// Rounded as the values are, so that 0.1 does not exceed a threshold of 0.1.
	threshold = float64(kernels.Narrow[A](threshold))
	if s.kept = appendAbove(s.kept[:0], s.peaks, scale, threshold); cfg.KeepTop > 0 {
		// Without the allowance, a share of 0.1 of 30 blocks would be 4.
		s.keepLargest(int(math.Ceil(cfg.KeepTop * float64(len(s.peaks)) * (1 - 0x1p-50))))
	}
	if skipped := len(s.peaks) - len(s.kept); skipped == 0 || float64(skipped)/float64(len(s.peaks)) < cfg.MinSparsity {
		return e
	}
	return s.gather(&e)
}

// appendAbove appends the blocks whose peak, scaled, exceeds the threshold.
func appendAbove(kept []int, peaks []float64, scale, threshold float64) []int {
	for block, peak := range peaks {
		if peak*scale > threshold {
			kept = append(kept, block)
		}
	}
	return kept
}

// spread returns the standard deviation and the norm of values.
func spread[A grad.Float](values []A) (deviation, norm float64) {
	n, squares, factor := float64(max(1, len(values))), kernels.Squares(values, 1), A(1)
	exp := store.Rescaling[A](squares)
	if exp != 0 {
		factor = A(math.Ldexp(1, -exp))
		squares = kernels.Squares(values, factor)
	}
	mean := kernels.Total(values, factor) / n
	return math.Ldexp(math.Sqrt(max(0, squares/n-float64(mean*mean))), exp), math.Ldexp(math.Sqrt(squares), exp)
}

// keepLargest cuts kept to n blocks. Among equals, the first ones stay.
func (s *sieve[A]) keepLargest(n int) {
	if len(s.kept) <= n {
		return
	}
	s.ranked = s.ranked[:0]
	for _, block := range s.kept {
		s.ranked = append(s.ranked, s.peaks[block])
	}
	cutoff, above := nthLargest(s.ranked, n)
	equals := n - above
	s.kept = slices.DeleteFunc(s.kept, func(block int) bool {
		if s.peaks[block] == cutoff {
			equals--
			return equals < 0
		}
		return s.peaks[block] < cutoff
	})
}

// nthLargest returns the nth largest of xs, which are positive, and how many
// exceed it. It narrows xs down a byte at a time, since positive floats are
// ordered as their bits are: linear time for any input, where a sort is not.
func nthLargest(xs []float64, n int) (nth float64, above int) {
	for shift := 56; shift >= 0 && len(xs) > 1; shift -= 8 {
		var counts [256]int
		for _, x := range xs {
			counts[byte(math.Float64bits(x)>>shift)]++
		}
		digit := byte(255)
		for ; above+counts[digit] < n; digit-- {
			above += counts[digit]
		}
		xs = slices.DeleteFunc(xs, func(x float64) bool { return byte(math.Float64bits(x)>>shift) != digit })
	}
	return xs[0], above
}

// gather returns the kept blocks of a dense entry as a sparse one.
func (s *sieve[A]) gather(e *store.Entry[A]) store.Entry[A] {
	out := store.Entry[A]{Runs: s.blocks(e), Param: e.Param}
	s.values = mem.Grown(s.values[:0], len(s.kept)*out.Width)
	out.Index, out.Values = s.kept, s.values
	for run := range out.Index {
		offset, values := out.Run(run)
		copy(values, e.Values[offset:])
	}
	out.ClearPadding()
	return out
}

// holdBack makes the residual what work has beyond the entry that was passed on.
func (s *sieve[A]) holdBack(passed *store.Entry[A]) {
	covered := len(s.work)
	if !s.holding || len(s.residual) <= covered {
		s.holding = false
	} else { // a gradient from before the parameter grew leaves the newer rows held
		s.work = mem.Grown(s.work, len(s.residual))
		copy(s.work[covered:], s.residual[covered:])
	}
	if passed.Sparse() && s.feedback {
		for run := range passed.Index {
			offset, n := passed.At(run)
			clear(s.work[offset:][:n])
		}
		s.holding = true
	} else if s.holding {
		clear(s.work[:covered])
	}
	if s.holding {
		s.residual, s.work = s.work, s.residual
	}
}

func (s *sieve[A]) state(r *state.Registry, prefix string, b *store.Binding[A]) {
	s.stats.state(r, prefix, kernels.CeilDiv(b.Size, s.width))
	var holding uint8
	if s.holding {
		holding = 1
	}
	holding = state.Value(r, prefix+"holding", holding)
	r.OnLoad(func() { s.holding = holding != 0 })
	if holding != 0 {
		s.extendResidual(b.Size)
		state.Tensor(r, prefix+"residual", s.residual, b.Shape()...)
	}
}
