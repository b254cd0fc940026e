// The race detector makes a sync.Pool drop what it holds, and so causes allocations.
//go:build !race

package train_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/nn"
)

func TestForwardAllocatesNothingForAMicroBatch(t *testing.T) {
	allocations := func(n int) float64 {
		r := scalar(4, slice(make([]float64, n)...))
		w, _ := r.params.Lookup("w")
		r.cfg.Observers, r.cfg.Epochs = nil, 99
		forwarding(r, func(t *tape, _ batch) nn.Loss[float64] {
			t.Metric("m", 1, 1)
			return nn.Loss[float64]{Terms: t.Param(w), Weight: 1}
		})
		return testing.AllocsPerRun(3, func() { must(r.trainer().RunEpoch(context.Background())) })
	}
	require.Less(t, allocations(400), allocations(8)+20)
}
