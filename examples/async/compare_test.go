package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneWorkerLearnsTheSameEitherWay(t *testing.T) {
	task := smallTask(t, 2)
	async, err := task.asynchronous(t.Context(), 1, compensations[0], 1, 0)
	require.NoError(t, err)
	lockstep, err := task.synchronous(t.Context(), 1, 1, 0)
	require.NoError(t, err)

	assert.Equal(t, 20, async.updates)
	assert.Equal(t, 20, lockstep.updates)
	assert.Greater(t, async.accuracy, 0.3)
	assert.Equal(t, lockstep.accuracy, async.accuracy)
}
