package sweep

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/pool/pooltest"
)

func TestResultsDoNotDependOnTheNumberOfWorkers(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var sources [][]float32
	for _, n := range []int{0, 5, minShared, 0, 0, kernels.Block + 1, 100, chunkSize, 3*chunkSize - 1, 0} {
		src := make([]float32, n)
		for i := range src {
			src[i] = rng.Float32()
		}
		sources = append(sources, src)
	}
	var b Batch[float32]
	var parallelism Parallelism
	op := kernels.NewOp[float32](kernels.OpAddSquares, 1)
	for _, workers := range []int{1, 1, 2, 2, 3, 4, 0} {
		var sums [][]float32
		for i, src := range sources {
			sums = append(sums, make([]float32, len(src)))
			b.AddDense(&op, len(src), src, sums[i])
		}
		parallelism.SetWorkers(workers)
		pooltest.RequireHelpers(t, workers, func() { b.Run(&parallelism) })
		results := b.Results()
		for i, src := range sources {
			require.Equal(t, src, sums[i])
			require.Equal(t, kernels.Squares(src, 1), results.Next(len(src)), "%d workers", workers)
		}
		b.Reset()
	}
}

func TestOnePassWarmsABatchForBothDirections(t *testing.T) {
	var (
		batch       Batch[float32]
		parallelism Parallelism
	)
	parallelism.SetWorkers(1)
	op, data := kernels.NewOp[float32](kernels.OpFill, 1), make([]float32, 2*minShared)
	// AllocsPerRun makes one call that it does not count.
	require.Zero(t, testing.AllocsPerRun(1, func() {
		batch.AddDense(&op, len(data), data)
		batch.Run(&parallelism)
		batch.Reset()
	}))
}
