package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/examples/gpt/model"
	"github.com/gradfold/gradfold/examples/internal/cli"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train"
)

var words = []string{"red", "green", "blue", "yellow"}

// quick describes a run on words in random order. A word holds ln 4 nats and
// takes 5.5 bytes with its space, so no model can do better than 0.252 nats a byte.
func quick(t *testing.T, steps int) options {
	rng := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	for range 4000 {
		text.WriteString(words[rng.IntN(len(words))] + " ")
	}
	size := model.Config{Layers: 2, Heads: 2, Width: 16, Context: 12}
	return options{size: size, data: writeText(t, text.String()), steps: steps, devices: 1, rate: 0.02, seed: 1}
}

// result returns what a run prints after training: its score and its sample.
func result(t *testing.T, o options) string {
	var out strings.Builder
	require.NoError(t, run(t.Context(), o, &out))
	_, end, found := strings.Cut(out.String(), "held-out loss ")
	require.True(t, found, out.String())
	return end
}

func TestBothOptimizersLearnTheWords(t *testing.T) {
	for _, adamW := range []bool{false, true} {
		o := quick(t, 120)
		o.adamW, o.prompt = adamW, "blue gr"
		score, sample, _ := strings.Cut(result(t, o), "\n\n")
		var loss float64
		_, err := fmt.Sscan(score, &loss)
		require.NoError(t, err)
		// A sequence that starts inside a word has less to go by, which costs a little.
		assert.InDelta(t, 0.3, loss, 0.05)
		assert.Regexp(t, `^blue green `, sample)
		spelled := regexp.MustCompile(`\b(red|green|blue|yellow)\b`).FindAllString(sample, -1)
		assert.Greater(t, len(spelled), len(strings.Fields(sample))*3/4, sample)
	}
}

// stopAt is an output that interrupts the run when it is given some text.
type stopAt struct {
	text string
	stop context.CancelFunc
}

func (s stopAt) Write(line []byte) (int, error) {
	if strings.Contains(string(line), s.text) {
		s.stop()
	}
	return len(line), nil
}

func TestAnInterruptedRunEndsAsAnUnbrokenOne(t *testing.T) {
	o := quick(t, validEvery+10)
	o.checkpoints = t.TempDir()
	want := result(t, o)
	wantBest, err := os.ReadFile(filepath.Join(o.checkpoints, "best.safetensors"))
	require.NoError(t, err)

	o.checkpoints, o.devices = t.TempDir(), 3
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	err = run(ctx, o, stopAt{"valid loss", stop})
	require.True(t, cli.Stopped(err), err)
	assert.ErrorContains(t, err, "at step 50")
	o.devices = 2
	assert.Equal(t, want, result(t, o))
	assert.Equal(t, want, result(t, o), "a finished run prints its result again")

	best, err := os.ReadFile(filepath.Join(o.checkpoints, "best.safetensors"))
	require.NoError(t, err)
	assert.Equal(t, sha256.Sum256(wantBest), sha256.Sum256(best))
	events, err := filepath.Glob(filepath.Join(o.checkpoints, "tensorboard", "*tfevents*"))
	require.NoError(t, err)
	assert.NotEmpty(t, events)
}

// Both runs end inside the warmup, so their schedules are the same.
func TestMoreStepsGoOnWithTheNextBatch(t *testing.T) {
	o := quick(t, 6)
	want := result(t, o)
	o.checkpoints, o.steps = t.TempDir(), 4
	assert.NotEqual(t, want, result(t, o))
	o.steps = 6
	assert.Equal(t, want, result(t, o))
}

func TestAFolderOfAnotherRunIsRefused(t *testing.T) {
	o := quick(t, 1)
	o.checkpoints = t.TempDir()
	result(t, o)
	otherText, otherRule, otherSeed := o, o, o
	otherSeed.seed, otherSeed.steps = 2, 2
	assert.ErrorContains(t, run(t.Context(), otherSeed, io.Discard), "with -seed 1, and this one has 2")
	otherText.data, otherRule.adamW = writeText(t, strings.Repeat("other ", 100)), true
	assert.ErrorContains(t, run(t.Context(), otherText, io.Discard), "another text")
	assert.ErrorContains(t, run(t.Context(), otherRule, io.Discard), "does not fit")
}

// The second release wrote the folder, and went on from there to the values that are expected here.
func TestAFolderOfAReleaseResumes(t *testing.T) {
	o := quick(t, 15)
	o.checkpoints = t.TempDir()
	require.NoError(t, os.CopyFS(o.checkpoints, os.DirFS("testdata/release2")))
	var loss float64
	_, err := fmt.Sscan(result(t, o), &loss)
	require.NoError(t, err)
	assert.InDelta(t, 3.948955, loss, 1e-4)
}

func TestTheScheduleWarmsUpHoldsAndDecays(t *testing.T) {
	o := quick(t, 200)
	_, cfg := configured(t, o)
	for step, share := range map[int]float64{0: 0.05, 19: 1, 150: 1, 175: 0.5, 199: 0.02} {
		assert.InDelta(t, share*o.rate, cfg.Schedule(step), 1e-12, step)
	}
}

func TestASampleCannotSteerTheTerminal(t *testing.T) {
	assert.Equal(t, "a[2J\té\n\ufffd", strings.Map(printable, "a\x1b[2J\r\té\u009b\n\xff"))
}

// The hash must also hold on other architectures and under the tag purego.
func TestARunHasTheSameBitsEverywhere(t *testing.T) {
	ps, cfg := configured(t, quick(t, 5))
	fit(t, cfg)
	hash := sha256.New()
	for p := range ps.All() {
		require.NoError(t, binary.Write(hash, binary.LittleEndian, p.Data()))
	}
	assert.Equal(t, "6085e6d83bee9274", fmt.Sprintf("%.8x", hash.Sum(nil)))
}

func configured(t *testing.T, o options) (*grad.Params[float32], train.Config[float32, model.Batch]) {
	text, err := readCorpus(o.data, o.size.Context)
	require.NoError(t, err)
	gpt, err := model.New(o.size, o.seed)
	require.NoError(t, err)
	cfg, err := configure(o, gpt, text)
	require.NoError(t, err)
	return gpt.Params, cfg
}

func fit(t *testing.T, cfg train.Config[float32, model.Batch]) {
	trainer, err := train.New(cfg)
	require.NoError(t, err)
	_, err = trainer.Fit(t.Context())
	require.NoError(t, err)
}
