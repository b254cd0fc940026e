package rule

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/store"
)

// Engine runs a Rule on a view of parameters.
type Engine[A kernels.Float] struct {
	params *params.Params
	rule   Rule[A]
	states []State[A] // by place in the view
	step   Step[A]
	powers []betaPower // scratch for recomputeBetaPowers

	unsettled bool  // A load or new betas may have left spare arrays, or powers that do not fit the betas.
	undecided error // This refuses steps until SetRule has said whether spare arrays, or unapplied gradients, are wanted.
}

// Start implements Any.
func (r Rule[A]) Start(view *params.Params) (Runner, error) {
	switch {
	case view == nil:
		return nil, fmt.Errorf("%w: an optimizer needs Params, got nil", check.ErrConfig)
	case r.Invalid != nil:
		return nil, r.Invalid
	case r.Extend != nil:
		return r.Extend(New(view, r)), nil
	default:
		return New(view, r), nil
	}
}

// New is Start for a rule that is known to be valid.
func New[A kernels.Float](view *params.Params, r Rule[A]) *Engine[A] {
	view.Seal()
	e := &Engine[A]{params: view, rule: r, states: make([]State[A], view.Len())}
	arrays := make([]array[A], len(e.states)*len(r.Arrays))
	for place := range e.states {
		b := e.binding(place)
		e.states[place] = State[A]{Clock: r.newClock(), size: b.Size, nameHash: hashName(b.Name())}
		e.states[place].arrays, arrays = arrays[:len(r.Arrays)], arrays[len(r.Arrays):]
	}
	e.allocate(nil)
	return e
}

func (e *Engine[A]) binding(place int) *params.Binding {
	return &e.params.Bindings()[e.params.Index(place)]
}

// fit extends a parameter's arrays if Rebind has added rows.
func (e *Engine[A]) fit(place int) {
	if s, b := &e.states[place], e.binding(place); s.size != b.Size {
		e.grow(s, b)
	}
}

// Params returns the parameters that Step updates.
func (e *Engine[A]) Params() *params.Params { return e.params }

// StateAt returns the state of the parameter at a place in the view.
func (e *Engine[A]) StateAt(place int) *State[A] {
	e.fit(place)
	return &e.states[place]
}

// SetRule changes to other settings of the same rule. An array that comes into
// use starts afresh, unless a load has just brought it. One that goes out of use is dropped.
func (e *Engine[A]) SetRule(next Any) error {
	r := next.(Rule[A])
	if r.Fixed != e.rule.Fixed {
		return errors.Join(r.Invalid, fmt.Errorf("%w: %s", check.ErrConfig, e.rule.Fixed))
	}
	if r.Invalid != nil {
		return r.Invalid
	}
	for place := range e.states {
		e.fit(place)
	}
	old := e.rule
	e.rule = r
	e.unsettled = e.unsettled || !slices.Equal(r.Betas, old.Betas)
	e.undecided = nil
	e.allocate(old.Arrays)
	return nil
}

// Check returns the error that Step would.
func (e *Engine[A]) Check(g store.AnyGradients, lr float64) error {
	_, err := e.accept(g, lr)
	return err
}

func (e *Engine[A]) accept(g store.AnyGradients, lr float64) ([]store.Entry[A], error) {
	if e.undecided != nil {
		return nil, e.undecided
	}
	if err := cmp.Or(CheckRate(lr), Amount[A]("the learning rate", lr)); err != nil {
		return nil, err
	}
	entries, err := store.For[A](g, e.params)
	if err == nil && e.rule.Squares {
		err = g.CheckSquares(e.params, e.rule.largest())
	}
	return entries, err
}

// Amount refuses a setting that is negative, or not finite in A.
func Amount[A kernels.Float](name string, x float64) error {
	if x >= 0 && x <= kernels.Max[A]() {
		return nil
	}
	if err := check.Amount(name, x); err != nil {
		return err
	}
	return fmt.Errorf("%w: %s must be within the range of the element type, got %v", check.ErrConfig, name, x)
}

// largest returns the largest number that all of the rule's arrays can hold.
func (r *Rule[A]) largest() float64 {
	if slices.ContainsFunc(r.Arrays, func(a Array) bool { return a.BFloat16 }) {
		return kernels.MaxBFloat16
	}
	return kernels.Max[A]()
}

// Step advances the clocks of the parameters that g covers, and runs the rule's passes.
func (e *Engine[A]) Step(g store.AnyGradients, lr float64) error {
	entries, err := e.accept(g, lr)
	if err != nil {
		return err
	}
	if e.unsettled {
		e.recomputeBetaPowers()
		e.dropSpares()
		e.unsettled = false
	}
	s := e.begin(entries, g.Scale(), lr)
	e.advanceClocks(s.Updates, lr)
	s.run(e.rule.Passes...)
	return nil
}

// Preview runs passes that read the rule's state without taking a step.
func (e *Engine[A]) Preview(g store.AnyGradients, passes ...Pass[A]) error {
	entries, err := store.For[A](g, e.params)
	if err == nil {
		e.begin(entries, g.Scale(), 0).run(passes...)
	}
	return err
}

// begin lists the parameters that have a gradient, and readies their state.
func (e *Engine[A]) begin(entries []store.Entry[A], scale, lr float64) *Step[A] {
	s, bindings := &e.step, e.params.Bindings()
	s.Params, s.Entries, s.Scale, s.LR = e.params, entries, scale, lr
	most := min(len(entries), len(e.states))
	updates, n := slices.Grow(s.Updates, most)[:most], 0
	for place, entry := range store.Within(e.params, entries) {
		state, b := &e.states[place], &bindings[entry.Param]
		if state.size != b.Size {
			e.grow(state, b)
		}
		if state.pages != nil {
			state.touch(&entry.Runs)
		}
		u := &updates[n]
		u.State, u.Param, u.Weights, u.Grad = state, b, params.Data[A](b), entry
		n++
	}
	s.Updates = updates[:n]
	return s
}
