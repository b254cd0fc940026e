package gorgonia_test

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	fold "github.com/gradfold/gradfold/adapt/gorgonia"
	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

type element interface{ float32 | float64 }

func dense[A element](data []A, shape ...int) *tensor.Dense {
	return tensor.New(tensor.WithBacking(data), tensor.WithShape(shape...))
}

func noise[A element](seed uint64, n int) []A {
	random := rand.New(rand.NewPCG(seed, 0))
	data := make([]A, n)
	for i := range data {
		data[i] = A(random.Float64()*2 - 1)
	}
	return data
}

// network is a real graph: the mean of (gain·tanh(x·hidden)·out − y)², with a scalar gain.
type network[A element] struct {
	t                       *testing.T
	x, y, hidden, out, gain *gorgonia.Node
	loss                    gorgonia.Value
	model                   []gorgonia.ValueGrad
	vm                      gorgonia.VM
}

const samples, features, units = 8, 3, 4

func newNetwork[A element](t *testing.T, batch int, machine string) *network[A] {
	g, dtype := gorgonia.NewGraph(), dense([]A{0}, 1).Dtype()
	n := &network[A]{t: t}
	n.x = gorgonia.NewMatrix(g, dtype, gorgonia.WithName("x"), gorgonia.WithShape(batch, features))
	n.y = gorgonia.NewVector(g, dtype, gorgonia.WithName("y"), gorgonia.WithShape(batch))
	n.hidden = gorgonia.NodeFromAny(g, dense(noise[A](1, features*units), features, units), gorgonia.WithName("hidden"))
	n.out = gorgonia.NodeFromAny(g, dense(noise[A](2, units), units), gorgonia.WithName("out"))
	n.gain = gorgonia.NewScalar(g, dtype, gorgonia.WithName("gain"), gorgonia.WithValue(A(0.5)))
	must := gorgonia.Must
	guess := must(gorgonia.Mul(n.gain, must(gorgonia.Mul(must(gorgonia.Tanh(must(gorgonia.Mul(n.x, n.hidden)))), n.out))))
	loss := must(gorgonia.Mean(must(gorgonia.Square(must(gorgonia.Sub(guess, n.y))))))
	gorgonia.Read(loss, &n.loss)
	nodes := gorgonia.Nodes{n.hidden, n.out, n.gain}
	_, err := gorgonia.Grad(loss, nodes...)
	require.NoError(t, err)
	if machine == "dual values" {
		n.vm = gorgonia.NewTapeMachine(g, gorgonia.BindDualValues(nodes...))
	} else {
		n.vm = gorgonia.NewTapeMachine(g)
	}
	t.Cleanup(func() { assert.NoError(t, n.vm.Close()) })
	n.model = gorgonia.NodesToValueGrads(nodes)
	return n
}

// train takes steps from number first on, over the same samples again and again.
func (n *network[A]) train(solver gorgonia.Solver, first, steps int) {
	batch := n.y.Shape()[0]
	for step := first; step < first+steps; step++ {
		start := step * batch % samples
		x, y := noise[A](3, samples*features)[start*features:][:batch*features], make([]A, batch)
		for i := range y {
			y[i] = x[i*features] - x[i*features+1]/2
		}
		require.NoError(n.t, gorgonia.Let(n.x, dense(x, batch, features)))
		require.NoError(n.t, gorgonia.Let(n.y, dense(y, batch)))
		require.NoError(n.t, n.vm.RunAll())
		require.NoError(n.t, solver.Step(n.model))
		n.vm.Reset()
	}
}

func (n *network[A]) weights() []A {
	return slices.Concat(n.hidden.Value().Data().([]A), n.out.Value().Data().([]A), []A{n.gain.Value().Data().(A)})
}

func sgd[A element](lr float64, accumulation grad.Config) *fold.Solver[A] {
	return fold.NewSolver(opt.NewSGD[A], opt.SGDConfig{}, opt.Constant(lr), accumulation)
}

func matchesVanilla[A element](t *testing.T, machine string, tolerance float64) {
	ours, theirs := newNetwork[A](t, samples, machine), newNetwork[A](t, samples, machine)
	solver, vanilla := sgd[A](0.2, grad.Config{}), gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(0.2))
	ours.train(solver, 0, 1)
	before := ours.loss.Data().(A)
	ours.train(solver, 1, 99)
	theirs.train(vanilla, 0, 100)
	assert.Less(t, ours.loss.Data().(A), before/10)
	assert.InDeltaSlice(t, theirs.weights(), ours.weights(), tolerance)

	for _, n := range []*network[A]{ours, theirs} {
		require.NoError(t, gorgonia.Let(n.hidden, dense(noise[A](4, features*units), features, units)))
		require.NoError(t, gorgonia.Let(n.gain, A(2)))
	}
	ours.train(solver, 0, 10)
	theirs.train(vanilla, 0, 10)
	assert.InDeltaSlice(t, theirs.weights(), ours.weights(), tolerance, "after two values were replaced")
}

func TestTrainingMatchesGorgoniasOwnSGD(t *testing.T) {
	for _, machine := range []string{"dual values", "plain"} {
		t.Run(machine, func(t *testing.T) {
			matchesVanilla[float32](t, machine, 1e-5)
			matchesVanilla[float64](t, machine, 1e-13)
		})
	}
}

func TestFourMicroBatchesEqualOneWholeBatch(t *testing.T) {
	ours, theirs := newNetwork[float64](t, samples/4, "dual values"), newNetwork[float64](t, samples, "dual values")
	ours.train(sgd[float64](0.2, grad.Config{Steps: 4}), 0, 80)
	theirs.train(gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(0.2)), 0, 20)
	assert.InDeltaSlice(t, theirs.weights(), ours.weights(), 1e-13)
}

func TestACheckpointResumesToTheSameBits(t *testing.T) {
	adam := func() *fold.Solver[float32] {
		return fold.NewSolver(opt.NewAdamW[float32], opt.DefaultAdamW(), opt.Linear(0.1, 0, 10), grad.Config{Steps: 4})
	}
	path := filepath.Join(t.TempDir(), "solver.safetensors")
	unbroken, solver := newNetwork[float32](t, 2, "dual values"), adam()
	unbroken.train(solver, 0, 10)
	require.NoError(t, checkpoint.Save(path, solver))
	unbroken.train(solver, 10, 10)

	resumed, solver := newNetwork[float32](t, 2, "dual values"), adam()
	require.ErrorContains(t, checkpoint.Load(path, solver), "call Bind first")
	require.NoError(t, solver.Bind(resumed.model))
	require.NoError(t, checkpoint.Load(path, solver))
	resumed.train(solver, 10, 10)
	assert.Equal(t, unbroken.weights(), resumed.weights())
}

// pair is a node with a gradient of the test's choosing.
type pair struct{ value, gradient gorgonia.Value }

func (p *pair) Value() gorgonia.Value         { return p.value }
func (p *pair) Grad() (gorgonia.Value, error) { return p.gradient, nil }

func model(pairs ...*pair) (nodes []gorgonia.ValueGrad) {
	for _, p := range pairs {
		nodes = append(nodes, p)
	}
	return nodes
}

func TestTheClipCoversAllNodesAndTheirGradientsAreZeroed(t *testing.T) {
	vector := &pair{dense([]float64{0, 0}, 2), dense([]float64{3, 0}, 2)}
	scalar := &pair{gorgonia.NewF64(0), gorgonia.NewF64(4)}
	boxed := &pair{tensor.New(tensor.FromScalar(0.0)), tensor.New(tensor.FromScalar(12.0))}
	require.NoError(t, sgd[float64](1, grad.Config{MaxNorm: 6.5}).Step(model(vector, scalar, boxed)))
	assert.Equal(t, []any{[]float64{-1.5, 0}, -2.0, -6.0}, []any{vector.value.Data(), scalar.value.Data(), boxed.value.Data()})
	assert.Equal(t, []any{[]float64{0, 0}, 0.0, 0.0}, []any{vector.gradient.Data(), scalar.gradient.Data(), boxed.gradient.Data()})
}

func TestFlushAppliesTheWeightedMeanOfAShortWindow(t *testing.T) {
	solver, p := sgd[float64](1, grad.Config{Steps: 4}), &pair{gorgonia.NewF64(0), gorgonia.NewF64(8)}
	require.NoError(t, solver.StepWeighted(model(p), 1))
	p.gradient = gorgonia.NewF64(4)
	require.NoError(t, solver.StepWeighted(model(p), 3))
	assert.Equal(t, 0.0, p.value.Data())
	p.value = gorgonia.NewF64(100)
	for range 2 {
		require.NoError(t, solver.Flush())
		assert.Equal(t, 95.0, p.value.Data())
	}
}

func TestTheScheduleAdvancesOnceAWindow(t *testing.T) {
	solver := fold.NewSolver(opt.NewSGD[float64], opt.SGDConfig{}, opt.StepDecay(1, 0.5, 1), grad.Config{Steps: 2})
	p := &pair{value: gorgonia.NewF64(0)}
	for range 4 {
		p.gradient = gorgonia.NewF64(1)
		require.NoError(t, solver.Step(model(p)))
	}
	assert.Equal(t, -1.5, p.value.Data())
}

func TestANaNIsReportedZeroedAndNeverApplied(t *testing.T) {
	for _, policy := range []grad.NonFinite{grad.SkipWindow, grad.SkipBatch} {
		solver, p := sgd[float64](1, grad.Config{NonFinite: policy}), &pair{gorgonia.NewF64(0), gorgonia.NewF64(math.NaN())}
		assert.ErrorIs(t, solver.Step(model(p)), grad.ErrNonFinite)
		assert.Equal(t, 0.0, p.gradient.Data())
		p.gradient = gorgonia.NewF64(2)
		require.NoError(t, solver.Step(model(p)))
		assert.Equal(t, -2.0, p.value.Data())
	}
}

func TestNodesThatSwapValuesKeepTheirOwnMomentum(t *testing.T) {
	solver := fold.NewSolver(opt.NewSGD[float64], opt.SGDConfig{Momentum: 0.5}, opt.Constant(1), grad.Config{})
	a, b := &pair{gorgonia.NewF64(10), gorgonia.NewF64(2)}, &pair{gorgonia.NewF64(20), gorgonia.NewF64(4)}
	require.NoError(t, solver.Step(model(a, b)))
	a.value, b.value = b.value, a.value
	require.NoError(t, solver.Step(model(a, b)))
	assert.Equal(t, 16.0-1, a.value.Data())
	assert.Equal(t, 8.0-2, b.value.Data())
}

func TestAViewWorksAsAGradientButNotAsAValue(t *testing.T) {
	transposed := dense([]float64{1, 2, 3, 4}, 2, 2)
	require.NoError(t, transposed.T())
	wide := dense([]float64{1, 2, 9, 3, 4, 9}, 2, 3)
	columns, err := wide.Slice(nil, gorgonia.S(0, 2))
	require.NoError(t, err)

	a, b := &pair{dense(make([]float64, 4), 2, 2), transposed}, &pair{dense(make([]float64, 4), 2, 2), columns}
	require.NoError(t, sgd[float64](1, grad.Config{}).Step(model(a, b)))
	assert.Equal(t, []float64{-1, -3, -2, -4}, a.value.Data())
	assert.Equal(t, []float64{-1, -2, -3, -4}, b.value.Data())
	assert.Equal(t, []float64{0, 0, 9, 0, 0, 9}, wide.Data())

	assert.ErrorContains(t, sgd[float64](1, grad.Config{}).Step(model(&pair{transposed, a.value})), "transposed or has gaps")
}

func TestAnOptimizerOfOnesOwnSeesTheNodesNames(t *testing.T) {
	g := gorgonia.NewGraph()
	var nodes gorgonia.Nodes
	for i, name := range []string{"w", "w", ""} {
		nodes = append(nodes, gorgonia.NodeFromAny(g, dense(make([]float32, i+2), i+2), gorgonia.WithName(name)))
	}
	var names []string
	build := func(ps *grad.Params[float32], cfg opt.SGDConfig) (opt.Optimizer[float32], error) {
		for p := range ps.All() {
			names = append(names, p.Name())
		}
		return opt.NewSGD(ps, cfg)
	}
	require.NoError(t, fold.NewSolver(build, opt.SGDConfig{}, opt.Constant(1), grad.Config{}).Bind(gorgonia.NodesToValueGrads(nodes)))
	assert.Equal(t, []string{"w", "w#1", "node#2"}, names)
}

func TestAFrozenNodeStaysPutAndOutOfTheNorm(t *testing.T) {
	first := func(ps *grad.Params[float64], cfg opt.SGDConfig) (*opt.SGD[float64], error) {
		return opt.NewSGD(ps.Select(func(p grad.Param[float64, grad.Dyn]) bool { return p.Index() == 0 }), cfg)
	}
	a, b := &pair{gorgonia.NewF64(0), gorgonia.NewF64(2)}, &pair{gorgonia.NewF64(0), gorgonia.NewF64(100)}
	require.NoError(t, fold.NewSolver(first, opt.SGDConfig{}, opt.Constant(1), grad.Config{MaxNorm: 1}).Step(model(a, b)))
	assert.Equal(t, []any{-1.0, 0.0, 0.0}, []any{a.value.Data(), b.value.Data(), b.gradient.Data()})
}

func TestABadModelIsAnErrorThatChangesNothing(t *testing.T) {
	two := func() *tensor.Dense { return dense([]float64{1, 2}, 2) }
	unrun := gorgonia.NodeFromAny(gorgonia.NewGraph(), two())
	for want, nodes := range map[string][]gorgonia.ValueGrad{
		"is nil":                       {nil, (*gorgonia.Node)(nil)},
		"is missing":                   {&pair{}, &pair{value: two()}},
		"has no gradient":              {unrun},
		"nil or zero tensor":           {&pair{value: (*tensor.Dense)(nil)}, &pair{value: &tensor.Dense{}}},
		"of float32, expected float64": {&pair{two(), dense([]float32{1, 2}, 2)}},
		"expected a scalar or a dense": {&pair{value: gorgonia.NewF32(1)}, &pair{value: gorgonia.NewI(1)}, &pair{value: (*gorgonia.F64)(nil)}},
		"column-major":                 {&pair{value: tensor.New(tensor.WithShape(2, 2), tensor.AsFortran([]float64{1, 2, 3, 4}))}},
		"shape mismatch":               {&pair{two(), gorgonia.NewF64(1)}},
	} {
		for _, node := range nodes {
			good := &pair{gorgonia.NewF64(1), gorgonia.NewF64(2)}
			assert.ErrorContains(t, sgd[float64](1, grad.Config{}).Step([]gorgonia.ValueGrad{good, node}), want)
			assert.Equal(t, []any{1.0, 2.0}, []any{good.value.Data(), good.gradient.Data()})
		}
	}

	solver, p := sgd[float64](1, grad.Config{}), &pair{two(), two()}
	assert.ErrorContains(t, solver.Step(nil), "no nodes")
	assert.ErrorIs(t, solver.Step(model(p, p)), grad.ErrParam)
	require.NoError(t, solver.Bind(model(p)))
	assert.ErrorContains(t, solver.Step(model(p, p)), "2 nodes, expected the 1")
	assert.ErrorContains(t, solver.Step(model(&pair{value: dense([]float64{1, 2, 3}, 3)})), "3 elements, expected 2")
	assert.ErrorIs(t, solver.StepWeighted(model(p), math.NaN()), grad.ErrConfig)
	assert.Equal(t, &pair{two(), two()}, p)
}

func TestABadSolverIsAnError(t *testing.T) {
	var missing func(*grad.Params[float64], int) (opt.Optimizer[float64], error)
	nothing := func(*grad.Params[float64], int) (opt.Optimizer[float64], error) { return nil, nil }
	for _, solver := range []*fold.Solver[float64]{
		nil,
		{},
		fold.NewSolver(missing, 0, opt.Constant(1), grad.Config{}),
		fold.NewSolver(nothing, 0, opt.Constant(1), grad.Config{}),
		fold.NewSolver(opt.NewSGD[float64], opt.SGDConfig{}, nil, grad.Config{}),
		fold.NewSolver(opt.NewAdam[float64], opt.AdamConfig{}, opt.Constant(1), grad.Config{}),
		sgd[float64](1, grad.Config{Steps: -1}),
		sgd[float64](-1, grad.Config{}),
	} {
		p := &pair{gorgonia.NewF64(1), gorgonia.NewF64(2)}
		assert.ErrorIs(t, solver.Step(model(p)), grad.ErrConfig)
		assert.NoError(t, solver.Flush())
		assert.Equal(t, 1.0, p.value.Data())
	}
}

func TestAWarmStepAllocatesNothing(t *testing.T) {
	solver := fold.NewSolver(opt.NewAdam[float32], opt.DefaultAdam(), opt.Constant(1), grad.Config{})
	nodes := model(&pair{dense(noise[float32](1, 6), 2, 3), dense(noise[float32](2, 6), 2, 3)}, &pair{gorgonia.NewF32(1), gorgonia.NewF32(2)})
	var err error
	assert.Zero(t, testing.AllocsPerRun(10, func() { err = solver.Step(nodes) }))
	assert.NoError(t, err)
}
