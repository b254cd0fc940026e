package grad_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
)

func vectors(all ...[]float64) (tensors []grad.Tensor[float64, [1]int]) {
	for _, data := range all {
		tensors = append(tensors, must(grad.Wrap(data, [1]int{len(data)})))
	}
	return tensors
}

func microTrainer(micro, effective int) *grad.MicroBatchTrainer[float64, [1]int] {
	return must(grad.NewMicroBatchTrainer[float64, [1]int](micro, effective, grad.Mean))
}

func TestTheEffectiveBatchIsNotRoundedDown(t *testing.T) {
	trainer := microTrainer(32, 100)
	for range 3 {
		assert.Equal(t, 32, trainer.NextSize())
		require.NoError(t, trainer.ProcessMicroBatch(vectors([]float64{1})))
	}
	assert.False(t, trainer.ReadyForStep())
	assert.Equal(t, 0.96, trainer.Progress())
	assert.Equal(t, 4, trainer.NextSize())
	require.NoError(t, trainer.ProcessSized(4, vectors([]float64{26})))
	assert.True(t, trainer.ReadyForStep())
	assert.Zero(t, trainer.NextSize())
	assert.InDelta(t, 2, must(trainer.AccumulatedGradients())[0].Data()[0], 1e-15)
	assert.Zero(t, trainer.Progress())
}

func TestTheFirstAcceptedMicroBatchFixesTheShapes(t *testing.T) {
	trainer := microTrainer(1, 4)
	assert.ErrorIs(t, errOf(trainer.AccumulatedGradients()), grad.ErrEmpty)
	assert.ErrorIs(t, trainer.ProcessMicroBatch(nil), grad.ErrShape)
	assert.ErrorIs(t, trainer.ProcessSized(-1, vectors([]float64{1, 1, 1})), grad.ErrConfig)
	require.NoError(t, trainer.ProcessMicroBatch(vectors([]float64{1}, []float64{2, 3})))
	assert.ErrorIs(t, trainer.ProcessMicroBatch(vectors([]float64{1})), grad.ErrShape)
	assert.ErrorIs(t, trainer.ProcessMicroBatch(vectors([]float64{1}, []float64{2})), grad.ErrShape)
	require.NoError(t, trainer.SetEffectiveBatchSize(1))
	assert.True(t, trainer.ReadyForStep())
	assert.Equal(t, vectors([]float64{1}, []float64{2, 3}), must(trainer.AccumulatedGradients()))
}

func TestBadBatchSizesAreRefused(t *testing.T) {
	for _, sizes := range [][3]int{{0, 1, 0}, {2, 1, 0}, {1, 1, 7}} {
		assert.ErrorIs(t, errOf(grad.NewMicroBatchTrainer[float32, grad.Dyn](sizes[0], sizes[1], grad.Mode(sizes[2]))), grad.ErrConfig)
	}
}

func TestAFreshMicroBatchTrainerTakesItsShapesFromACheckpoint(t *testing.T) {
	path, saved := filepath.Join(t.TempDir(), "micro.safetensors"), microTrainer(1, 2)
	check(saved.ProcessMicroBatch(vectors([]float64{1, 2})))
	require.NoError(t, checkpoint.Save(path, saved))
	resumed, other := microTrainer(1, 2), microTrainer(1, 2)
	check(other.ProcessMicroBatch(vectors([]float64{1})))
	assert.ErrorIs(t, checkpoint.Load(path, other), checkpoint.ErrMismatch)
	require.NoError(t, checkpoint.Load(path, resumed))
	check(resumed.ProcessMicroBatch(vectors([]float64{3, 6})))
	assert.Equal(t, vectors([]float64{2, 4}), must(resumed.AccumulatedGradients()))
}

func TestAWarmMicroBatchTrainerAllocatesNothing(t *testing.T) {
	trainer, batch := microTrainer(1, 1), vectors([]float64{1, 2})
	kernelstest.NoAllocs(t, func() {
		check(trainer.ProcessMicroBatch(batch))
		must(trainer.AccumulatedGradients())
	})
}
