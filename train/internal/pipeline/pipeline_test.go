package pipeline

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errThird = errors.New("the third batch")

// started has returned batch 0 of 9 from three devices, and has batches 1 and 2
// finished. Batch 2 has failed.
func started(t *testing.T, room int) *Pipeline[int, int] {
	step := func(_ context.Context, batch int) (int, error) { return batch, map[int]error{2: errThird}[batch] }
	p := Open(t.Context(), Config[int, int]{
		Source: Source[int]{At: func(i int) int { return i }, Len: 9},
		Steps:  slices.Repeat([]func(context.Context, int) (int, error){step}, 3),
	})
	t.Cleanup(p.Close)
	_, err := p.Next(room)
	require.NoError(t, err)
	for len(p.devices[1].done) == 0 || len(p.devices[2].done) == 0 {
		runtime.Gosched()
	}
	return p
}

func TestFinishedResultsComeTogetherUpToAFailure(t *testing.T) {
	p := started(t, 3)
	assert.Equal(t, 1, *p.NextIfDone())
	assert.Nil(t, p.NextIfDone())
	_, err := p.Next(1)
	assert.ErrorIs(t, err, errThird)
}

func TestResultsComeSinglyWhileADeviceHasMoreToDo(t *testing.T) {
	assert.Nil(t, started(t, 4).NextIfDone())
}
