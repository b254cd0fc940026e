package pool

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const ms = time.Millisecond

func TestAPauseFollowsOnlyLossesThatGainsDoNotCover(t *testing.T) {
	for name, c := range map[string]struct {
		saved []time.Duration
		pause time.Duration
	}{
		"a tolerated loss":           {[]time.Duration{-spinTime, -spinTime}, 0},
		"one loss":                   {[]time.Duration{-ms}, 2 * ms},
		"three losses":               {[]time.Duration{-ms, -ms, -ms}, 8 * ms},
		"losses without end":         {slices.Repeat([]time.Duration{-ms}, 100), 64 * ms},
		"gains end a series":         {[]time.Duration{-ms, -ms, 2 * ms, -3 * ms}, 2 * ms},
		"a hiccup after gains":       {[]time.Duration{5 * ms, -4 * ms}, 0},
		"old gains count up to 20ms": {[]time.Duration{time.Hour, -22 * ms}, 4 * ms},
		"the machine was suspended":  {[]time.Duration{-time.Hour}, 250 * ms},
	} {
		var b backoff
		for _, saved := range c.saved {
			b.recordShared(saved, false)
		}
		assert.Equal(t, c.pause, b.pause, name)
		b.recordAlone(c.pause / 2)
		assert.Equal(t, c.pause > 0, b.paused(), name)
		b.recordAlone(c.pause / 2)
		assert.False(t, b.paused(), name)
	}
}

func TestAHelperMayMissOneJobForFree(t *testing.T) {
	var b backoff
	for _, missed := range []bool{true, false, true, true, true} {
		b.recordShared(0, missed)
	}
	assert.Equal(t, -2*spinTime, b.saved)
}

func TestTimeWithoutACoreIsNotCountedAsWork(t *testing.T) {
	var s stopwatch
	assert.Zero(t, s.worked())
	for _, elapsed := range []time.Duration{2 * ms, 52 * ms, 56 * ms} {
		s.lap(elapsed)
	}
	assert.Equal(t, 9*ms, s.worked()) // 2, 4, and their mean in place of 50
}
