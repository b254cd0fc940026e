package checkpoint_test

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

// Python takes seconds to start, so it runs once. Go writes its files first, and
// Python checks them and writes its own.
func TestWeightsAndRunsMoveToAndFromPyTorch(t *testing.T) {
	t.Parallel()
	python, dir := checkpoint.Python(t), t.TempDir()
	exportWeights(t, dir)
	narrow, wide := startRuns[float32](t, filepath.Join(dir, "float32"), 2e-6), startRuns[float64](t, filepath.Join(dir, "float64"), 1e-13)

	python("testdata/pytorch.py", "../docs/pytorch.md", dir)

	t.Run("one file", func(t *testing.T) { checkWeights(t, filepath.Join(dir, "model.safetensors")) })
	t.Run("shards", func(t *testing.T) { checkWeights(t, filepath.Join(dir, "model.safetensors.index.json")) })
	t.Run("float32", narrow)
	t.Run("float64", wide)
}

func ramp[A grad.Float](n, start int) []A {
	values := make([]A, n)
	for i := range values {
		values[i] = A((i*7+start)%23-11) / 8
	}
	return values
}

// tiedModel returns the values of the model in pytorch.py, with hidden.weight as [in, out].
func tiedModel() map[string][]float32 {
	hidden := ramp[float32](6, 2)
	return map[string][]float32{
		"embed.weight":  ramp[float32](15, 0),
		"output.weight": ramp[float32](15, 0),
		"hidden.bias":   ramp[float32](2, 1),
		"hidden.weight": {hidden[0], hidden[3], hidden[1], hidden[4], hidden[2], hidden[5]},
		"scale":         ramp[float32](1, 3),
	}
}

func addTiedModel(params *grad.Params[float32], values map[string][]float32) {
	shapes := map[string][]int{"embed.weight": {5, 3}, "output.weight": {5, 3}, "hidden.bias": {2}, "hidden.weight": {3, 2}, "scale": {1}}
	for name, shape := range shapes {
		must(params.Add(name, values[name], shape...))
	}
}

func checkWeights(t *testing.T, path string) {
	var params grad.Params[float32]
	values := tiedModel()
	for _, v := range values {
		clear(v)
	}
	addTiedModel(&params, values)

	rename := func(name string) string { return "model." + name }
	isLinear := func(name string) bool { return name == "hidden.weight" }
	report, err := checkpoint.LoadWeights(path, &params, checkpoint.WeightOptions{Rename: rename, Transpose: isLinear})
	require.NoError(t, err)
	assert.Equal(t, checkpoint.Report{Loaded: []string{"embed.weight", "hidden.bias", "hidden.weight", "output.weight", "scale"}}, report)
	assert.Equal(t, tiedModel(), values)
}

// exportWeights writes the model, and a matrix of many magnitudes, whose rounding Python checks.
func exportWeights(t *testing.T, dir string) {
	var params, matrix grad.Params[float32]
	addTiedModel(&params, tiedModel())
	rename := func(name string) string { return "model." + name }
	isLinear := func(name string) bool { return name == "hidden.weight" }
	tuned := filepath.Join(dir, "tuned.safetensors")
	err := checkpoint.Export(tuned, &params, checkpoint.ExportOptions{Rename: rename, Transpose: isLinear, DType: "BF16"})
	require.NoError(t, err)

	random, values := rand.New(rand.NewPCG(1, 2)), make([]float32, 301*257)
	for i := range values {
		// With only 13 bits, many values are ties.
		values[i] = float32(math.Ldexp(float64(random.IntN(1<<13)-1<<12), random.IntN(44)-40))
	}
	must(matrix.Add("values", values, 301, 257))
	for _, dtype := range []string{"F32", "F64", "F16", "BF16"} {
		o := checkpoint.ExportOptions{DType: dtype, Transpose: func(string) bool { return dtype != "F32" }}
		require.NoError(t, checkpoint.Export(filepath.Join(dir, dtype+".safetensors"), &matrix, o))
	}
}

type ruleMaker[A grad.Float] func(*grad.Params[A]) opt.Optimizer[A]

func ruleOf[A grad.Float, C any, O opt.Optimizer[A]](newRule func(*grad.Params[A], C) (O, error), cfg C) ruleMaker[A] {
	return func(ps *grad.Params[A]) opt.Optimizer[A] { return must(newRule(ps, cfg)) }
}

// pyTorchRules is RULES of pytorch.py.
func pyTorchRules[A grad.Float]() map[string]ruleMaker[A] {
	amsGrad := opt.DefaultAdam()
	amsGrad.AMSGrad = true
	return map[string]ruleMaker[A]{
		"SGD":               ruleOf(opt.NewSGD[A], opt.SGDConfig{}),
		"SGD with momentum": ruleOf(opt.NewSGD[A], opt.SGDConfig{Momentum: 0.9, Dampening: 0.5}),
		"Adam":              ruleOf(opt.NewAdam[A], opt.DefaultAdam()),
		"AMSGrad":           ruleOf(opt.NewAdam[A], amsGrad),
		"AdamW":             ruleOf(opt.NewAdamW[A], opt.DefaultAdamW()),
		"NAdam":             ruleOf(opt.NewNAdam[A], opt.DefaultNAdam()),
		"RAdam":             ruleOf(opt.NewRAdam[A], opt.DefaultRAdam()),
		"Adamax":            ruleOf(opt.NewAdamax[A], opt.DefaultAdamax()),
		"Adagrad":           ruleOf(opt.NewAdagrad[A], opt.AdagradConfig{Eps: 1e-10, LRDecay: 0.1, InitialSum: 0.5}),
		"Adadelta":          ruleOf(opt.NewAdadelta[A], opt.DefaultAdadelta()),
		"RMSprop":           ruleOf(opt.NewRMSprop[A], opt.RMSpropConfig{Alpha: 0.99, Eps: 1e-8, Momentum: 0.5, Centered: true}),
		"Adafactor":         ruleOf(opt.NewAdafactor[A], opt.DefaultAdafactor()),
		"Muon": func(ps *grad.Params[A]) opt.Optimizer[A] {
			matrices := ps.Select(func(p grad.Param[A, grad.Dyn]) bool { return len(p.Shape()) == 2 })
			return must(opt.NewMuon(matrices, opt.DefaultMuon()))
		},
	}
}

// ruleRun is a run of pytorch.py. Its last parameter gets gradients only from step 12 on.
type ruleRun[A grad.Float] struct {
	params    *grad.Params[A]
	handles   []grad.Param[A, grad.Dyn]
	values    [][]A
	optimizer opt.Optimizer[A]
}

func newRuleRun[A grad.Float](rule string) *ruleRun[A] {
	u := &ruleRun[A]{params: &grad.Params[A]{}}
	add := func(name string, values []A, shape ...int) {
		u.handles, u.values = append(u.handles, must(u.params.Add(name, values, shape...))), append(u.values, values)
	}
	add("scale", ramp[A](1, 3), 1)
	add("early.bias", ramp[A](3, 0), 3)
	add("early.weight", ramp[A](12, 1), 3, 4)
	add("late.weight", ramp[A](6, 2), 2, 3)
	u.optimizer = pyTorchRules[A]()[rule](u.params)
	return u
}

// train takes the steps from first up to end, and returns the weights.
func (u *ruleRun[A]) train(t *testing.T, first, end int) []A {
	g := grad.NewGradients(u.params)
	for step := first; step < end; step++ {
		var grads []grad.Grad[A]
		for i, w := range u.values {
			gradient := ramp[A](len(w), step*step)
			for j := range w {
				gradient[j] += w[j] / 4
			}
			if step >= 12 || i < len(u.values)-1 {
				grads = append(grads, u.handles[i].Dense(gradient))
			}
		}
		require.NoError(t, g.Set(grads...))
		require.NoError(t, u.optimizer.Step(g, 0.05))
	}
	return slices.Concat(u.values...)
}

func largestGap[A grad.Float](a, b []A) (gap float64) {
	for i := range a {
		gap = max(gap, math.Abs(float64(a[i]-b[i])))
	}
	return gap
}

// startRuns saves ten steps of each rule as run.safetensors, which Python continues
// and then replaces with ten steps of its own.
func startRuns[A grad.Float](t *testing.T, dir string, tolerance float64) (check func(*testing.T)) {
	for rule := range pyTorchRules[A]() {
		u := newRuleRun[A](rule)
		u.train(t, 0, 10)
		path, params, optimizer := filepath.Join(dir, rule, "run.safetensors"), u.params, u.optimizer
		err := os.MkdirAll(filepath.Dir(path), 0o777)
		require.NoError(t, err)
		err = checkpoint.Save(path, params, optimizer)
		require.NoError(t, err)
	}
	return func(t *testing.T) {
		for rule := range pyTorchRules[A]() {
			t.Run(rule, func(t *testing.T) { checkRuns[A](t, rule, filepath.Join(dir, rule), tolerance) })
		}
	}
}

func checkRuns[A grad.Float](t *testing.T, rule, dir string, tolerance float64) {
	if rule == "Muon" {
		tolerance = 0.02 // PyTorch orthogonalizes in bfloat16.
	}
	weightsIn := func(name string) []A {
		u := newRuleRun[A](rule)
		require.NoError(t, checkpoint.Load(filepath.Join(dir, name), u.params))
		return slices.Concat(u.values...)
	}
	// The state that this run has gathered must all be replaced, that of the last parameter too.
	u := newRuleRun[A](rule)
	unbroken := u.train(t, 0, 20)
	path, params, optimizer := filepath.Join(dir, "run.safetensors"), u.params, u.optimizer
	err := checkpoint.Load(path, params, optimizer)
	require.NoError(t, err)
	continued := u.train(t, 10, 20)

	for _, want := range [][]A{unbroken, weightsIn("unbroken.safetensors")} {
		assert.LessOrEqual(t, largestGap(want, continued), tolerance, "continued in Go")
		assert.LessOrEqual(t, largestGap(want, weightsIn("continued.safetensors")), tolerance, "continued in PyTorch")
	}
	if rule != "SGD" {
		u = newRuleRun[A](rule)
		require.NoError(t, checkpoint.Load(path, u.params))
		assert.Greater(t, largestGap(unbroken, u.train(t, 10, 20)), 3*tolerance, "the state makes too little difference to be tested")
	}
}

// numbers is a part of tensors with one element each.
type numbers map[string]float32

func (n numbers) State(r *state.Registry) {
	for name, value := range n {
		state.Tensor(r, name, []float32{value})
	}
}

func TestATiedWeightFindsItsMomentumUnderItsOtherName(t *testing.T) {
	file := numbers{"emb": 1, "head": 1, "state.emb.momentum_buffer": -4, "other": 2, "state.other.momentum_buffer": -8, "new": 3}
	path := filepath.Join(t.TempDir(), "run.safetensors")
	require.NoError(t, checkpoint.Export(path, state.Prefix("run", file), checkpoint.ExportOptions{}))

	// step loads the named weights, and returns them after a step on a gradient of −1.
	step := func(names ...string) []float32 {
		var ps grad.Params[float32]
		var grads []grad.Grad[float32]
		values := make([]float32, len(names))
		for i, name := range names {
			grads = append(grads, must(ps.Add(name, values[i:i+1])).Dense([]float32{-1}))
		}
		sgd, g := must(opt.NewSGD(&ps, opt.SGDConfig{Momentum: 0.5})), grad.NewGradients(&ps)
		require.NoError(t, checkpoint.Load(path, state.Prefix("run", &ps), state.Prefix("run", sgd)))
		require.NoError(t, g.Set(grads...))
		require.NoError(t, sgd.Step(g, 1))
		return values
	}
	assert.Equal(t, []float32{1 + 3}, step("head"))
	assert.Equal(t, []float32{1 + 3, 2 + 5, 3 + 1}, step("head", "other", "new"))
	assert.Equal(t, []float32{1 + 3, 1 + 1}, step("emb", "head"), "two parameters that are only equal")

	delete(file, "emb")
	require.NoError(t, checkpoint.Export(path, state.Prefix("run", file), checkpoint.ExportOptions{Metadata: map[string]string{"run.emb": "run.head"}}))
	assert.Equal(t, []float32{1 + 3}, step("head"))

	require.NoError(t, checkpoint.Export(path, file, checkpoint.ExportOptions{}))
	var ps grad.Params[float32]
	must(ps.Add("head", []float32{0}))
	must(ps.Add("other", []float32{0}))
	err := checkpoint.Load(path, &ps, must(opt.NewSGD(&ps, opt.SGDConfig{Momentum: 0.5})))
	assert.ErrorIs(t, err, checkpoint.ErrMismatch)
	assert.ErrorContains(t, err, `state for "emb" but no such weight`)
}
