package tokenizer

import "math"

// A cost bounds the work that a backtracking engine spends on a part of a pattern, at one place in a text.
// A loop is a repeat with no small upper bound: it can match in as many ways as the text has characters.
type cost struct {
	ways    float64 // the number of ways to match, loops aside
	loops   int     // the most loops that one way passes through
	retried int     // the most loops that are followed by something that can fail, so that all their lengths are tried
	canFail bool
	empty   bool // whether it can match no characters
}

var (
	costOfNothing   = cost{ways: 1, empty: true}
	costOfCharacter = cost{ways: 1, canFail: true}
)

const (
	unbounded = math.MaxInt
	maxCount  = 64   // a repeat with a higher count is taken for a loop
	maxWays   = 1024 // the published patterns have fewer than 64
)

// tooSlow allows one retried loop, as in \s*[\r\n]+, which the published patterns need.
func (c cost) tooSlow() bool { return c.ways > maxWays || c.retried > 1 }

// then is the cost of c followed by next.
func (c cost) then(next cost) cost {
	retried := max(c.retried, next.retried)
	if next.canFail {
		retried = max(c.retried, c.loops+next.retried)
	}
	return cost{c.ways * next.ways, c.loops + next.loops, retried, c.canFail || next.canFail, c.empty && next.empty}
}

// or is the cost of a choice between c and other.
func (c cost) or(other cost) cost {
	return cost{
		c.ways + other.ways, max(c.loops, other.loops), max(c.retried, other.retried),
		c.canFail && other.canFail, c.empty || other.empty,
	}
}

// repeated is the cost of c, from least to most times.
func (c cost) repeated(least, most int) cost {
	if most > maxCount {
		loop := cost{ways: 1, loops: 1, canFail: least > 0, empty: least == 0}
		if least > maxCount {
			loop.retried = 1 // It can fail after a long run.
		}
		if c.ways > 1 || c.loops > 0 || c.empty {
			loop.ways = math.Inf(1) // Each turn of the loop multiplies the ways.
		}
		return loop
	}
	total := costOfNothing
	for range most - least {
		total = c.then(total).or(costOfNothing)
	}
	for range least {
		total = c.then(total)
	}
	total.ways = max(total.ways, c.ways)
	// Counts that are nested multiply the loops. Two are as bad as any number, and the cap prevents an overflow.
	total.loops, total.retried = min(total.loops, 2), min(total.retried, 2)
	return total
}

// asAssertion is the cost of looking ahead or behind for c. That consumes nothing, so the work may all be repeated.
func (c cost) asAssertion() cost {
	return cost{ways: c.ways, loops: c.loops, retried: c.loops, canFail: true, empty: true}
}
