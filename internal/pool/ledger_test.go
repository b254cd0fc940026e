package pool

import (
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
		"a helper wakes late":        {[]time.Duration{-patience, -patience}, 0},
		"one loss":                   {[]time.Duration{-ms}, 64 * ms},
		"a hiccup after gains":       {[]time.Duration{5 * ms, -4 * ms}, 0},
		"old gains count up to 20ms": {[]time.Duration{time.Hour, -22 * ms}, 128 * ms},
		"the machine was suspended":  {[]time.Duration{-time.Hour}, 250 * ms},
	} {
		var l ledger
		for _, saved := range c.saved {
			l.shared(saved)
		}
		assert.Equal(t, c.rest, l.rest, name)
		l.alone(c.rest / 2)
		assert.Equal(t, c.rest > 0, l.resting(), name)
		l.alone(c.rest / 2)
		assert.False(t, l.resting(), name)
	}
}

func TestTimeWithoutACoreIsNotCountedAsWork(t *testing.T) {
	var s stopwatch
	assert.Zero(t, s.worked())
	for _, elapsed := range []time.Duration{2 * ms, 52 * ms, 56 * ms} {
		s.lap(elapsed)
	}
	assert.Equal(t, 9*ms, s.worked()) // 2, 4, and their mean in place of 50
}
