package grad

import (
	"cmp"
	"iter"

	"github.com/gradfold/gradfold/internal/kernels"
)

// Entry is one parameter's part of [Gradients], without the scale. Do not
// change its slices.
type Entry[A Float] struct {
	_     [0]func()
	Param Param[A, Dyn]

	// Width is 0 for a dense entry. Otherwise Values holds a run of Width
	// elements for each Index, and no index repeats.
	Width  int
	Index  []int
	Values []A

	size int // of the parameter, when the gradient was made
}

// Runs yields each run's offset in the parameter's flat data, and its values
// without padding. A dense entry is one run, so one loop serves both kinds.
func (e Entry[A]) Runs() iter.Seq2[int, []A] {
	return func(yield func(int, []A) bool) {
		if e.Width <= 0 {
			yield(0, e.Values)
			return
		}
		runs := kernels.Runs{Size: cmp.Or(e.size, len(e.Param.Data())), Width: e.Width, Index: e.Index}
		for run := range min(len(e.Index), len(e.Values)/e.Width) {
			if offset, n := runs.At(run); offset >= 0 && n > 0 && !yield(offset, e.Values[run*e.Width:][:n]) {
				return
			}
		}
	}
}
