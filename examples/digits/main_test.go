package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/examples/internal/cli"
	"github.com/gradfold/gradfold/examples/internal/mlp"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective/collectivetest"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/opt"
)

func output(t *testing.T, o options) string {
	var out strings.Builder
	require.NoError(t, run(t.Context(), o, nil, &out))
	return out.String()
}

func lastAccuracy(t *testing.T, out string) float64 {
	require.Regexp(t, `\naccuracy \d\.\d{4}\n$`, out)
	words := strings.Fields(out)
	accuracy, err := strconv.ParseFloat(words[len(words)-1], 64)
	require.NoError(t, err)
	return accuracy
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("trains for several epochs")
	}
}

func TestTheDefaultRunReaches95Percent(t *testing.T) {
	skipIfShort(t)
	out := output(t, options{devices: 1})
	assert.GreaterOrEqual(t, lastAccuracy(t, out), 0.95)
	assert.Contains(t, out, "kernels "+grad.Kernels())
	assert.Contains(t, out, "training loss by epoch")
}

func TestTheWeightsAreTheSameForAnyMicroBatchDevicesAndInstructionSet(t *testing.T) {
	hash := func(o options) string {
		found := regexp.MustCompile(`(?m)^weights [0-9a-f]{16}$`).FindString(output(t, o))
		require.NotEmpty(t, found)
		return found
	}
	want := hash(options{devices: 1, epochs: 1})
	assert.NotEqual(t, want, hash(options{devices: 1, epochs: 2}))
	kernelstest.Each(t, func(t *testing.T) {
		for microBatch, devices := range map[int]int{1: 2, 5: 3, 31: 1, 32: 2, 1000: 1} {
			assert.Equal(t, want, hash(options{devices: devices, epochs: 1, microBatch: microBatch}), "-micro-batch %d", microBatch)
		}
	})
}

func TestTheSeedAndTheMomentsPrecisionReachTheWeights(t *testing.T) {
	weights := func(o options) string { return regexp.MustCompile(`weights \w+`).FindString(output(t, o)) }
	usual := weights(options{devices: 1, epochs: 1})
	assert.NotEqual(t, usual, weights(options{devices: 1, epochs: 1, seed: 2}))
	assert.NotEqual(t, usual, weights(options{devices: 1, epochs: 1, float64: true}))
	assert.NotEqual(t, usual, weights(options{devices: 1, epochs: 1, moments: opt.BFloat16}))
}

// The hashes must also hold on other architectures and under the tag purego.
func TestARunHasTheSameBitsEverywhere(t *testing.T) {
	assert.Contains(t, output(t, options{epochs: 1, seed: 1}), "weights fd3227a795f06e8b")
	assert.Contains(t, output(t, options{epochs: 1, seed: 1, float64: true}), "weights 9b18dac1b7a85697")
	assert.Contains(t, output(t, options{epochs: 1, seed: 1, float64: true, microBatch: 5, devices: 3}), "weights 9b18dac1b7a85697")
}

func TestAFolderOfAnotherRunIsRefused(t *testing.T) {
	dir := t.TempDir()
	output(t, options{epochs: 1, seed: 1, microBatch: 13, checkpoints: dir})
	for want, o := range map[string]options{
		"with -seed 1, and this one has 2":          {epochs: 2, seed: 2, microBatch: 13, checkpoints: dir},
		"with -micro-batch 13, and this one has 11": {epochs: 2, seed: 1, microBatch: 11, checkpoints: dir},
	} {
		assert.ErrorContains(t, run(t.Context(), o, nil, io.Discard), want)
	}
}

// The second release wrote the folder, and went on from there to the values that are expected here.
func TestAFolderOfAReleaseResumes(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/release2")))
	out := output(t, options{epochs: 2, seed: 1, checkpoints: dir})
	assert.Contains(t, out, "resumed from")
	assert.Contains(t, out, "step 90  loss 0.3991  accuracy 0.9159  | valid loss 0.359  accuracy 0.9276")
}

func TestUnevenMicroBatchesResumeAnywhere(t *testing.T) {
	samples := make(mlp.Batch, 19)
	for i := range samples {
		samples[i].Label = i
	}
	loader := microBatches(samples, 7, 3, 1)
	from := func(skip int) (all []mlp.Batch) {
		all = []mlp.Batch{}
		for batch, err := range loader.Batches(t.Context(), 2, skip) {
			require.NoError(t, err)
			all = append(all, batch)
		}
		return all
	}
	whole := from(0)
	require.Len(t, whole, 8) // 3, 3, 1, 3, 3, 1, 3, 2
	require.Equal(t, 8, loader.Len())
	for skip := range 9 {
		assert.Equal(t, whole[skip:], from(skip))
	}
}

// interrupter cancels a run once it has printed a text.
type interrupter struct {
	after  string
	cancel context.CancelFunc
}

func (w interrupter) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(w.after)) {
		w.cancel()
	}
	return len(p), nil
}

func TestAnInterruptedRunResumesToTheSameCurveAndAccuracy(t *testing.T) {
	skipIfShort(t)
	ending := func(out string) string {
		_, curve, found := strings.Cut(out, "\n\n")
		require.True(t, found)
		return curve
	}
	want := ending(output(t, options{devices: 1, epochs: 4}))

	o := options{devices: 1, epochs: 4, checkpoints: t.TempDir()}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := run(ctx, o, nil, interrupter{"epoch 2/", cancel})
	require.True(t, cli.Stopped(err), "got %v", err)
	assert.ErrorContains(t, err, "the same command goes on")

	o.devices = 3
	resumed := output(t, o)
	assert.NotContains(t, resumed, "epoch 1/")
	assert.Equal(t, want, ending(resumed))
	assert.Equal(t, want, ending(output(t, o)), "a finished run reports its result again")
}

func TestAJobOfTwoLearnsAndOnlyRankZeroPrints(t *testing.T) {
	var (
		outs [2]strings.Builder
		errs [2]error
		wg   sync.WaitGroup
	)
	for rank, member := range collectivetest.Group(2) {
		wg.Add(1)
		go func() {
			defer wg.Done()
			errs[rank] = run(t.Context(), options{devices: 1, epochs: 1}, member, &outs[rank])
		}()
	}
	wg.Wait()
	require.NoError(t, errors.Join(errs[:]...))
	assert.Greater(t, lastAccuracy(t, outs[0].String()), 0.7)
	assert.Empty(t, outs[1].String())
}
