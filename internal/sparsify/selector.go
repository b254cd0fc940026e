package sparsify

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/store"
)

// blockSelector chooses the blocks to keep of one parameter's dense gradient.
// Its slices are scratch memory, valid until the next selection.
type blockSelector[A kernels.Float] struct {
	Settings

	peaks  []float64 // the largest magnitude in each block
	ranked []float64 // the peaks among which KeepTop chooses
	kept   []int     // the blocks chosen, ascending
	values []A       // their values
}

// blocks covers a dense entry block by block.
func (s *blockSelector[A]) blocks(e *store.Entry[A]) kernels.Runs {
	return kernels.Runs{Size: e.Size, Width: max(1, min(s.BlockSize, e.Size))}
}

// selectBlocks chooses by the peaks, which the caller has filled in. It returns
// the kept blocks as a sparse entry, or e itself if too few are skipped.
func (s *blockSelector[A]) selectBlocks(e store.Entry[A], scale float64) store.Entry[A] {
	threshold := s.Threshold
	if s.Adaptive {
		deviation, norm := spread(e.Values)
		threshold = min(max(0.1*deviation*scale, threshold), 0.01*norm*scale)
	}
	// The threshold is rounded as the values are, so that 0.1 does not exceed a threshold of 0.1.
	threshold = float64(kernels.Narrow[A](threshold))
	s.kept = appendAbove(s.kept[:0], s.peaks, scale, threshold)
	if s.KeepTop > 0 {
		// The last factor undoes rounding, which would make a tenth of 30 blocks 4.
		s.keepLargest(int(math.Ceil(s.KeepTop * float64(len(s.peaks)) * (1 - 0x1p-50))))
	}
	if skipped := len(s.peaks) - len(s.kept); skipped == 0 || float64(skipped)/float64(len(s.peaks)) < s.MinSparsity {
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
func spread[A kernels.Float](values []A) (deviation, norm float64) {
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
func (s *blockSelector[A]) keepLargest(n int) {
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
func (s *blockSelector[A]) gather(e *store.Entry[A]) store.Entry[A] {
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
