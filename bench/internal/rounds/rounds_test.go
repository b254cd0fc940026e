package rounds

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scripted reports the given times in order, and logs its turns.
type scripted struct {
	name  string
	times []float64
	log   *string
}

func (s *scripted) Turn(time.Duration) (Sample, error) {
	*s.log += s.name
	sample := Sample{Nanoseconds: s.times[0]}
	s.times = s.times[1:]
	return sample, nil
}

func TestSidesAlternateAndTheFirstTurnDoesNotCount(t *testing.T) {
	var log string
	a := &scripted{"a", []float64{999, 10, 40, 20, 30}, &log}
	b := &scripted{"b", []float64{999, 5, 10, 20, 10}, &log}
	match, err := Start(time.Second, a, b)
	require.NoError(t, err)
	for range 4 {
		require.NoError(t, match.Round())
	}
	assert.Equal(t, "ab"+"ab"+"ba"+"ab"+"ba", log)
	assert.Equal(t, Spread{Median: 25, Min: 10, Max: 40}, match.Series[0].Time())
	assert.Equal(t, Spread{Median: 20, Min: 10, Max: 40}, match.Series[0][:3].Time())
	// The rounds' ratios are 2, 4, 1 and 3.
	assert.Equal(t, Spread{Median: 2.5, Min: 1, Max: 4}, match.Series[0].Over(match.Series[1]))
}

func TestATurnOfNoLengthIsOnePreparedCall(t *testing.T) {
	var log string
	_, err := Work{
		Enter:   func() func() { log += "("; return func() { log += ")" } },
		Prepare: func() error { log += "p"; return nil },
		Call:    func() error { log += "c"; return nil },
	}.Turn(0)
	require.NoError(t, err)
	assert.Equal(t, "(pc)", log)
}

var escaped *[64]byte

func TestAllocationsAreCountedPerCall(t *testing.T) {
	sample, err := Func(func() { escaped = new([64]byte) }).Turn(time.Millisecond)
	require.NoError(t, err)
	require.NotNil(t, escaped)
	count, bytes := Series{sample, sample}.Allocations()
	assert.GreaterOrEqual(t, count, 1.0)
	assert.GreaterOrEqual(t, bytes, 64.0)
}

func TestAFailingSideEndsTheMatch(t *testing.T) {
	broken := errors.New("broken")
	fail := func() error { return broken }
	for _, side := range []Work{{Call: fail}, {Prepare: fail}} {
		_, err := Start(0, Func(func() {}), side)
		require.ErrorIs(t, err, broken)
		assert.ErrorContains(t, err, "side 2 of 2")
	}
}
