//go:build go1.25

package pool

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

func TestAJobInASynctestBubbleRunsAlone(t *testing.T) {
	withProcs(t, 2)
	synctest.Test(t, func(t *testing.T) {
		var job Job
		work := &tally{make([]int, 8)}
		job.Run(work, 8, 2, false)
		assert.Equal(t, slices.Repeat([]int{1}, 8), work.counts)
		assert.Empty(t, job.ranges)
	})
}
