package train_test

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/matrix"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
)

// slowFirst delays the first batch of each window of n, so that the other devices'
// results are ready with it.
func slowFirst(r *rig, n int) *rig {
	r.before = func(_ context.Context, _, batch int) error {
		if batch%n == 0 {
			time.Sleep(2 * time.Millisecond)
		}
		return nil
	}
	return r.devices(n)
}

func TestResultsThatAreAddedTogetherKeepTheirOwnEventsThroughAStop(t *testing.T) {
	data, dir, together := uneven(8, 3), t.TempDir(), 0
	data[6] = batch{nan, 1}
	build := func() *rig { return network(grad.Config{Steps: 4, NonFinite: grad.SkipBatch}, train.Slice(data)) }
	want := build()
	want.mustFit(t)
	for stop := 1; stop <= 6; stop++ {
		first := slowFirst(build(), 4)
		first.on = stopAt(train.BatchDone, stop)
		first.mustFit(t)
		assert.Equal(t, [3]int{0, stop, (stop - 1) / 4}, first.position())
		next := first.handOver(t, dir, build())
		next.mustFit(t)
		assert.Equal(t, want.w, next.w)
		assert.Equal(t, story(want), story(first, next))

		var pending int
		require.NoError(t, checkpoint.Load(filepath.Join(dir, "handover.safetensors"), partOf(func(r *state.Registry) {
			state.Scalar(r, "gradfold.window.pending", &pending)
		})))
		if pending > (stop-1)%4+1 {
			together++
		}
	}
	assert.NotZero(t, together, "no results were added together")
}

type partOf func(*state.Registry)

func (f partOf) State(r *state.Registry) { f(r) }

// linear fits y = x·W + bias to 0 on 24 samples of 3 inputs, in windows of 12. Each
// replica has memory for its activations only, and reuses it.
func linear(t *testing.T, devices, microBatch int) []float32 {
	random, all := rand.New(rand.NewPCG(1, 2)), make([]float32, 24*3+8)
	for i := range all {
		all[i] = random.Float32()
	}
	inputs, weights := all[:24*3], all[24*3:]
	var params grad.Params[float32]
	w, bias := must(params.Add("w", weights[:6], 3, 2)), must(params.Add("bias", weights[6:]))
	cfg := train.Config[float32, []float32]{
		Optimizer: must(opt.NewAdam(&params, opt.DefaultAdam())), Schedule: opt.Constant(0.1), Epochs: 2,
		Accumulation: grad.Config{Target: 12, Mode: grad.MeanOfSums}, Train: train.Slice(slices.Collect(slices.Chunk(inputs, 3*microBatch))),
	}
	for range devices {
		y := make([]float32, 2*microBatch)
		cfg.Devices = append(cfg.Devices, train.Func(func(_ context.Context, batch []float32) (train.Output[float32], error) {
			x, dy := matrix.Of(batch, microBatch, 3), matrix.Of(y, microBatch, 2)
			for row := range slices.Chunk(y, 2) {
				copy(row, bias.Data())
			}
			err := matrix.MulAdd(dy, x, matrix.Of(w.Data(), 3, 2))
			return train.Output[float32]{Weight: float64(microBatch), Grads: []grad.Grad[float32]{w.Product(x.T(), dy), bias.ColumnSums(dy)}}, err
		}))
	}
	summaries := must(must(train.New(cfg)).Fit(t.Context()))
	require.Less(t, slices.Max(weights), float32(0.7), "four steps of about 0.1")
	require.Len(t, summaries, 2)
	return weights
}

func TestProductsGiveTheSameBitsForAnyDevicesAndMicroBatches(t *testing.T) {
	want := linear(t, 1, 12)
	for _, devices := range []int{1, 2, 5} {
		for _, microBatch := range []int{1, 3, 4} {
			assert.Equal(t, want, linear(t, devices, microBatch), "%d devices, batches of %d", devices, microBatch)
		}
	}
}

func TestStepsCarryEachParametersNormOnlyWhenAsked(t *testing.T) {
	build := func() *rig {
		r := fineTuning("", 1, "head", "body.0")
		r.cfg.Accumulation.Scale, r.cfg.Accumulation.MaxNorm, r.cfg.ParamNorms = 3, 1, true
		return r
	}
	// The first gradient passes through a checkpoint, because its step fails.
	first := build()
	first.cfg.Optimizer = flaky{first.cfg.Optimizer, returning(errBoom)}
	require.ErrorIs(t, second(first.fit()), errBoom)
	r := first.handOver(t, t.TempDir(), build())
	r.mustFit(t)
	require.Len(t, r.of(train.StepDone), 2)
	for _, e := range r.of(train.StepDone) {
		assert.InDeltaMapValues(t, map[string]float64{"head": 3, "body.0": 3}, e.GradNorms, 1e-12)
	}

	off := fineTuning("", 1, "head")
	off.mustFit(t)
	assert.Nil(t, off.of(train.StepDone)[0].GradNorms)
}

// A window of the gradients 3 and 1 has |g_small|² = 9 and |g_big|² = 4. So
// tr(Σ) = 5/(1 − 1/2) = 10 and |G|² = 2·4 − 9 < 0, while 2.5 and 1.5 give 4.5 and 1.75.
func TestStepsReportTheNoiseScaleAndMaxTargetFollowsIt(t *testing.T) {
	hidden := scalar(2, slice(3, 1))
	hidden.cfg.Accumulation.TrackNoise = true
	hidden.mustFit(t)
	assert.Zero(t, hidden.of(train.StepDone)[0].NoiseScale)

	r := scalar(0, slice(2.5, 1.5, 2, 2, 2, 2)).devices(2)
	r.cfg.Accumulation = grad.Config{Target: 2, MaxTarget: 10}
	r.mustFit(t)
	steps := r.of(train.StepDone)
	assert.InDelta(t, 4.5/1.75, steps[0].NoiseScale, 1e-12)
	assert.Equal(t, 3.0, steps[1].Weight)

	j := jobOf(scalar(1, slice(2.5, 2)), scalar(1, slice(1.5, 2)))
	j.rigs[0].cfg.Accumulation.TrackNoise = true
	j.mustFail(t, grad.ErrConfig, "TrackNoise")

	j = networks(2, grad.Config{Target: 1, MaxTarget: 20}, uneven(40, 1), "").mustFit(t)
	noise := func(r *rig) (all []float64) {
		for _, e := range r.of(train.StepDone) {
			all = append(all, e.NoiseScale)
		}
		return all
	}
	assert.Equal(t, noise(j.rigs[0]), noise(j.rigs[1]))
	assert.Positive(t, slices.Max(noise(j.rigs[0])))
}
