package rule

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/state"
)

// mainRoot begins the names of an optimizer's own rule.
const mainRoot = "state."

// State names the rule's state as PyTorch's state_dict does.
func (e *Engine[A]) State(r *state.Registry) { e.StateUnder(r, mainRoot) }

// StateUnder is State with another beginning for the names.
func (e *Engine[A]) StateUnder(r *state.Registry, root string) {
	if e == nil {
		r.Fail(check.Uninitialized("optimizer"))
		return
	}
	if r.Foreign() {
		e.loadForeign(r, root)
	} else {
		for place := range e.states {
			r.OwnedBy(e.binding(place).Name(), state.Other, func() { e.register(r, root, place) })
		}
	}
	// The file may be of a rule with other betas, which it does not name.
	r.OnLoad(func() {
		for i, beta := range e.rule.Betas {
			e.mendPowers(i, func(c *Clock) bool { return !isPower(c.Powers[i], beta, c.Step) })
		}
	})
}

func (e *Engine[A]) prefix(root string, place int) string {
	return root + e.binding(place).Name() + "."
}

func (e *Engine[A]) register(r *state.Registry, root string, place int) {
	s, prefix := &e.states[place], e.prefix(root, place)
	e.fit(place)
	r.Tag(prefix+"rule", e.rule.Name)
	role := state.Other
	if root == mainRoot {
		role = state.StepCount
	}
	r.OwnedBy(e.binding(place).Name(), role, func() { state.Scalar(r, prefix+"step", &s.Step) })
	if n := len(e.rule.Betas); n > 0 {
		state.Tensor(r, prefix+"beta_powers", s.Powers[:n])
	}
	e.registerValues(r, prefix, place)
}

// registerValues names the rule's scalars and arrays for one parameter.
func (e *Engine[A]) registerValues(r *state.Registry, prefix string, place int) {
	s, b := &e.states[place], e.binding(place)
	for i, scalar := range e.rule.Scalars {
		state.Scalar(r, prefix+scalar.Name, &s.Scalars[i])
	}
	for i, a := range s.arrays {
		declared := &e.rule.Arrays[i]
		switch shape := declared.shapeFor(b.Shape()); {
		case shape == nil:
		case declared.BFloat16:
			bits := unsafe.Slice((*uint16)(unsafe.SliceData(a.half)), len(a.half))
			state.TensorBF16(r, prefix+declared.Name, bits, shape...)
		default:
			state.Tensor(r, prefix+declared.Name, a.full, shape...)
		}
	}
	if r.Loading() && r.Err() == nil && s.pages != nil { // A load writes to every page.
		s.useHugePages()
	}
}
