package train_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// prepared trains a vector that must be as long as each batch says. Its gradient
// is its length, so a batch that ran after a later one's growth would show.
func prepared(devices int, refuse *error) (train.Config[float64, int], grad.Param[float64, grad.Dyn]) {
	params := new(grad.Params[float64])
	w := must(params.Add("w", nil))
	cfg := train.Config[float64, int]{
		Optimizer: must(opt.NewSGD(params, opt.SGDConfig{})), Schedule: opt.Constant(1), Epochs: 1,
		Accumulation: grad.Config{Steps: 4, Mode: grad.Sum},
		Train:        train.Slice([]int{1, 1, 2, 1, 3, 3, 2, 4}),
		Prepare: func(n int) func() error {
			if n <= len(w.Data()) {
				return nil
			}
			return func() error {
				if n == 3 && *refuse != nil {
					return *refuse
				}
				return params.Rebind("w", append(w.Data(), 0))
			}
		},
	}
	for range devices {
		cfg.Devices = append(cfg.Devices, train.Func(func(_ context.Context, n int) (train.Output[float64], error) {
			g := w.Rows([]int{n - 1}, []float64{float64(len(w.Data()))})
			return train.Output[float64]{Grads: []grad.Grad[float64]{g}, Weight: 1}, nil
		}))
	}
	return cfg, w
}

func TestPrepareGrowsATableAtTheSameBatchOnAnyNumberOfDevices(t *testing.T) {
	for _, devices := range []int{1, 2, 5} {
		refuse := errors.New("no room")
		cfg, w := prepared(devices, &refuse)
		trainer := must(train.New(cfg))
		_, err := trainer.Fit(t.Context())
		require.ErrorIs(t, err, refuse)
		assert.Equal(t, "epoch 0, batch 4, step 1", trainer.Position().String())

		refuse = nil
		must(trainer.Fit(t.Context()))
		assert.Equal(t, []float64{-(1 + 1 + 2), -(2 + 3), -(3 + 3), -4}, w.Data(), "%d devices", devices)
	}
}

func TestAPositionBeyondTheDataIsRefused(t *testing.T) {
	refuse, path := errors.New("no room"), filepath.Join(t.TempDir(), "run.safetensors")
	cfg, _ := prepared(1, &refuse)
	trainer := must(train.New(cfg))
	_, err := trainer.Fit(t.Context())
	require.ErrorIs(t, err, refuse)
	require.NoError(t, checkpoint.Save(path, trainer))

	cfg.Train = train.Slice([]int{1, 1, 1})
	err = checkpoint.Load(path, must(train.New(cfg)))
	assert.ErrorIs(t, err, checkpoint.ErrMismatch)
	assert.ErrorContains(t, err, "after batch 4")
}
