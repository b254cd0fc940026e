package hf_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

func TestARunResumesToTheSameAdapterAndOnlyOnItsOwnBase(t *testing.T) {
	// fit loads the model anew, as a new process would, and saves the adapter beside the checkpoints.
	fit := func(base, dir string, steps, replicas int) error {
		model := loadModel(t, base, hf.Options{LoRA: hf.LoRA{Rank: 2, Dropout: 0.1}})
		adam, err := opt.NewAdamW(model.Params(), opt.DefaultAdamW())
		require.NoError(t, err)
		trainer, err := train.New(train.Config[float32, []hf.Sequence]{
			Forward: model.Loss, Optimizer: adam, Schedule: opt.Constant(0.01), MaxSteps: steps, Replicas: replicas,
			Train: train.Shuffled(longBatch(16, 12, 0), 2, 1), Accumulation: grad.Config{Steps: 2, MaxNorm: 1},
			Checkpoints: train.Checkpoints{Dir: dir},
		})
		require.NoError(t, err)
		if _, err := trainer.Fit(t.Context()); err != nil {
			return err
		}
		return model.SaveAdapter(dir)
	}
	const file = "adapter_model.safetensors"
	base, whole, parts := tiny("llama").dir(), t.TempDir(), t.TempDir()
	require.NoError(t, fit(base, whole, 6, 2))
	require.NoError(t, fit(base, parts, 3, 3))
	require.NotEqual(t, tree(t, whole)[file], tree(t, parts)[file])

	other := tiny("llama").copied(t)
	editTensors(t, filepath.Join(other, "model.safetensors"), func(all map[string]storedTensor) { all["model.norm.weight"].data[3]++ })
	require.ErrorIs(t, fit(other, parts, 6, 2), checkpoint.ErrMismatch)

	require.NoError(t, fit(base, parts, 6, 2))
	require.Equal(t, tree(t, whole)[file], tree(t, parts)[file])
}
