package pool

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const ms = time.Millisecond

func TestARestFollowsOnlyLossesThatGainsDoNotCover(t *testing.T) {
	for name, c := range map[string]struct {
		saved []time.Duration
		rest  time.Duration
	}{
		"a trial":                    {[]time.Duration{-patience, -patience}, 0},
		"one loss":                   {[]time.Duration{-ms}, 2 * ms},
		"three losses":               {[]time.Duration{-ms, -ms, -ms}, 8 * ms},
		"losses without end":         {slices.Repeat([]time.Duration{-ms}, 100), 64 * ms},
		"gains wipe out strikes":     {[]time.Duration{-ms, -ms, 2 * ms, -3 * ms}, 2 * ms},
		"a hiccup after gains":       {[]time.Duration{5 * ms, -4 * ms}, 0},
		"old gains count up to 20ms": {[]time.Duration{time.Hour, -22 * ms}, 4 * ms},
		"the machine was suspended":  {[]time.Duration{-time.Hour}, 250 * ms},
	} {
		var l ledger
		for _, saved := range c.saved {
			l.shared(saved, false)
		}
		assert.Equal(t, c.rest, l.rest, name)
		l.alone(c.rest / 2)
		assert.Equal(t, c.rest > 0, l.resting(), name)
		l.alone(c.rest / 2)
		assert.False(t, l.resting(), name)
	}
}

func TestAHelperMayMissOneJobForFree(t *testing.T) {
	var l ledger
	for _, absent := range []bool{true, false, true, true, true} {
		l.shared(0, absent)
	}
	assert.Equal(t, -2*patience, l.balance)
}

func TestTimeWithoutACoreIsNotCountedAsWork(t *testing.T) {
	var s stopwatch
	assert.Zero(t, s.worked())
	for _, elapsed := range []time.Duration{2 * ms, 52 * ms, 56 * ms} {
		s.lap(elapsed)
	}
	assert.Equal(t, 9*ms, s.worked()) // 2, 4, and their mean in place of 50
}
