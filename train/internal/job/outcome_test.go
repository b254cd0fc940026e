package job

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnErrorKeepsItsTextAndKindOnAnotherProcess(t *testing.T) {
	for _, kind := range portable {
		o, rest, err := cutOutcome(append(outcomeOf(fmt.Errorf("why: %w", kind), false).encode(), 7))
		require.NoError(t, err)
		assert.Equal(t, []byte{7}, rest)
		assert.EqualError(t, o, "rank 0: why: "+kind.Error())
		for _, other := range portable {
			assert.Equal(t, errors.Is(kind, other), errors.Is(o, other))
		}
	}
}

func FuzzAnOutcomeIsRefusedOrSurvivesARoundTrip(f *testing.F) {
	whole := outcomeOf(ErrStop, true).encode()
	for n := range len(whole) + 1 {
		f.Add(whole[:n])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if o, _, err := cutOutcome(data); err == nil && o.Severity != fine {
			again, _, err := cutOutcome(o.encode())
			require.NoError(t, err)
			assert.Equal(t, o, again)
		}
	})
}
