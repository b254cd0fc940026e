package rule

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/exact"
	"github.com/gradfold/gradfold/state"
)

// When a β changes, its power becomes βᵗ for all t steps so far, as in PyTorch. Repeating
// the running product gives the very bits of a run that always had that β, but takes t
// multiplications. Where changes come too often for that, the power is found by squaring.

const (
	// productsPerStep is how many multiplications each step since the last change pays
	// for. It covers the whole product of a β up to 0.95, as in a cycled momentum.
	productsPerStep = 1400

	// longestProduct is the most steps for which a running product is ever repeated.
	longestProduct = 1 << 24
)

// affordable reports whether the product may be repeated at a step, given the step of the last change.
func affordable(step, changed int) bool {
	return changed == 0 || (step-1)/productsPerStep < max(1, step-changed)
}

// isPower reports whether a running product can have come from beta.
func isPower(power, beta float64, step int) bool {
	want, roundings := exact.Pow(beta, step), float64(step)+4
	return math.Abs(power-want) <= float64(want*roundings*0x1p-51)+2*negligible
}

// betaPower is one parameter's power of one β.
type betaPower struct {
	step    int
	power   *float64
	changed *int
}

// recomputeBetaPowers replaces each power that does not fit its β. It waits for a step,
// so that a resumed run keeps its loaded powers if it sets its betas after the load.
func (e *Engine[A]) recomputeBetaPowers() {
	for i, beta := range e.rule.Betas {
		e.powers = e.powers[:0]
		for place := range e.states {
			s := &e.states[place]
			e.powers = append(e.powers, betaPower{s.Step, &s.Powers[i], &s.changes[i]})
		}
		recompute(e.powers, beta)
	}
}

func recompute(powers []betaPower, beta float64) {
	// In ascending order of steps, one product serves all parameters.
	slices.SortFunc(powers, func(a, b betaPower) int { return cmp.Compare(a.step, b.step) })
	step, product := 0, 1.0
	for _, p := range powers {
		if isPower(*p.power, beta, p.step) {
			continue
		}
		if p.step <= longestProduct && affordable(p.step, *p.changed) {
			for ; step < p.step && product > 0; step++ {
				product = nextPower(product, beta)
			}
			*p.power = product
		} else {
			*p.power = nextPower(exact.Pow(beta, p.step-1), beta)
		}
		*p.changed = p.step
	}
}

// registerChanges names the steps of the last changes, while they are recent enough to
// decide how a power is computed. Most files therefore lack them.
func (s *State[A]) registerChanges(r *state.Registry, name string) {
	recent := func(changed int) bool {
		next := max(s.Step, productsPerStep+1) // Before this step every product is affordable.
		return !affordable(next, changed)
	}
	if r.Has(name) || !r.Loading() && slices.ContainsFunc(s.changes[:], recent) {
		stored := s.changes
		state.Tensor(r, name, stored[:])
		r.OnLoad(func() { s.changes = stored })
	}
}
