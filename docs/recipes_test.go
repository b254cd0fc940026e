// Package docs_test runs the snippets of recipes.md. Those for a language model are from examples/gpt.
package docs_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

type point struct{ x, y float32 }

// chain is the model y = head·body·x, with a squared error.
type chain struct {
	ps         *grad.Params[float32]
	body, head grad.Param[float32, grad.Dyn]
	gradients  [][]float32 // by the parameter's index
}

func newChain(t *testing.T, body, head float32) *chain {
	m := &chain{ps: new(grad.Params[float32]), gradients: [][]float32{{0}, {0}}}
	var err error
	m.body, err = m.ps.Add("body.weight", []float32{body})
	require.NoError(t, err)
	m.head, err = m.ps.Add("head.weight", []float32{head})
	require.NoError(t, err)
	return m
}

func (m *chain) weights() []float32 { return slices.Concat(m.body.Data(), m.head.Data()) }

// backward adds the gradient of the batch's summed loss to m.gradients, and returns that loss.
func (m *chain) backward(batch []point) (loss float64) {
	body, head := m.body.Data()[0], m.head.Data()[0]
	for _, p := range batch {
		residual := head*body*p.x - p.y
		loss += float64(residual * residual / 2)
		m.gradients[0][0] += residual * head * p.x
		m.gradients[1][0] += residual * body * p.x
	}
	return loss
}

func (m *chain) TrainStep(_ context.Context, batch []point) (train.Output[float32], error) {
	var out train.Output[float32]
	for p := range m.ps.All() {
		clear(m.gradients[p.Index()])
		out.Grads = append(out.Grads, p.Dense(m.gradients[p.Index()]).Summed())
	}
	out.Weight = float64(len(batch))
	out.Loss = m.backward(batch) / out.Weight
	return out, nil
}

func (m *chain) config(batches ...[]point) train.Config[float32, []point] {
	return train.Config[float32, []point]{
		Devices: []train.Model[float32, []point]{m},
		Train:   train.Slice(batches),
	}
}

func loadBody(path string, ps *grad.Params[float32]) error {
	report, err := checkpoint.LoadWeights(path, ps, checkpoint.WeightOptions{Partial: true})
	if err != nil {
		return err
	}
	for _, name := range slices.Concat(report.Missing, report.Mismatched) {
		if !strings.HasPrefix(name, "head.") {
			return fmt.Errorf("%s has no weights that fit %s", path, name)
		}
	}
	return nil
}

func fineTune(ctx context.Context, cfg train.Config[float32, []point], ps *grad.Params[float32], dir string) error {
	head := ps.Select(func(p grad.Param[float32, grad.Dyn]) bool { return strings.HasPrefix(p.Name(), "head.") })
	stages := []struct {
		trained    *grad.Params[float32]
		rate       float64
		untilEpoch int
	}{
		{head, 1e-2, 2},
		{ps, 1e-3, 5},
	}
	for _, stage := range stages {
		adamW, err := opt.NewAdamW(stage.trained, opt.DefaultAdamW())
		if err != nil {
			return err
		}
		cfg.Optimizer, cfg.Schedule, cfg.Epochs = adamW, opt.Constant(stage.rate), stage.untilEpoch
		cfg.Checkpoints.Dir = dir
		trainer, err := train.New(cfg)
		if err != nil {
			return err
		}
		if _, err := trainer.Fit(ctx); err != nil {
			return err
		}
	}
	return nil
}

func saveWeight(t *testing.T, name string, values ...float32) string {
	var ps grad.Params[float32]
	_, err := ps.Add(name, values)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "pretrained.safetensors")
	require.NoError(t, checkpoint.Save(path, &ps))
	return path
}

func TestOnlyTheHeadMayBeMissing(t *testing.T) {
	m := newChain(t, 0, 1)
	require.NoError(t, loadBody(saveWeight(t, "body.weight", 2), m.ps))
	assert.Equal(t, []float32{2, 1}, m.weights())
	assert.ErrorContains(t, loadBody(saveWeight(t, "head.weight", 2), m.ps), "no weights that fit body.weight")
}

func TestFineTuningUnfreezesTheBodyAndResumesInEitherStage(t *testing.T) {
	// run returns the weights after each step that it takes. It is interrupted after step stopAt.
	run := func(dir string, stopAt int) (history [][]float32) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		m := newChain(t, 2, 1)
		cfg := m.config([]point{{1, 100}}, []point{{1, 100}})
		cfg.Observers = []train.Observer{func(e train.Event) error {
			if e.Kind == train.StepDone {
				history = append(history, m.weights())
				if e.Position.Step == stopAt {
					stop()
				}
			}
			return nil
		}}
		require.Equal(t, fineTune(ctx, cfg, m.ps, dir), ctx.Err())
		return history
	}

	// On a steady gradient Adam moves a weight by the rate, less the decay of 1%.
	want := run(t.TempDir(), 0)
	require.Len(t, want, 10)
	assert.Equal(t, float32(2), want[3][0], "the body is frozen, without decay")
	assert.InDelta(t, 1+4*0.99e-2, want[3][1], 1e-4)
	assert.InDelta(t, 2+6*0.98e-3, want[9][0], 1e-4)

	for _, stopAt := range []int{1, 4, 5, 8} {
		dir := t.TempDir()
		assert.Equal(t, want, append(run(dir, stopAt), run(dir, 0)...), stopAt)
	}
}

func byLayer(ps *grad.Params[float32]) (opt.Optimizer[float32], error) {
	layers := []string{"head.", "blocks.1.", "blocks.0."} // from the top; the rest lies below them
	groupOf := func(p grad.Param[float32, grad.Dyn]) opt.Group {
		group := opt.Group{LRFactor: 1}
		for _, prefix := range layers {
			if strings.HasPrefix(p.Name(), prefix) {
				break
			}
			group.LRFactor *= 0.8
		}
		if len(p.Shape()) > 1 { // biases and gains do not decay
			group.WeightDecay = 0.05
		}
		return group
	}
	return opt.Groups(ps, groupOf, func(view *grad.Params[float32], decay float64) (*opt.Adam[float32], error) {
		cfg := opt.DefaultAdamW()
		cfg.WeightDecay = decay
		return opt.NewAdamW(view, cfg)
	})
}

func TestEachLayerMovesAtItsOwnRate(t *testing.T) {
	ps, weights := new(grad.Params[float32]), []float32{1, 1, 1, 1, 1}
	var grads []grad.Grad[float32]
	for i, name := range []string{"embedding", "blocks.0.up", "blocks.1.up", "blocks.1.bias", "head.weight"} {
		shape := []int{1, 1}
		if strings.HasSuffix(name, "bias") {
			shape = []int{1}
		}
		p, err := ps.Add(name, weights[i:i+1], shape...)
		require.NoError(t, err)
		grads = append(grads, p.Dense([]float32{-3}))
	}
	optimizer, err := byLayer(ps)
	require.NoError(t, err)
	g := grad.NewGradients(ps)
	require.NoError(t, g.Set(grads...))
	require.NoError(t, optimizer.Step(g, 1))
	// Adam's first step is the group's rate, of which the decay takes back 5%.
	assert.InDeltaSlice(t, []float32{1 + 0.512*0.95, 1 + 0.64*0.95, 1 + 0.8*0.95, 1.8, 1.95}, weights, 1e-6)
}

func ownLoop(m *chain, optimizer opt.Optimizer[float32], windows [][][]point) error {
	var buffers []grad.Grad[float32]
	for p := range m.ps.All() {
		buffers = append(buffers, p.Dense(m.gradients[p.Index()]))
	}
	g := grad.NewGradients(m.ps)
	for _, window := range windows {
		for _, buffer := range m.gradients {
			clear(buffer)
		}
		samples := 0
		for _, batch := range window {
			m.backward(batch)
			samples += len(batch)
		}
		if err := g.Set(buffers...); err != nil {
			return err // after grad.ErrNonFinite you may go on with the next window
		}
		if err := errors.Join(g.Rescale(1/float64(samples)), g.Clip(10)); err != nil {
			return err
		}
		if err := optimizer.Step(g, 0.1); err != nil {
			return err
		}
	}
	return nil
}

func TestABackwardPassThatAccumulatesWorksBothWays(t *testing.T) {
	// From (1, 1) the mean of residual·x is (−2 − 2 − 11)/3 = −5, which leads to (1.5, 1.5).
	// The next gradient is (−30, −30), which the clip cuts to a norm of 10.
	first, second := [][]point{{{1, 3}, {2, 3}}, {{1, 12}}}, [][]point{{{1, 22.25}}, {{1, 22.25}}}
	want := []float32{1.5 + 1/math.Sqrt2, 1.5 + 1/math.Sqrt2}
	newModel := func() (*chain, opt.Optimizer[float32]) {
		m := newChain(t, 1, 1)
		sgd, err := opt.NewSGD(m.ps, opt.SGDConfig{})
		require.NoError(t, err)
		return m, sgd
	}

	m, sgd := newModel()
	require.NoError(t, ownLoop(m, sgd, [][][]point{first, second}))
	assert.InDeltaSlice(t, want, m.weights(), 1e-6)

	m, sgd = newModel()
	cfg := m.config(slices.Concat(first, second)...)
	cfg.Accumulation.Steps, cfg.Accumulation.MaxNorm = 2, 10
	cfg.Optimizer, cfg.Schedule, cfg.Epochs = sgd, opt.Constant(0.1), 1
	trainer, err := train.New(cfg)
	require.NoError(t, err)
	_, err = trainer.Fit(t.Context())
	require.NoError(t, err)
	assert.InDeltaSlice(t, want, m.weights(), 1e-6)
}
