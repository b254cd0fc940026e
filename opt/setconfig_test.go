package opt_test

import (
	"encoding/json"
	"math"
	"os"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// harmonicSteps takes the steps from first to end on the gradient 1/(t+1).
func harmonicSteps[A grad.Float](t *testing.T, o opt.Optimizer[A], w grad.Param[A, grad.Dyn], first, end int) {
	for n := first; n < end; n++ {
		step(t, o, 0.1, w.Dense([]A{1 / A(n+1)}))
	}
}

type configurable[C any] interface {
	opt.Optimizer[float64]
	SetConfig(C) error
}

// editedMidway is the run of testdata/setconfig.py.
func editedMidway[First, Then any, O configurable[Then]](t *testing.T, build func(*grad.Params[float64], First) (O, error), first First, then Then) float64 {
	ps, w := single([]float64{1})
	o := must(build(ps, first))
	harmonicSteps(t, o, w, 0, 10)
	require.NoError(t, o.SetConfig(then))
	harmonicSteps(t, o, w, 10, 20)
	return w.Data()[0]
}

func TestSetConfigIsEditingAGroupInPyTorch(t *testing.T) {
	var want map[string]float64
	check(json.Unmarshal(must(os.ReadFile("testdata/setconfig.json")), &want))
	assert.InDeltaMapValues(t, want, map[string]float64{
		"sgd":     editedMidway(t, opt.NewSGD[float64], opt.SGDConfig{}, opt.SGDConfig{Momentum: 0.9, WeightDecay: 0.1, Nesterov: true}),
		"adam":    editedMidway(t, opt.NewAdam[float64], opt.DefaultAdam(), opt.AdamConfig{Beta1: 0.8, Beta2: 0.95, Eps: 1e-3, WeightDecay: 0.1}),
		"adamw":   editedMidway(t, opt.NewAdamW[float64], opt.DefaultAdamW(), opt.AdamConfig{Beta1: 0.95, Beta2: 0.9999, Eps: 1e-8, WeightDecay: 0.3}),
		"adagrad": editedMidway(t, opt.NewAdagrad[float64], opt.DefaultAdagrad(), opt.AdagradConfig{LRDecay: 0.1, Eps: 1e-2}),
		"rmsprop": editedMidway(t, opt.NewRMSprop[float64], opt.RMSpropConfig{Alpha: 0.99, Eps: 1e-8, Momentum: 0.5}, opt.RMSpropConfig{Alpha: 0.8, Eps: 1e-8, Momentum: 0.7}),
	}, 1e-12)
}

func TestLoadingIntoOtherBetasGivesPyTorchsStep(t *testing.T) {
	ps, w := single([]float32{1})
	first := must(opt.NewAdam(ps, opt.DefaultAdam()))
	harmonicSteps(t, first, w, 0, 100)
	second := must(opt.NewAdam(ps, opt.AdamConfig{Beta1: 0.9, Beta2: 0.95, Eps: 1e-8}))
	require.NoError(t, checkpoint.Load(save(t, first), second))
	before := w.Data()[0]
	harmonicSteps(t, second, w, 100, 101)
	assert.InDelta(t, -0.02927, w.Data()[0]-before, 1e-5) // This is PyTorch's figure.
}

func TestARunWhoseBetasChangedResumesExactlyInEitherOrder(t *testing.T) {
	changed := opt.AdamConfig{Beta1: 0.85, Beta2: 0.95, Eps: 1e-8}
	ps, w := single([]float64{1})
	unbroken := must(opt.NewAdam(ps, opt.DefaultAdam()))
	harmonicSteps(t, unbroken, w, 0, 30)
	require.NoError(t, unbroken.SetConfig(changed))
	harmonicSteps(t, unbroken, w, 30, 50)
	path := save(t, unbroken)

	setFirst, loadFirst := must(opt.NewAdam(ps, changed)), must(opt.NewAdam(ps, opt.DefaultAdam()))
	require.NoError(t, checkpoint.Load(path, setFirst))
	require.NoError(t, checkpoint.Load(path, loadFirst))
	require.NoError(t, loadFirst.SetConfig(changed))
	assert.Equal(t, dump(unbroken), dump(setFirst))
	assert.Equal(t, dump(unbroken), dump(loadFirst))
}

func TestARefusedSetConfigChangesNothing(t *testing.T) {
	ps, w := single([]float64{1})
	adam, adagrad := must(opt.NewAdam(ps, opt.DefaultAdam())), must(opt.NewAdagrad(ps, opt.DefaultAdagrad()))
	harmonicSteps(t, adam, w, 0, 3)
	before := dump(adam)
	for field, err := range map[string]error{
		"Beta2":   adam.SetConfig(opt.AdamConfig{Beta1: 0.5, Beta2: 1, Eps: 1, AMSGrad: true}),
		"Moments": adam.SetConfig(opt.AdamConfig{Beta1: 0.5, Eps: 1, Moments: opt.BFloat16}),
		"RowWise": adagrad.SetConfig(opt.AdagradConfig{Eps: 1, RowWise: true}),
	} {
		assert.ErrorIs(t, err, grad.ErrConfig)
		assert.ErrorContains(t, err, field)
	}
	assert.Equal(t, before, dump(adam))
}

func TestOneRulesPointerCannotBecomeAnothers(t *testing.T) {
	rules := []reflect.Type{
		reflect.TypeFor[*opt.SGD[float32]](), reflect.TypeFor[*opt.Adam[float32]](), reflect.TypeFor[*opt.Adagrad[float32]](),
		reflect.TypeFor[*opt.RMSprop[float32]](), reflect.TypeFor[*opt.Lion[float32]](), reflect.TypeFor[*opt.NAdam[float32]](),
		reflect.TypeFor[*opt.RAdam[float32]](), reflect.TypeFor[*opt.Adamax[float32]](), reflect.TypeFor[*opt.Adadelta[float32]](),
		reflect.TypeFor[*opt.LAMB[float32]](), reflect.TypeFor[*opt.FTRL[float32]](),
	}
	for _, from := range rules {
		for _, to := range rules {
			assert.Equal(t, from == to, from.ConvertibleTo(to), "%v to %v", from, to)
		}
	}
}

// The two parameters end with the same step count, but only b has seen the new Beta1.
func TestNeighboursWithEqualStepsKeepTheirOwnScalars(t *testing.T) {
	run := func(together bool) []float64 {
		var ps grad.Params[float64]
		a, b := must(ps.Add("a", []float64{1})), must(ps.Add("b", []float64{1}))
		cfg := opt.DefaultScheduleFree()
		o, ga, gb := must(opt.NewScheduleFree(&ps, cfg)), a.Dense([]float64{1}), b.Dense([]float64{2})
		step(t, o, 0.1, ga, gb)
		step(t, o, 0.1, ga)
		cfg.Beta1 = 0.5
		require.NoError(t, o.SetConfig(cfg))
		step(t, o, 0.1, gb)
		if together {
			step(t, o, 0.1, ga, gb)
		} else {
			step(t, o, 0.1, ga)
			step(t, o, 0.1, gb)
		}
		return []float64{a.Data()[0], b.Data()[0]}
	}
	assert.Equal(t, run(false), run(true))
}

func TestLoadedStateThatTheSettingsDoNotUseWaitsForSetConfig(t *testing.T) {
	momentum := opt.SGDConfig{Momentum: 0.5}
	resumesWithLateSettings(t, opt.NewSGD[float64], opt.SGDConfig{}, momentum)
	resumesWithLateSettings(t, opt.NewSGD[float64], opt.SGDConfig{Moments: opt.BFloat16}, opt.SGDConfig{Momentum: 0.5, Moments: opt.BFloat16})
	resumesWithLateSettings(t, opt.NewAdam[float64], opt.DefaultAdam(), opt.AdamConfig{Beta1: 0.8, Beta2: 0.5, Eps: 1e-8, AMSGrad: true})
	resumesWithLateSettings(t, opt.NewRMSprop[float64], opt.DefaultRMSprop(), opt.RMSpropConfig{Alpha: 0.9, Eps: 1e-8, Momentum: 0.5, Centered: true})

	ps, w := single([]float64{0})
	saved, plain := must(opt.NewSGD(ps, momentum)), plainSGD(ps)
	step(t, saved, 1, w.Dense([]float64{-1}))
	require.NoError(t, checkpoint.Load(save(t, saved), plain))
	require.NoError(t, plain.SetConfig(opt.SGDConfig{}), "this asks to go on without it")
	step(t, plain, 1, w.Dense([]float64{-1}))
	require.NoError(t, plain.SetConfig(momentum))
	step(t, plain, 1, w.Dense([]float64{-1}))
	assert.Equal(t, []float64{3}, w.Data())
}

func resumesWithLateSettings[C any, O configurable[C]](t *testing.T, build func(*grad.Params[float64], C) (O, error), first, then C) {
	ps, w := single([]float64{1})
	unbroken := must(build(ps, first))
	harmonicSteps(t, unbroken, w, 0, 3)
	require.NoError(t, unbroken.SetConfig(then))
	harmonicSteps(t, unbroken, w, 3, 9)
	path := save(t, ps, unbroken)
	harmonicSteps(t, unbroken, w, 9, 12)
	want := dump(ps, unbroken)

	resumed := must(build(ps, first))
	require.NoError(t, checkpoint.Load(path, ps, resumed))
	require.NoError(t, checkpoint.Load(save(t, resumed), resumed), "a save meanwhile keeps it too")
	err := resumed.Step(gradients(ps, w.Dense([]float64{1})), 1)
	require.ErrorIs(t, err, checkpoint.ErrMismatch)
	require.ErrorContains(t, err, "call SetConfig")
	require.NoError(t, resumed.SetConfig(then))
	harmonicSteps(t, resumed, w, 9, 12)
	assert.Equal(t, want, dump(ps, resumed), "%T", resumed)
}

func beta2At(step int) opt.AdamConfig {
	return opt.AdamConfig{Beta1: 0.9, Beta2: 0.9999 - 1/float64(step+100), Eps: 1e-8}
}

func beta2Power(o opt.Optimizer[float64]) float64 {
	return decoded[float64](dump(o)["state.w.beta_powers"])[1]
}

func TestANewBetaAtEachStepGivesItsPowerAndResumesExactly(t *testing.T) {
	ps, w := single([]float64{1})
	run := func(o *opt.Adam[float64], first, end int) {
		for n := first; n < end; n++ {
			check(o.SetConfig(beta2At(n)))
			harmonicSteps(t, o, w, n, n+1)
		}
	}
	unbroken := must(opt.NewAdam(ps, opt.DefaultAdam()))
	done := 0
	for _, stop := range []int{1399, 1400, 1401, 1500, 3000} {
		run(unbroken, done, stop)
		done = stop + 1
		resumed := must(opt.NewAdam(ps, opt.DefaultAdam()))
		require.NoError(t, checkpoint.Load(save(t, unbroken), resumed))
		run(unbroken, stop, stop+1)
		run(resumed, stop, stop+1)
		require.Equal(t, beta2Power(unbroken), beta2Power(resumed), "step %d", stop)
		require.InEpsilon(t, math.Pow(beta2At(stop).Beta2, float64(stop+1)), beta2Power(resumed), 1e-12)
	}

	// A change that comes seldom gets the bits of a run that always had the new β.
	harmonicSteps(t, unbroken, w, 3001, 3010)
	run(unbroken, 3010, 3011)
	product := 1.0
	for range 3011 {
		product *= beta2At(3010).Beta2
	}
	assert.Equal(t, product, beta2Power(unbroken))
}

// The time of a step should not grow with -benchtime.
func BenchmarkANewBetaAtEachStep(b *testing.B) {
	ps, w := single([]float64{1})
	o, g := must(opt.NewAdam(ps, opt.DefaultAdam())), gradients(ps, w.Dense([]float64{1}))
	for n := 0; b.Loop(); n++ {
		check(o.SetConfig(beta2At(n)))
		check(o.Step(g, 0.1))
	}
}
