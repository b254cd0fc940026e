package rule

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/exact"
)

// Clock is the numbers that a rule keeps for one parameter. A pass sees them as
// they are after the step that is being taken.
type Clock struct {
	Step int

	// Powers is βᵗ for each of Rule.Betas. It is a running product, which rounds
	// alike on every machine.
	Powers [2]float64

	// Scalars holds Rule.Scalars.
	Scalars [3]float64
}

// negligible is the power of β below which it is kept as 0. It has long ceased
// to matter there, and is not yet subnormal.
const negligible = 0x1p-100

func (r *Rule[A]) newClock() Clock {
	c := Clock{Powers: [2]float64{1, 1}}
	for i, scalar := range r.Scalars {
		c.Scalars[i] = scalar.Initial
	}
	return c
}

// advanceClocks moves each clock on by a step. Neighbours nearly always have the
// same clock, so it computes one only where it differs from the last.
func (e *Engine[A]) advanceClocks(updates []Update[A], lr float64) {
	var before, after Clock
	for i := range updates {
		u := &updates[i]
		c := &u.Clock
		u.sameClock = i > 0 && c.Step == before.Step && c.Powers == before.Powers &&
			(len(e.rule.Scalars) == 0 || c.Scalars == before.Scalars)
		if u.sameClock {
			*c = after
		} else {
			before = *c
			e.rule.advance(c, lr)
			after = *c
		}
	}
}

func (r *Rule[A]) advance(c *Clock, lr float64) {
	c.Step++
	for i, beta := range r.Betas {
		c.Powers[i] = nextPower(c.Powers[i], beta)
	}
	if r.Advance != nil {
		r.Advance(c, lr)
	}
}

func nextPower(power, beta float64) float64 {
	if power *= beta; power < negligible {
		return 0
	}
	return power
}

// isPower reports whether a running product can have come from beta.
func isPower(power, beta float64, step int) bool {
	want, roundings := exact.Pow(beta, step), float64(step)+4
	return math.Abs(power-want) <= float64(want*roundings*0x1p-51)+2*negligible
}

// longestProduct is the most steps for which a running product is repeated.
// A β that is still of account after so many gets its power by squaring.
const longestProduct = 1 << 24

// restartPowers sets each clock's power number i to what it would be if the rule
// had had that beta from its first step, which is what PyTorch computes.
func restartPowers(clocks []*Clock, i int, beta float64) {
	slices.SortFunc(clocks, func(a, b *Clock) int { return cmp.Compare(a.Step, b.Step) })
	step, power := 0, 1.0
	for _, c := range clocks {
		for ; step < min(c.Step, longestProduct) && power > 0; step++ {
			power = nextPower(power, beta)
		}
		if c.Powers[i] = power; c.Step > step && power > 0 {
			c.Powers[i] = nextPower(exact.Pow(beta, c.Step-1), beta)
		}
	}
}

// mendPowers restarts power number i in the clocks that stale picks.
func (e *Engine[A]) mendPowers(i int, stale func(c *Clock) bool) {
	e.stale = e.stale[:0]
	for place := range e.states {
		if c := &e.states[place].Clock; stale(c) {
			e.stale = append(e.stale, c)
		}
	}
	restartPowers(e.stale, i, e.rule.Betas[i])
}
