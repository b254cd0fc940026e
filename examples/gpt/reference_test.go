package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/examples/gpt/model"
	"github.com/gradfold/gradfold/train"
)

var full = flag.Bool("full", false, "compare with PyTorch at the program's own size, on Go's source")

// referenceRun is the RUN.json of reference.py.
type referenceRun struct {
	Settings map[string]float64
	Windows  [][]model.Batch
	Rates    []float64
}

func TestLossesAgreeWithPyTorch(t *testing.T) {
	const steps = 100
	python := os.Getenv("GRADFOLD_PYTHON")
	if testing.Short() || python == "" && os.Getenv("GRADFOLD_REQUIRE_ALL") != "1" {
		t.Skip("needs GRADFOLD_PYTHON, a Python with torch and safetensors")
	}
	o := quick(t, steps)
	o.adamW, o.rate = true, 0.01
	if *full {
		o.size, o.data, o.rate = model.Small(), "", adamWRate
	}
	ps, cfg := configured(t, o)
	dir := t.TempDir()
	weights, description := filepath.Join(dir, "weights.safetensors"), filepath.Join(dir, "run.json")
	require.NoError(t, checkpoint.Save(weights, ps))

	// One sequence of each batch is cut short, so that the weights of a window differ.
	var batches []model.Batch
	for batch, err := range cfg.Train.Batches(t.Context(), 0, 0) {
		require.NoError(t, err)
		batch[0] = batch[0][:2+len(batches)%(len(batch[0])-1)]
		batches = append(batches, batch)
		if len(batches) == steps*window {
			break
		}
	}
	run := referenceRun{
		Settings: map[string]float64{"Heads": float64(o.size.Heads), "MaxNorm": 1, "Beta1": 0.9, "Beta2": 0.95, "Eps": 1e-8, "WeightDecay": 0.1},
		Windows:  slices.Collect(slices.Chunk(batches, window)),
	}
	var ours []float64
	cfg.Train, cfg.Observers = train.Slice(batches), []train.Observer{func(e train.Event) error {
		if e.Kind == train.StepDone {
			ours, run.Rates = append(ours, e.Loss), append(run.Rates, e.LR)
		}
		return nil
	}}
	fit(t, cfg)

	encoded, err := json.Marshal(run)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(description, encoded, 0o600))
	cmd := exec.Command(cmp.Or(python, "python3"), "reference.py", weights, description)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	require.NoError(t, err)
	theirs := strings.Fields(string(out))
	require.Len(t, theirs, steps)

	var worst float64
	for step, text := range theirs {
		loss, err := strconv.ParseFloat(text, 64)
		require.NoError(t, err)
		worst = max(worst, math.Abs(loss-ours[step]))
	}
	t.Logf("the loss falls from %.4f to %.4f, and differs from PyTorch's by at most %.2g", ours[0], ours[steps-1], worst)
	assert.Less(t, worst, 1e-3)
	assert.Less(t, ours[steps-1], 0.6*ours[0])
}
