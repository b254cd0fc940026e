package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/examples/internal/dataset"
)

func TestEveryPolicyLearnsAndOnlyTheLastChangesItsBatch(t *testing.T) {
	set, err := dataset.Load("")
	require.NoError(t, err)
	var batches []float64
	for _, p := range policies {
		c, err := trainUntil(set, 0.8, p.window, 1)
		require.NoError(t, err)
		assert.GreaterOrEqual(t, c.accuracy, 0.8, p.name)
		batches = append(batches, c.lastBatch)
	}
	assert.Equal(t, []float64{small, large}, batches[:2])
	assert.Greater(t, batches[2], float64(small))
}
