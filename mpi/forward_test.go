//go:build mpi

package mpi_test

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// forward trains a layer with dropout in args[0], up to step args[1], on args[2] replicas.
var forward = define("forward", func(p process) {
	var ps grad.Params[float64]
	layer := nn.NewBuilder(&ps, uint64(p.Rank())).Linear("layer", 4, 2) // Only rank 0's weights may count.
	sgd, err := opt.NewSGD(&ps, opt.SGDConfig{Momentum: 0.9})
	require.NoError(p, err)
	steps, err := strconv.Atoi(p.args[1])
	require.NoError(p, err)
	replicas, err := strconv.Atoi(p.args[2])
	require.NoError(p, err)
	trainer, err := train.New(train.Config[float64, float64]{
		Forward: func(t *nn.Tape[float64], x float64) nn.Loss[float64] {
			return nn.CrossEntropy(layer.Forward(nn.Dropout(t.Input([]float64{x, 1, -x, 2}, 1, 4), 0.5)), []int{int(x) % 2})
		},
		Score: func(context.Context) (map[string]float64, error) {
			return map[string]float64{"rank": float64(p.Rank() + 7)}, nil
		},
		Replicas: replicas, Optimizer: sgd, Schedule: opt.Constant(0.1), Accumulation: grad.Config{Steps: 2}, MaxSteps: steps,
		Train:   train.Shard(train.Slice([]float64{0, 1, 2, 3, 4, 5, 6, 7, 8}), p.Rank(), p.Size()),
		Monitor: train.Monitor{Metric: "rank"}, Collective: p.Comm, Checkpoints: train.Checkpoints{Dir: p.args[0]},
	})
	require.NoError(p, err)
	summaries, err := trainer.Fit(context.Background())
	require.NoError(p, err)
	require.Equal(p, map[string]float64{"rank": 7}, summaries[0].ValidMetrics)
	fmt.Printf("weights %x\n", layer.Weight.Data())
})

func TestAJobWithDropoutAndAScoreResumesToTheSameBitsOnOtherReplicas(t *testing.T) {
	weights := func(dir, steps, replicas string) []string {
		return regexp.MustCompile(`weights \[.*?\]`).FindAllString(forward.succeeds(t, 2, dir, steps, replicas), -1)
	}
	dir, want := t.TempDir(), weights(t.TempDir(), "5", "1")
	require.Len(t, want, 2)
	assert.Equal(t, want[0], want[1])
	assert.NotEqual(t, want, weights(dir, "2", "2"))
	assert.Equal(t, want, weights(dir, "5", "0"))
}
