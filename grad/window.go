package grad

import (
	"fmt"
	"math"

	"github.com/gradfold/gradfold/state"
)

// window is the counts that go with an accumulator's sums.
type window struct {
	pending int
	weight  float64
	closed  int // windows that Take has returned

	// The sums hold Σ(w/unit)·g in mode Mean, where unit is a power of two near
	// the weights. That rounds as Σwg does, but a weight of a million tokens or
	// of 1e-50 cannot push a float32 sum out of range. In the other modes unit is
	// 1. It is 0 while the window has no weight.
	unit float64
}

// maxFactor is how far a weight may exceed the unit before the unit is raised.
const maxFactor = 16

// unitFor returns the least power of two that is not below weight, if there is one.
func unitFor(weight float64) float64 {
	fraction, exp := math.Frexp(weight)
	if fraction == 0.5 {
		return weight
	}
	return math.Ldexp(1, min(exp, 1023))
}

// with returns the window after one more micro-batch, and the factor for its gradient.
func (w window) with(weight float64, mode Mode) (next window, factor float64) {
	w.pending++
	w.weight += weight
	switch {
	case weight == 0:
		return w, 0
	case mode != Mean:
		w.unit = 1
		return w, 1
	case weight > w.unit*maxFactor:
		w.unit = unitFor(weight)
	}
	return w, weight / w.unit
}

// rescales reports whether the sums must change units to become those of next.
func (w *window) rescales(next *window) bool { return w.unit != 0 && next.unit != w.unit }

// scale returns what turns the sums into the window's gradient, before clipping.
func (w *window) scale(cfg *Config) float64 {
	scale := cfg.Scale
	if scale == 0 {
		scale = 1
	}
	if cfg.Mode == Sum {
		return scale
	}
	return scale / (w.weight / w.unit)
}

// state returns the window that is being saved or loaded.
func (w *window) state(r *state.Registry, prefix string, mode Mode) window {
	stored := window{
		pending: state.Value(r, prefix+"pending", w.pending),
		weight:  state.Value(r, prefix+"weight", w.weight),
		closed:  state.Value(r, prefix+"windows", w.closed),
		unit:    state.Value(r, prefix+"unit", w.unit),
	}
	sound := func(x float64) bool { return x >= 0 && x <= math.MaxFloat64 && (x > 0) == (stored.weight > 0) }
	if stored.pending < 0 || stored.closed < 0 || !sound(stored.weight) || !sound(stored.unit) {
		r.Fail(fmt.Errorf("the counts of the window make no sense: %+v", stored))
	}
	// The mode is no state, but it says what the sums mean.
	if stored.weight > 0 {
		r.Tag(prefix+"mode", mode.String())
	}
	return stored
}
