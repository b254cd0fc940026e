package rule

import (
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/store"
)

// Engine runs a Rule on a view of parameters. The methods of a nil Engine fail.
type Engine[A kernels.Float] struct {
	params *store.Params[A]
	rule   Rule[A]
	states []State[A] // by place in the view
	step   Step[A]
	powers []betaPower // scratch for recomputeBetaPowers

	checkPowers bool  // A load or new betas may have left powers that do not fit the betas.
	hasSpares   bool  // A load has brought arrays that the settings do not use.
	undecided   error // This refuses steps until SetRule has said whether those are wanted.
}

// New seals the parameters, and allocates the rule's state for them.
func New[A kernels.Float](ps *grad.Params[A], r Rule[A]) (*Engine[A], error) {
	if ps == nil {
		return nil, fmt.Errorf("%w: an optimizer needs Params, got nil", check.ErrConfig)
	}
	if r.Invalid != nil {
		return nil, r.Invalid
	}
	ps.Seal()
	params := (*store.Params[A])(ps)
	e := &Engine[A]{params: params, rule: r, states: make([]State[A], params.Len())}
	arrays := make([]array[A], len(e.states)*len(r.Arrays))
	for place := range e.states {
		b := e.binding(place)
		e.states[place] = State[A]{Clock: r.newClock(), size: b.Size, nameHash: hashName(b.Name())}
		e.states[place].arrays, arrays = arrays[:len(r.Arrays)], arrays[len(r.Arrays):]
	}
	e.allocate(nil)
	return e, nil
}

func (e *Engine[A]) binding(place int) *store.Binding[A] {
	return &e.params.Bindings()[e.params.Index(place)]
}

// fit extends a parameter's arrays if Rebind has added rows.
func (e *Engine[A]) fit(place int) {
	if s, b := &e.states[place], e.binding(place); s.size != b.Size {
		e.grow(s, b)
	}
}

// Params returns the parameters that Step updates.
func (e *Engine[A]) Params() *grad.Params[A] {
	if e == nil {
		return nil
	}
	return (*grad.Params[A])(e.params)
}

// All yields each parameter of the view with its state.
func (e *Engine[A]) All() iter.Seq2[*store.Binding[A], *State[A]] {
	return func(yield func(*store.Binding[A], *State[A]) bool) {
		for place := range e.states {
			e.fit(place)
			if !yield(e.binding(place), &e.states[place]) {
				return
			}
		}
	}
}

// StateAt returns the state of the parameter at a place in the view.
func (e *Engine[A]) StateAt(place int) *State[A] { return &e.states[place] }

// SetRule changes to other settings of the same rule. An array that comes into
// use starts afresh, unless a load has just brought it. One that goes out of use is dropped.
func (e *Engine[A]) SetRule(r Rule[A]) error {
	switch {
	case e == nil:
		return check.Uninitialized("optimizer")
	case r.Invalid != nil:
		return r.Invalid
	}
	for place := range e.states {
		e.fit(place)
	}
	old := e.rule
	e.rule = r
	e.checkPowers = e.checkPowers || !slices.Equal(r.Betas, old.Betas)
	e.undecided = nil
	e.allocate(old.Arrays)
	return nil
}

// Check returns the error that Step would.
func (e *Engine[A]) Check(g *grad.Gradients[A], lr float64) error {
	_, err := e.accept((*store.Gradients[A])(g), lr)
	return err
}

func (e *Engine[A]) accept(g *store.Gradients[A], lr float64) ([]store.Entry[A], error) {
	if e == nil {
		return nil, check.Uninitialized("optimizer")
	}
	if e.undecided != nil {
		return nil, e.undecided
	}
	if math.IsNaN(lr) {
		return nil, CheckRate(lr)
	}
	if err := Amount[A]("the learning rate", lr); err != nil {
		return nil, err
	}
	entries, err := g.For(e.params)
	if err == nil && e.rule.Squares {
		err = g.CheckSquaresWithin(e.params, e.rule.largest())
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
func (e *Engine[A]) Step(g *grad.Gradients[A], lr float64) error {
	entries, err := e.accept((*store.Gradients[A])(g), lr)
	if err != nil {
		return err
	}
	if e.checkPowers {
		e.recomputeBetaPowers()
	}
	if e.hasSpares {
		e.dropSpares()
	}
	s := e.begin(entries, g.Scale(), lr)
	e.advanceClocks(s.Updates, lr)
	s.run(e.rule.Passes...)
	return nil
}

// Preview runs passes that read the rule's state without taking a step.
func (e *Engine[A]) Preview(g *grad.Gradients[A], passes ...Pass[A]) error {
	entries, err := (*store.Gradients[A])(g).For(e.params)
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
	for place, entry := range e.params.Within(entries) {
		state, b := &e.states[place], &bindings[entry.Param]
		if state.size != b.Size {
			e.grow(state, b)
		}
		if state.pages != nil {
			state.touch(&entry.Runs)
		}
		u := &updates[n]
		u.State, u.Param, u.Grad, u.Place = state, b, entry, place
		n++
	}
	s.Updates = updates[:n]
	return s
}
