package train_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

func TestWindowsAreExact(t *testing.T) {
	for name, c := range map[string]struct {
		acc   grad.Config
		data  []batch
		want  float64
		steps int
	}{
		"no mean of means":            {grad.Config{Steps: 2}, []batch{{8, 1}, {4, 3}}, -5, 1},
		"short last window":           {grad.Config{Steps: 4}, batches(2, 4), -3, 1},
		"clipped once":                {grad.Config{Steps: 2, MaxNorm: 2}, batches(6, -4), -1, 1},
		"masked batch":                {grad.Config{Steps: 2}, []batch{{nan, 0}, {3, 2}}, -3, 1},
		"masked window is no step":    {grad.Config{Steps: 1}, []batch{{nan, 0}, {3, 2}}, -3, 1},
		"Steps is 1 if nothing's set": {grad.Config{}, batches(2, 4), -6, 2},
		"Target is not rounded down":  {grad.Config{Target: 100}, []batch{{1, 32}, {1, 32}, {1, 32}, {5, 32}, {7, 32}}, -9, 2},
		"Ramp":                        {grad.Config{Ramp: func(w int) int { return w + 1 }}, batches(1, 2, 4, 3, 6, 9), -10, 3},
	} {
		for _, devices := range []int{1, 3} {
			r := scalar(0, train.Slice(c.data)).devices(devices)
			r.cfg.Accumulation = c.acc
			assert.Equal(t, c.steps, r.mustFit(t)[0].Steps, name)
			assert.Equal(t, c.want, r.w[0], name)
		}
	}
}

func TestDecayComesOncePerStep(t *testing.T) {
	r := scalar(2, slice(0, 0))
	adamW := opt.DefaultAdamW()
	adamW.WeightDecay = 0.5
	r.w[0], r.cfg.Schedule, r.cfg.Optimizer = 10, opt.Constant(0.1), must(opt.NewAdamW(r.params, adamW))
	r.mustFit(t)
	assert.InDelta(t, 9.5, r.w[0], 1e-14)
}

func halving(step int) float64 { return math.Ldexp(1, -step) }

func TestTheScheduleAdvancesOncePerStep(t *testing.T) {
	r := scalar(2, slice(1, 1, 1, 1))
	r.cfg.Schedule = halving
	r.mustFit(t)
	assert.Equal(t, -1.5, r.w[0])
}

func TestASkipLeavesTheScheduleAndTheMeansAlone(t *testing.T) {
	r := scalar(3, slice(2, nan, 6, 1, 3))
	r.cfg.Schedule, r.cfg.MaxSkips = halving, 1
	assert.Equal(t, []train.Summary{{Steps: 1, Skipped: 1, Loss: 2}}, r.mustFit(t))
	assert.Equal(t, -2.0, r.w[0])
	assert.Equal(t, []string{"Skipped 0/3/0"}, trace(r.of(train.Skipped)))
	assert.ErrorIs(t, r.of(train.Skipped)[0].Err, grad.ErrNonFinite)
}

func TestSkipBatchKeepsTheRestOfTheWindow(t *testing.T) {
	for _, devices := range []int{1, 4} {
		r := scalar(3, slice(2, nan, 6)).devices(devices)
		r.cfg.Accumulation.NonFinite, r.cfg.MaxSkips = grad.SkipBatch, 1
		assert.Equal(t, []train.Summary{{Steps: 1, Skipped: 1, Loss: 4}}, r.mustFit(t))
		assert.Equal(t, -4.0, r.w[0])
		assert.Equal(t, []string{"BatchDone 0/1/0", "Skipped 0/2/0", "BatchDone 0/3/0"}, trace(r.of(train.BatchDone, train.Skipped)))
	}
}

func TestOneSkipMoreThanMaxSkipsInARowEndsTheRun(t *testing.T) {
	for _, policy := range []grad.NonFinite{grad.SkipWindow, grad.SkipBatch} {
		r := scalar(1, slice(nan, nan, 1, nan, nan, nan, 1))
		r.cfg.Accumulation.NonFinite, r.cfg.MaxSkips = policy, 2
		for range 2 {
			_, err := r.fit()
			assert.ErrorIs(t, err, grad.ErrNonFinite)
			assert.ErrorContains(t, err, "3 in a row, and MaxSkips is 2")
			assert.Equal(t, [3]int{0, 6, 1}, r.position())
		}
		assert.Len(t, r.of(train.Skipped), 4)
		assert.Equal(t, -1.0, r.w[0])
	}
}

func TestSkipsInARowAreCountedAcrossEpochs(t *testing.T) {
	for _, policy := range []grad.NonFinite{grad.SkipWindow, grad.SkipBatch} {
		r := scalar(1, slice(nan))
		r.cfg.Accumulation.NonFinite, r.cfg.MaxSkips, r.cfg.Epochs, r.cfg.MaxSteps = policy, 2, 0, 1
		summaries, err := r.fit()
		assert.ErrorIs(t, err, grad.ErrNonFinite)
		require.Len(t, summaries, 2)
		assert.True(t, math.IsNaN(summaries[0].Loss), "an epoch without a step has no loss")
	}
}

func TestAGradientThatTheOptimizerCannotSquareIsASkip(t *testing.T) {
	r := scalar(1, slice(1e200, 1))
	r.cfg.Optimizer, r.cfg.MaxSkips = must(opt.NewAdam(r.params, opt.DefaultAdam())), 1
	assert.Equal(t, []train.Summary{{Steps: 1, Skipped: 1, Loss: 1}}, r.mustFit(t))
}

func TestAMalformedOutputNamesItsBatchAndAddsNothing(t *testing.T) {
	r := scalar(2, slice(2, 4))
	step, spoil := r.replica().train, once(2, returning(errBoom))
	r.cfg.Devices[0] = train.Func(func(ctx context.Context, b batch) (output, error) {
		out, err := step(ctx, b)
		if spoil() != nil {
			out.Grads = []grad.Grad[float64]{out.Grads[0], grad.Named("w", []float64{1, 2})}
		}
		return out, err
	})
	_, err := r.fit()
	assert.ErrorIs(t, err, grad.ErrShape)
	assert.ErrorContains(t, err, "batch 1 of epoch 0")
	r.mustFit(t)
	assert.Equal(t, -3.0, r.w[0])
}

func TestARampThatGivesNoStepsIsAnErrorAndNotTheEndOfTheData(t *testing.T) {
	for _, devices := range []int{1, 2} {
		r := scalar(0, slice(1, 2, 3)).devices(devices)
		r.cfg.Accumulation.Ramp = func(window int) int { return 1 - window }
		_, err := r.fit()
		assert.ErrorIs(t, err, grad.ErrConfig)
		assert.Equal(t, [3]int{0, 1, 1}, r.position())
	}
}
