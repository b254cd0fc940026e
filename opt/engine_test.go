package opt_test

import (
	"encoding/binary"
	"math"
	"path"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/opt"
)

func forEveryRule(t *testing.T, f func(t *testing.T, build maker[float32])) {
	for name, build := range everyRule[float32]() {
		t.Run(name, func(t *testing.T) { f(t, build) })
	}
}

// ruleOf returns the name of the rule in a test that forEveryRule has started.
func ruleOf(t *testing.T) string { return path.Base(t.Name()) }

func decoded[A grad.Float](memory string) []A {
	values := make([]A, len(memory)/binary.Size(A(0)))
	must(binary.Decode([]byte(memory), binary.NativeEndian, values))
	return values
}

func float64s(memory string) []float64 { return decoded[float64](memory) }

func TestDecayIsAppliedOncePerWindow(t *testing.T) {
	data := []float64{10}
	ps, w := single(data)
	cfg := opt.DefaultAdamW()
	cfg.WeightDecay = 0.5
	o, acc := must(opt.NewAdamW(ps, cfg)), must(grad.NewAccumulator(ps, grad.Config{Steps: 2}))
	for !acc.Ready() {
		check(acc.Add(1, w.Dense([]float64{0})))
	}
	require.NoError(t, o.Step(must(acc.Take()), 0.1))
	assert.Equal(t, 9.5, data[0])
}

func TestTheScheduleAdvancesOncePerWindow(t *testing.T) {
	data := []float64{0}
	ps, w := single(data)
	o, acc := plainSGD(ps), must(grad.NewAccumulator(ps, grad.Config{Steps: 2}))
	for range 4 {
		if check(acc.Add(1, w.Dense([]float64{1}))); acc.Ready() {
			lr := opt.StepDecay(1, 0.5, 1)(acc.Windows())
			require.NoError(t, o.Step(must(acc.Take()), lr))
		}
	}
	assert.Equal(t, -1.5, data[0])
}

func TestRepeatedRowsAddUpBeforeTheRuleSeesThem(t *testing.T) {
	data := []float64{1}
	ps, w := single(data, 1, 1)
	o := must(opt.NewAdagrad(ps, opt.DefaultAdagrad()))
	step(t, o, 0.5, w.Rows([]int{0, 0}, []float64{3, 4}))
	assert.Equal(t, []float64{49}, float64s(dump(o)["state.w.sum"]))
	assert.InDelta(t, 0.5, data[0], 1e-10)
}

func TestLionFollowsItsPaper(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) {
		data := []float64{1, 1, 1}
		ps, w := single(data)
		o := must(opt.NewLion(ps, opt.LionConfig{Beta1: 0.5, Beta2: 0.75, WeightDecay: 0.5}))
		// c = g/2, w = 0.75·w − 0.5·sign(c), m = g/4.
		step(t, o, 0.5, w.Dense([]float64{8, -8, 0}))
		assert.Equal(t, []float64{0.25, 1.25, 0.75}, data)
		// c = (1 − 0.5, −1 + 2, −2): the first goes with the momentum, against g.
		step(t, o, 0.5, w.Dense([]float64{-1, 4, -4}))
		assert.Equal(t, []float64{-0.3125, 0.4375, 1.0625}, data)
		assert.Equal(t, []float64{1.25, -0.5, -1}, float64s(dump(o)["state.w.exp_avg"]))
	})
}

func TestRowWiseAdagradKeepsTheMeanSquareOfEachRow(t *testing.T) {
	for name, piece := range map[string]func(grad.Param[float64, grad.Dyn]) grad.Grad[float64]{
		"rows": func(w grad.Param[float64, grad.Dyn]) grad.Grad[float64] {
			return w.Rows([]int{1}, []float64{0, 6, 8, 0})
		},
		"blocks": func(w grad.Param[float64, grad.Dyn]) grad.Grad[float64] {
			return w.Blocks(1, []int{6, 5}, []float64{8, 6})
		},
	} {
		data := make([]float64, 8)
		ps, w := single(data, 2, 4)
		o := must(opt.NewAdagrad(ps, opt.AdagradConfig{Eps: 2, InitialSum: 11, RowWise: true}))
		step(t, o, 2, piece(w)) // 11 + 100/4 = 36, and 2/(6 + 2) = 1/4
		assert.Equal(t, []float64{11, 36}, float64s(dump(o)["state.w.sum"]), name)
		assert.Equal(t, []float64{0, 0, 0, 0, 0, -1.5, -2, 0}, data, name)
	}
}

func TestCenteredVarianceNeverGoesNegative(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) {
		data := make([]float32, 19)
		ps, w := single(data)
		o := must(opt.NewRMSprop(ps, opt.RMSpropConfig{Alpha: 0.99, Eps: 1e-8, Centered: true}))
		g := gradients(ps, w.Dense(noise[float32](3, len(data))))
		check(g.Rescale(0.3))
		for range 5000 {
			check(o.Step(g, 1e-3))
		}
		for _, x := range data {
			require.Zero(t, x-x)
		}
	})
}

func TestAdamsSmallestEpsStillAvoidsZeroOverZero(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) {
		firstAdamStep[float32](t, math.SmallestNonzeroFloat32)
		firstAdamStep[float64](t, math.SmallestNonzeroFloat64)
	})
}

// The first step moves a weight by lr·g/(|g| + Eps).
func firstAdamStep[A grad.Float](t *testing.T, eps float64) {
	data := []A{1, 1}
	ps, w := single(data)
	step(t, must(opt.NewAdam(ps, opt.AdamConfig{Beta1: 0.9, Beta2: 0.999, Eps: eps})), 0.25, w.Dense([]A{0, 3}))
	assert.Equal(t, A(1), data[0])
	assert.InDelta(t, 0.75, data[1], 1e-6)
}

func TestMomentsAreNeverSubnormal(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) {
		decayToNothing[float32](t, 0x1p-126, 807) // the last n at which 0.1·0.9ⁿ is normal
		decayToNothing[float64](t, 0x1p-1022, 6701)
	})
}

func decayToNothing[A grad.Float](t *testing.T, smallest A, last int) {
	ps, w := single([]A{1})
	o := must(opt.NewAdam(ps, opt.AdamConfig{Beta1: 0.9, Beta2: 0.9, Eps: 1e-8}))
	step(t, o, 1e-3, w.Dense([]A{1}))
	zero := gradients(ps, w.Dense([]A{0}))
	moments := func() []A {
		all, both := dump(o), make([]A, 2)
		must(binary.Decode([]byte(all["state.w.exp_avg"]+all["state.w.exp_avg_sq"]), binary.NativeEndian, both))
		return both
	}
	for range last {
		check(o.Step(zero, 1e-3))
	}
	assert.GreaterOrEqual(t, slices.Min(moments()), smallest)
	check(o.Step(zero, 1e-3))
	assert.Equal(t, []A{0, 0}, moments())
}

func TestEveryRuleTakesAScaleBelowTheNormalNumbers(t *testing.T) {
	forEveryRule(t, func(t *testing.T, build maker[float32]) {
		ps, w := single(noise[float32](0, 200), 2, 100)
		twin := ps.Clone()
		a, b := build(ps), build(twin)
		small, huge := noise[float32](1, 200), noise[float32](1, 200)
		for i := range small {
			small[i], huge[i] = small[i]/4, huge[i]*0x1p126
		}
		step(t, a, 0.1, w.Dense(small))
		g := gradients(twin, w.Dense(huge))
		check(g.Rescale(0x1p-128))
		check(b.Step(g, 0.1))
		assert.Equal(t, dump(ps, a), dump(twin, b))
	})
}

func TestGivingEveryRowEqualsADenseGradient(t *testing.T) {
	const rows, cols = 6, 21
	forEveryRule(t, func(t *testing.T, build maker[float32]) {
		ps, w := single(noise[float32](0, rows*cols), rows, cols)
		byRows, byBlocks := ps.Clone(), ps.Clone()
		a, b, c := build(ps), build(byRows), build(byBlocks)
		for n := 1; n <= 5; n++ {
			g := noise[float32](n, rows*cols)
			step(t, a, 0.1, w.Dense(g))
			step(t, b, 0.1, w.Rows([]int{3, 4, 5, 0, 1, 2}, slices.Concat(g[3*cols:], g[:3*cols])))
			step(t, c, 0.1, w.Blocks(50, []int{2, 0, 1}, slices.Concat(g[100:], make([]float32, 24), g[:100])))
		}
		if takesNorms(ruleOf(t)) {
			assert.InDeltaSlice(t, w.Data(), weightsOf(byRows), 1e-6)
			assert.InDeltaSlice(t, w.Data(), weightsOf(byBlocks), 1e-6)
			return
		}
		assert.Equal(t, dump(ps, a), dump(byRows, b))
		assert.Equal(t, dump(ps, a), dump(byBlocks, c))
	})
}

func TestWhatGotNoGradientIsUntouched(t *testing.T) {
	forEveryRule(t, func(t *testing.T, build maker[float32]) {
		data, idle := []float32{1, 2, 3, 4}, []float32{5}
		ps, w := single(data, 2, 2)
		other := must(ps.Add("idle", idle, 1, 1))
		o := build(ps)
		step(t, o, 0.1, w.Dense([]float32{1, 1, 1, 1}), other.Dense([]float32{1}))
		before, idleBefore, count := slices.Clone(data), idle[0], dump(o)["state.idle.step"]
		step(t, o, 0.1, w.Rows([]int{1}, []float32{1, 1}), other.Rows(nil, nil))
		assert.Equal(t, isLazy(ruleOf(t)), slices.Equal(before[:2], data[:2]))
		assert.NotEqual(t, before[2], data[2])
		assert.Equal(t, idleBefore, idle[0])
		assert.Equal(t, count, dump(o)["state.idle.step"])
	})
}

func TestStepsAreCountedForEachParameter(t *testing.T) {
	ps, early := single([]float64{0})
	late := must(ps.Add("late", []float64{0}))
	o := must(opt.NewAdam(ps, opt.DefaultAdam()))
	step(t, o, 1, early.Dense([]float64{2}))
	step(t, o, 1, early.Dense([]float64{2}), late.Dense([]float64{2}))
	// Under a constant gradient, each step that is unbiased for its own count is lr.
	assert.InDelta(t, -2, early.Data()[0], 1e-7)
	assert.InDelta(t, -1, late.Data()[0], 1e-7)
}

func TestAGrownTableGoesOnAsIfItHadAlwaysBeenLarge(t *testing.T) {
	forEveryRule(t, func(t *testing.T, build maker[float32]) {
		if !isLazy(ruleOf(t)) {
			t.Skip("the large table's idle rows move; TestAbsentRowsCountAsZero covers growth")
		}
		start := noise[float32](0, 40)
		small, w := single(slices.Clone(start[:8]), 2, 4)
		large, v := single(slices.Clone(start), 10, 4)
		a, b := build(small), build(large)
		for rows := 2; rows <= 10; rows++ {
			stale := gradients(small, w.Dense(noise[float32](rows, len(w.Data()))))
			covered := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}[:len(w.Data())/4]
			require.NoError(t, small.Rebind("w", append(w.Data(), start[len(w.Data()):4*rows]...)))
			require.NoError(t, a.Step(stale, 0.1))
			step(t, b, 0.1, v.Rows(covered, noise[float32](rows, 4*len(covered))))
		}
		assert.Equal(t, dump(large, b), dump(small, a))
	})
}

func TestAGradientThatIsTheParameterItselfIsCopiedFirst(t *testing.T) {
	forEveryRule(t, func(t *testing.T, build maker[float32]) {
		for _, shift := range []int{0, 1, 2} {
			memory := noise[float32](1, 102)
			ps, w := single(memory[1:101], 10, 10)
			twin := ps.Clone()
			values := slices.Clone(memory[shift:][:100])
			g := gradients(ps, w.Dense(memory[shift:][:100]))
			require.NoError(t, build(ps).Step(g, 0.1))
			step(t, build(twin), 0.1, w.Dense(values))
			assert.Equal(t, dump(twin), dump(ps))
			after, _ := g.Values("w")
			assert.Equal(t, values, after)
		}
	})
}

func TestARefusedStepChangesNothing(t *testing.T) {
	forEveryRule(t, func(t *testing.T, build maker[float32]) {
		ps, w := single([]float32{1, 2}, 1, 2)
		o, good := build(ps), gradients(ps, w.Dense([]float32{1, 1}))
		require.NoError(t, o.Step(good, 0.1))
		acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 1}))
		check(acc.Add(1, w.Dense([]float32{1, 1})))
		expired := must(acc.Take())
		acc.Reset()
		foreign, v := single([]float32{1, 2})
		before := dump(ps, o)
		for _, c := range []struct {
			g    *grad.Gradients[float32]
			lr   float64
			want error
		}{
			{good, -1, grad.ErrConfig}, {good, math.NaN(), grad.ErrConfig}, {good, 1e39, grad.ErrConfig},
			{nil, 1, grad.ErrConfig}, {new(grad.Gradients[float32]), 1, grad.ErrConfig},
			{expired, 1, grad.ErrExpired}, {gradients(foreign, v.Dense([]float32{1, 1})), 1, grad.ErrParam},
		} {
			assert.ErrorIs(t, o.Check(c.g, c.lr), c.want)
			assert.ErrorIs(t, o.Step(c.g, c.lr), c.want)
		}
		assert.Equal(t, before, dump(ps, o))
	})
}

func TestRulesThatSquareRefuseWhatWouldOverflow(t *testing.T) {
	for name, build := range everyRule[float32]() {
		ps, w := single([]float32{0, 0}, 1, 2)
		frozen := must(ps.Add("frozen", []float32{0}))
		o := build(only(ps, "w"))
		require.NoError(t, o.Step(gradients(ps, w.Dense([]float32{1, 1}), frozen.Dense([]float32{3e30})), 1), name)
		g := gradients(ps, w.Dense([]float32{3e20, 4e20}))
		if err := o.Check(g, 1); name == "sgd" || name == "nesterov" || name == "lion" || name == "adamax" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorIs(t, err, grad.ErrNonFinite, name)
			assert.ErrorContains(t, err, `"w"`, name)
		}
		check(g.Clip(1))
		assert.NoError(t, o.Step(g, 1), name)
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	ps, _ := single([]float32{0})
	second := func(_ opt.Optimizer[float32], err error) error { return err }
	for want, err := range map[string]error{
		"DefaultAdam()":    second(opt.NewAdam(ps, opt.AdamConfig{})),
		"DefaultAdamW()":   second(opt.NewAdamW(ps, opt.AdamWConfig{Eps: 1e-60})),
		"DefaultAdagrad()": second(opt.NewAdagrad(ps, opt.AdagradConfig{})),
		"DefaultRMSprop()": second(opt.NewRMSprop(ps, opt.RMSpropConfig{})),
		"Beta2":            second(opt.NewLion(ps, opt.LionConfig{Beta2: 1})),
		"WeightDecay":      second(opt.NewSGD(ps, opt.SGDConfig{WeightDecay: math.NaN()})),
		"Nesterov":         second(opt.NewSGD(ps, opt.SGDConfig{Nesterov: true})),
		"Params":           second(opt.NewSGD[float32](nil, opt.SGDConfig{})),
	} {
		assert.ErrorIs(t, err, grad.ErrConfig, want)
		assert.ErrorContains(t, err, want)
	}
	_, err := ps.Add("later", []float32{0})
	assert.NoError(t, err, "a refused constructor must not seal the set")
}

func TestOneRulesStateDoesNotLoadIntoAnother(t *testing.T) {
	ps, _ := single([]float32{0})
	path := save(t, must(opt.NewAdam(ps, opt.DefaultAdam())))
	assert.ErrorIs(t, checkpoint.Load(path, must(opt.NewLion(ps, opt.DefaultLion()))), checkpoint.ErrMismatch)
}

func TestAWarmWindowAllocatesNothing(t *testing.T) {
	forEveryRule(t, func(t *testing.T, build maker[float32]) {
		ps, w := single(make([]float32, 300), 30, 10)
		table := must(ps.Add("table", make([]float32, 4000), 500, 8))
		o, acc := build(ps), must(grad.NewAccumulator(ps, grad.Config{Steps: 2, MaxNorm: 1, NonFinite: grad.SkipBatch}))
		if _, multiplies := o.(*opt.Muon[float32]); multiplies && testing.Short() {
			t.Skip("the race detector empties the pools of packing buffers at random")
		}
		dense, index, rows := noise[float32](1, 300), []int{7, 499, 7}, noise[float32](2, 24)
		kernelstest.NoAllocs(t, func() {
			check(acc.Add(1, w.Dense(dense), table.Rows(index, rows)))
			check(acc.Add(3, grad.Named("w", dense), table.Blocks(4, index, rows[:12])))
			check(o.Step(must(acc.Take()), 1e-3))
		})
	})
}
