package rule

import (
	"fmt"
	"unsafe"

	"github.com/gradfold/gradfold/state"
)

// mainRoot begins the names of an optimizer's own rule.
const mainRoot = "state."

// State names the rule's state as PyTorch's state_dict does.
func (e *Engine[A]) State(r *state.Registry) {
	e.StateUnder(r, mainRoot)
	for place := 0; r.Loading() && place < len(e.states); place++ {
		watchPending(r, e.binding(place).Name(), &e.undecided)
	}
}

// StateUnder is State with another beginning for the names.
func (e *Engine[A]) StateUnder(r *state.Registry, root string) {
	r.OnLoad(func() {
		e.dropSpares()
		e.unsettled = true // The file may be of a rule with other betas, which it does not name.
		for place := range e.states {
			e.states[place].changes = [maxBetas]int{}
		}
	})
	if r.Foreign() {
		e.loadPyTorch(r, root)
	} else {
		for place := range e.states {
			r.OwnedBy(e.binding(place).Name(), state.Other, func() { e.register(r, root, place) })
		}
	}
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
		s.registerChanges(r, prefix+"beta_changes")
	}
	e.registerValues(r, prefix, place)
	e.registerSpares(r, prefix, place)
}

// registerValues names the rule's scalars and arrays for one parameter.
func (e *Engine[A]) registerValues(r *state.Registry, prefix string, place int) {
	s, b := &e.states[place], e.binding(place)
	for i, scalar := range e.rule.Scalars {
		if scalar.Optional && r.Loading() && !r.Has(prefix+scalar.Name) {
			r.OnLoad(func() { s.Scalars[i] = scalar.Initial })
		} else {
			state.Scalar(r, prefix+scalar.Name, &s.Scalars[i])
		}
	}
	for i := range s.arrays {
		if declared := &e.rule.Arrays[i]; !declared.Unused {
			s.arrays[i].register(r, prefix, declared, b.Shape())
		}
	}
	if r.Loading() && r.Err() == nil && s.pages != nil { // A load writes to every page.
		s.useHugePages()
	}
}

func (a *array[A]) register(r *state.Registry, prefix string, declared *Array, paramShape []int) {
	switch shape := declared.shapeFor(paramShape); {
	case shape == nil:
	case declared.BFloat16:
		bits := unsafe.Slice((*uint16)(unsafe.SliceData(a.half)), len(a.half))
		state.TensorBF16(r, prefix+declared.Name, bits, shape...)
	default:
		state.Tensor(r, prefix+declared.Name, a.full, shape...)
	}
}

// registerSpares names the arrays that a file has and the settings do not use. A file
// holds no settings, so the program may turn them on again only after the load.
func (e *Engine[A]) registerSpares(r *state.Registry, prefix string, place int) {
	s, b := &e.states[place], e.binding(place)
	for i := range e.rule.Arrays {
		declared := &e.rule.Arrays[i]
		switch {
		case !r.Loading() && s.spare != nil && s.spare[i].len() > 0:
			s.spare[i].extend(declared, length(declared, b), false)
			s.spare[i].register(r, prefix, declared, b.Shape())
		case declared.Unused && r.Has(prefix+declared.Name):
			var loaded array[A]
			loaded.extend(declared, length(declared, b), false)
			loaded.register(r, prefix, declared, b.Shape())
			r.OnLoad(func() { e.keepSpare(s, i, loaded, prefix+declared.Name) })
		}
	}
}

func (e *Engine[A]) keepSpare(s *State[A], number int, loaded array[A], name string) {
	if s.spare == nil {
		s.spare = make([]array[A], len(s.arrays))
	}
	s.spare[number] = loaded
	if e.undecided == nil {
		e.undecided = fmt.Errorf("%w: it has %q, which the rule's settings do not use; before the next step, call SetConfig "+
			"with the settings of the saved run to keep that state, or with the present ones to drop it", state.ErrMismatch, name)
	}
}

func (e *Engine[A]) dropSpares() {
	for place := range e.states {
		e.states[place].spare = nil
	}
	e.undecided = nil
}
