package rule

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/state"
)

// This file loads the state that PyTorch keeps. That has no tag to name the rule
// and no powers of β, and lacks the parameters that never had a gradient.

// pyTorchNames is all that PyTorch's rules keep for a parameter, besides "step".
var pyTorchNames = []string{
	"acc_delta", "col_var", "exp_avg", "exp_avg_sq", "exp_inf", "grad_avg", "max_exp_avg_sq",
	"momentum_buffer", "mu_product", "row_var", "square_avg", "sum", "variance",
}

// countsNoSteps lists the rules for which PyTorch keeps no "step". At most they ask
// whether a step is the first. Lion is here for the lion-pytorch package.
var countsNoSteps = []string{"sgd", "muon", "lion"}

// names returns those of the scalars and arrays that the rule keeps for a parameter.
func (e *Engine[A]) names(place int) (names []string) {
	for _, scalar := range e.rule.Scalars {
		names = append(names, scalar.Name)
	}
	for i := range e.rule.Arrays {
		if a := &e.rule.Arrays[i]; !a.Unused && a.shapeFor(e.binding(place).Shape()) != nil {
			names = append(names, a.Name)
		}
	}
	return names
}

// anyStored reports whether the file has state for any parameter of the whole set. Those
// outside the view count, since all of one group's parameters may have had no gradient.
func (e *Engine[A]) anyStored(r *state.Registry, root string) bool {
	return slices.ContainsFunc(e.params.Bindings(), func(b params.Binding) bool {
		return hasAny(r, root+b.Name()+".", pyTorchNames)
	})
}

// hasAny reports whether the file has "step", or any of the names, under a prefix.
func hasAny(r *state.Registry, prefix string, names []string) bool {
	return r.Has(prefix+"step") || slices.ContainsFunc(names, func(name string) bool { return r.Has(prefix + name) })
}

// loadPyTorch loads from a file that gradfold did not write.
func (e *Engine[A]) loadPyTorch(r *state.Registry, root string) {
	// A file of weights alone must not pass for a run in which no parameter had a gradient.
	anyStored := e.anyStored(r, root)
	for place := range e.states {
		s, prefix, names := &e.states[place], e.prefix(root, place), e.names(place)
		if r.Has(prefix + "rule") { // The file is one of ours that was edited.
			e.register(r, root, place)
			continue
		}
		for _, name := range pyTorchNames {
			if !slices.Contains(names, name) && r.Has(prefix+name) {
				r.Fail(fmt.Errorf("the file has %q, which %s does not keep with these settings: it is of another rule", prefix+name, e.rule.Name))
			}
		}
		e.fit(place)
		if !hasAny(r, prefix, names) && (anyStored || len(names) == 0) {
			r.OnLoad(func() { e.reset(s) })
			continue
		}
		e.registerValues(r, prefix, place)
		step := 1
		if r.Has(prefix+"step") || !slices.Contains(countsNoSteps, e.rule.Name) {
			step = state.Value(r, prefix+"step", s.Step)
		}
		if step < 0 {
			r.Fail(fmt.Errorf("%q is %d, and must not be negative", prefix+"step", step))
		}
		// The next step finds that these powers do not fit the count, and computes them.
		r.OnLoad(func() { s.Step, s.Powers = step, e.rule.newClock().Powers })
	}
}

// reset gives a parameter the state that it has before its first gradient.
func (e *Engine[A]) reset(s *State[A]) {
	s.Clock = e.rule.newClock()
	for i, a := range s.arrays {
		clear(a.half)
		clear(a.full)
		initialize(&e.rule.Arrays[i], a.full)
	}
}
