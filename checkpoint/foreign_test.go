package checkpoint_test

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

// scalars is the state of a parameter "w" that PyTorch has as a scalar.
type scalars map[string]float64

func (s scalars) State(r *state.Registry) {
	state.Value(r, "w", 1.0)
	for key, value := range s {
		state.Value(r, "state.w."+key, value)
	}
}

// stepAfterLoading loads path into a rule, takes a step on the gradient 2 at the rate 1, and returns the weight.
func stepAfterLoading(t *testing.T, path string, newRule ruleMaker[float64]) (float64, error) {
	var params grad.Params[float64]
	values := []float64{0}
	w, optimizer, g := must(params.Add("w", values)), newRule(&params), grad.NewGradients(&params)
	if err := checkpoint.Load(path, &params, optimizer); err != nil {
		assert.Zero(t, values[0])
		return 0, err
	}
	require.NoError(t, g.Set(w.Dense([]float64{2})))
	require.NoError(t, optimizer.Step(g, 1))
	return values[0], nil
}

func TestAPlainFileFillsARuleOnlyWithAllOfItsState(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.safetensors")
	adam := ruleOf(opt.NewAdam[float64], opt.AdamConfig{Beta1: 0.5, Beta2: 0.75, Eps: 1e-20})
	sgd := ruleOf(opt.NewSGD[float64], opt.SGDConfig{Momentum: 0.5, Dampening: 0.25})
	load := func(s scalars, newRule ruleMaker[float64]) (float64, error) {
		require.NoError(t, checkpoint.Export(path, s, checkpoint.ExportOptions{}))
		return stepAfterLoading(t, path, newRule)
	}

	// In step 2, m is 1.5 / (1 − 0.25) = 2, and v is 7 / (1 − 0.5625) = 16.
	w, err := load(scalars{"step": 1, "exp_avg": 1, "exp_avg_sq": 8}, adam)
	require.NoError(t, err)
	assert.InDelta(t, 0.5, w, 1e-15)
	// A buffer means that the first step is past, so the gradient is dampened: 0.5·4 + 0.75·2.
	w, err = load(scalars{"momentum_buffer": 4}, sgd)
	require.NoError(t, err)
	assert.Equal(t, 1-3.5, w)

	for want, s := range map[string]scalars{
		`"state.w.exp_avg" is not in the file`:     {},
		`"state.w.exp_avg_sq" is not in the file`:  {"step": 1, "exp_avg": 1},
		`"state.w.step" is not in the file`:        {"exp_avg": 1, "exp_avg_sq": 8},
		"should be a whole number, and is 1.5":     {"step": 1.5, "exp_avg": 1, "exp_avg_sq": 8},
		"should be a whole number, and is NaN":     {"step": math.NaN(), "exp_avg": 1, "exp_avg_sq": 8},
		"should be a whole number, and is +Inf":    {"step": math.Inf(1), "exp_avg": 1, "exp_avg_sq": 8},
		"is -1, and must not be negative":          {"step": -1, "exp_avg": 1, "exp_avg_sq": 8},
		`"state.w.mu_product", which adam does no`: {"step": 1, "exp_avg": 1, "exp_avg_sq": 8, "mu_product": 0.5},
	} {
		_, err := load(s, adam)
		assert.ErrorIs(t, err, checkpoint.ErrMismatch, want)
		assert.ErrorContains(t, err, want)
	}
	_, err = load(scalars{"step": 1, "exp_avg": 1, "exp_avg_sq": 8}, ruleOf(opt.NewSGD[float64], opt.SGDConfig{}))
	assert.ErrorContains(t, err, "it is of another rule")
}

func TestOurOwnFilesGetNoSuchLeniency(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.safetensors")
	var params grad.Params[float64]
	must(params.Add("w", []float64{1}))
	require.NoError(t, checkpoint.Save(path, &params))
	_, err := stepAfterLoading(t, path, ruleOf(opt.NewSGD[float64], opt.SGDConfig{}))
	assert.ErrorContains(t, err, `"state.w.rule" should be "sgd", and is missing`)

	require.NoError(t, checkpoint.Save(path, scalars{}))
	assert.ErrorContains(t, checkpoint.Load(path, &params), "should have the shape [1], and has []")

	// A plain file that still has the tags is held to them.
	require.NoError(t, checkpoint.Export(path, must(opt.NewAdamW(&params, opt.DefaultAdamW())), checkpoint.ExportOptions{}))
	assert.ErrorContains(t, checkpoint.Load(path, must(opt.NewAdam(&params, opt.DefaultAdam()))), `should be "adam", and is "adamw"`)
}
