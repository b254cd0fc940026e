package pipeline

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errThird = errors.New("the third batch")

// started has returned batch 0 of 9 from three devices, and has batches 1 and 2
// finished. Batch 2 has failed.
func started(t *testing.T, room int) *Pipeline {
	p := Open(t.Context(), Config{Source: Source{Len: 9}, Devices: 3, Run: func(_ context.Context, _, batch int) (Result, error) {
		return Result{Loss: float64(batch)}, map[int]error{2: errThird}[batch]
	}})
	t.Cleanup(p.Close)
	_, err := p.Next(room)
	require.NoError(t, err)
	for len(p.devices[0].done) == 0 || len(p.devices[1].done) == 0 {
		runtime.Gosched()
	}
	return p
}

func TestFinishedResultsComeTogetherUpToAFailure(t *testing.T) {
	p := started(t, 3)
	assert.Equal(t, Result{Device: 1, Loss: 1}, *p.NextIfDone())
	assert.Nil(t, p.NextIfDone())
	_, err := p.Next(1)
	assert.ErrorIs(t, err, errThird)
}

func TestResultsComeSinglyWhileADeviceHasMoreToDo(t *testing.T) {
	assert.Nil(t, started(t, 4).NextIfDone())
}
