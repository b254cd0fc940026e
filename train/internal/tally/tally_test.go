package tally

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Checkpoints hold this encoding.
const encodedTally = "" +
	"\x00\x00\x00\x00\x00\x00\x18\x40" + "\x00\x00\x00\x00\x00\x00\x00\x40" + // 6 over 2
	"\x01\x00\x00\x00\x00\x00\x00\x00" + "m" +
	"\x00\x00\x00\x00\x00\x00\xf0\x3f" + "\x00\x00\x00\x00\x00\x00\x00\x40" // 1 over 2

func TestATallysEncodingNeverChanges(t *testing.T) {
	var written Tally
	written.Add(1, 1, map[string]float64{"gone": 1}, nil)
	written.Reset()
	written.Add(2, 3, map[string]float64{"m": 0.5}, nil)
	assert.Equal(t, encodedTally, string(written.AppendTo(nil)))

	var read Tally
	require.NoError(t, read.MergeEncoded([]byte(encodedTally)))
	assert.Equal(t, 3.0, read.Loss.Value())
	assert.Equal(t, map[string]float64{"m": 0.5}, read.Metrics())
}

func FuzzATallyIsRefusedOrSurvivesARoundTrip(f *testing.F) {
	for n := range len(encodedTally) + 1 {
		f.Add([]byte(encodedTally[:n]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Tally
		if first.MergeEncoded(data) != nil {
			return
		}
		require.NoError(t, second.MergeEncoded(first.AppendTo(nil)))
		assert.Equal(t, first.AppendTo(nil), second.AppendTo(nil))
	})
}
