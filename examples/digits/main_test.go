package main

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/examples/internal/cli"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective/collectivetest"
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
