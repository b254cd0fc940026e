package main

import (
	"io"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/examples/internal/dataset"
)

// smallTask has ten batches in each epoch.
func smallTask(t *testing.T, epochs int) task {
	set, err := dataset.Load("")
	require.NoError(t, err)
	set.Train, set.Test = set.Train[:10*batchSize], set.Test[:50]
	return task{set: set, rule: rules[0], rate: 0.2, epochs: epochs, maxDelay: 64}
}

func TestARunReportsBothWaysOfTrainingAndTheDelays(t *testing.T) {
	o := defaults()
	o.epochs, o.workers, o.maxDelay = 1, 3, 90
	var out strings.Builder
	require.NoError(t, run(t.Context(), o, &out))
	assert.Regexp(t, `\nasynchronous +0\.\d{4} `, out.String())
	assert.Regexp(t, `\nsynchronous +0\.[6-9]\d{3} `, out.String())
	assert.Contains(t, out.String(), "delays of the 90 asynchronous updates; 0 gradients dropped")
}

func TestBadFlagsAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*options){
		"-slow is -1ns":            func(o *options) { o.slow = -1 },
		"-lr is NaN":               func(o *options) { o.rate = math.NaN() },
		"-lambda is +Inf":          func(o *options) { o.lambda = math.Inf(1) },
		"needs -sweep":             func(o *options) { o.plot = "sweep.svg" },
		"-sweep needs at least 64": func(o *options) { o.sweep, o.maxDelay = true, 63 },
		"one of sgd, momentum":     func(o *options) { o.rule = "lbfgs" },
		"one of NoCompensation":    func(o *options) { o.compensation = "magic" },
	} {
		o := defaults()
		spoil(&o)
		assert.ErrorContains(t, run(t.Context(), o, io.Discard), want)
	}
}
