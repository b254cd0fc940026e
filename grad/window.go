package grad

import (
	"fmt"
	"math"

	"github.com/gradfold/gradfold/internal/allreduce"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/store"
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

	probe  allreduce.Probe // under TrackNoise
	others int             // the other processes that AllReduce has joined it with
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

// begin counts one more micro-batch in w, and begins it in the plan.
func (w *window) begin(p store.Plan, weight float64, cfg *Config, goal goal) error {
	if err := check.Amount("the weight", weight); err != nil {
		return err
	}
	if w.weight+weight > math.MaxFloat64 {
		return fmt.Errorf("%w: the weight %v overflows the window's sum of %v", ErrConfig, weight, w.weight)
	}
	first, oldUnit, factor := w.weight == 0, w.unit, 1.0
	w.pending++
	w.weight += weight
	ready := goal.reachedBy(w)
	if weight == 0 {
		p.Begin(store.Weighting{Masked: true, Measure: ready})
		return nil
	}
	if cfg.Mode == Mean {
		if weight > w.unit*maxFactor {
			w.unit = unitFor(weight)
		}
		factor = weight / w.unit
	} else {
		w.unit = 1
	}
	probe := first && cfg.tracksNoise()
	if probe {
		w.probe = allreduce.Probe{Count: 1, Weight: weight}
	}
	p.Begin(store.Weighting{Factor: factor, Unit: w.unit, Measure: ready, Probe: probe, Rescale: !first && oldUnit != w.unit, Ratio: oldUnit / w.unit})
	return nil
}

// scale returns what turns the sums into the window's gradient, before clipping.
func (w *window) scale(cfg *Config) float64 {
	if cfg.Mode == Sum {
		return cfg.scale()
	}
	return cfg.scale() / (w.weight / w.unit)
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
	// The mode is a setting, but sums that were made in one mode mean nothing in another.
	if stored.weight > 0 {
		r.Tag(prefix+"mode", mode.String())
	}
	return stored
}
