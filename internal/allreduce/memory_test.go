// The kernels allocate under the race detector.
//go:build !race

package allreduce_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
)

func TestAWarmJoinAllocatesNothing(t *testing.T) {
	j, r := newJob[float32](t, 2, sum, []int{20_000}, []int{3}, []int{50, 2})
	dense, index, ctx := make([]float32, 20_000), [][]int{{1, 2}, {2, 3}}, context.Background()
	window := func(rank int) error {
		pr := r[rank]
		defer pr.Reset()
		if err := pr.Add(1, pr.p[0].Dense(dense), pr.p[1].Dense(dense[:3]), pr.p[2].Rows(index[rank], dense[:4])); err != nil {
			return err
		}
		return pr.AllReduce(ctx, j.group[rank])
	}
	start, done := make(chan bool), make(chan error)
	defer close(start)
	go func() {
		for range start {
			done <- window(1)
		}
	}()
	kernelstest.NoAllocs(t, func() {
		start <- true
		if ours, theirs := window(0), <-done; ours != nil || theirs != nil {
			t.Error(ours, theirs)
		}
	})
}

func TestScratchMemoryDoesNotFollowTheWindowsSize(t *testing.T) {
	const size = 8 << 20
	j, r := newJob[float32](t, 2, sum, []int{size / 4})
	for _, pr := range r {
		pr.add(1, pr.p[0].Dense(pr.p[0].Data()))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	j.join()
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/4))
}
