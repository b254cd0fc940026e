package dataset

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryFifthDigitIsHeldOut(t *testing.T) {
	set, err := Load("")
	require.NoError(t, err)
	require.Len(t, set.Train, 1438)
	require.Len(t, set.Test, 359)

	// The file starts with the digits 0 to 9 in order, twice.
	assert.Equal(t, []int{0, 1, 2, 3, 5, 6, 7, 8}, labelsOf(set.Train[:8]))
	assert.Equal(t, []int{4, 9, 4, 9}, labelsOf(set.Test[:4]))
	assert.Equal(t, []byte{0, 0, 5, 13, 9, 1, 0, 0}, set.Train[0].Pixels[:8])
	for _, s := range slices.Concat(set.Train, set.Test) {
		require.Len(t, s.Pixels, set.Pixels)
		require.LessOrEqual(t, slices.Max(s.Pixels), set.MaxPixel)
		require.Less(t, s.Label, Classes)
	}
}

func labelsOf(samples []Sample) (labels []int) {
	for _, s := range samples {
		labels = append(labels, s.Label)
	}
	return labels
}
