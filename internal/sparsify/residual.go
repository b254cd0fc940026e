package sparsify

import (
	"math"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// residual is what has been held back of one parameter's gradients.
type residual[A kernels.Float] struct {
	// values is shorter than a parameter that has grown, and the rest counts as
	// zeros. No result may depend on its length, which a save or a load extends.
	values []A
	held   bool // Without this, values is only spare memory.

	// sum is the planned gradient, scaled, plus the residual. It trades places with
	// values on a commit, so that a refused step leaves the residual as it was.
	sum []A
}

// extend gives the residual at least n elements.
func (r *residual[A]) extend(n int) {
	if before := len(r.values); n > before {
		r.values = mem.Grown(r.values, n)
		clear(r.values[before:])
	}
}

// addUpTo adds to sum the elements of the residual whose magnitude is within a limit.
func (r *residual[A]) addUpTo(limit float64) {
	for i, x := range r.values[:len(r.sum)] {
		if math.Abs(float64(x)) <= limit {
			r.sum[i] += x
		}
	}
}

// peakUpTo returns the largest magnitude that addUpTo adds.
func (r *residual[A]) peakUpTo(limit float64) (peak float64) {
	for _, x := range r.values[:len(r.sum)] {
		if magnitude := math.Abs(float64(x)); magnitude <= limit {
			peak = max(peak, magnitude)
		}
	}
	return peak
}

// commit makes the residual what sum has beyond the entry that was passed on, or
// nothing unless holdBack is set.
func (r *residual[A]) commit(passed *store.Entry[A], holdBack bool) {
	// A gradient from before the parameter grew leaves the residual of the newer rows held.
	covered := len(r.sum)
	r.held = r.held && len(r.values) > covered && kernels.Peak(r.values[covered:]) > 0
	if r.held {
		r.sum = mem.Grown(r.sum, len(r.values))
		copy(r.sum[covered:], r.values[covered:])
	}
	if passed.Sparse() && holdBack {
		for run := range passed.Index {
			offset, n := passed.At(run)
			clear(r.sum[offset:][:n])
		}
		r.held = true
	} else if r.held {
		clear(r.sum[:covered])
	}
	if r.held {
		r.values, r.sum = r.sum, r.values
	}
}

func (r *residual[A]) state(registry *state.Registry, prefix string, b *params.Binding) {
	var held uint8
	if r.held {
		held = 1
	}
	held = state.Value(registry, prefix+"holding", held)
	registry.OnLoad(func() { r.held = held != 0 })
	if held != 0 {
		r.extend(b.Size)
		rule.TakePending(registry, prefix+"residual")
		state.Tensor(registry, prefix+"residual", r.values, b.Shape()...)
	}
}
