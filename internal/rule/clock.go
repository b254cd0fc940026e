package rule

const maxBetas = 2

// Clock is the numbers that a rule keeps for one parameter. A pass sees them as
// they are after the step that is being taken.
type Clock struct {
	Step int

	// Powers is βᵗ for each of Rule.Betas. It is a running product, which rounds
	// alike on every machine.
	Powers [maxBetas]float64

	// Scalars holds Rule.Scalars.
	Scalars [3]float64
}

// negligible is the power of β below which it is kept as 0. It has long ceased
// to matter there, and is not yet subnormal.
const negligible = 0x1p-100

func (r *Rule[A]) newClock() Clock {
	c := Clock{Powers: [maxBetas]float64{1, 1}}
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
	power *= beta
	if power < negligible {
		return 0
	}
	return power
}
