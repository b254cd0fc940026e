package opt_test

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

func TestMain(m *testing.M) {
	check(flag.Set("rapid.seed", "1"))
	os.Exit(m.Run())
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// single is a set with one parameter, "w".
func single[A grad.Float](data []A, shape ...int) (*grad.Params[A], grad.Param[A, grad.Dyn]) {
	ps := new(grad.Params[A])
	return ps, must(ps.Add("w", data, shape...))
}

// weightsOf returns the data of "w", in a clone of the set that single made.
func weightsOf[A grad.Float](ps *grad.Params[A]) []A {
	for p := range only(ps, "w").All() {
		return p.Data()
	}
	return nil
}

func gradients[A grad.Float](ps *grad.Params[A], gs ...grad.Grad[A]) *grad.Gradients[A] {
	g := grad.NewGradients(ps)
	check(g.Set(gs...))
	return g
}

func step[A grad.Float](t testing.TB, o opt.Optimizer[A], lr float64, gs ...grad.Grad[A]) {
	t.Helper()
	require.NoError(t, o.Step(gradients(o.Params(), gs...), lr))
}

func plainSGD[A grad.Float](ps *grad.Params[A]) *opt.SGD[A] {
	return must(opt.NewSGD(ps, opt.SGDConfig{}))
}

func only[A grad.Float](ps *grad.Params[A], names ...string) *grad.Params[A] {
	return ps.Select(func(p grad.Param[A, grad.Dyn]) bool { return slices.Contains(names, p.Name()) })
}

// dump copies all state of the parts, to compare it.
func dump(parts ...state.Part) map[string]string {
	all := map[string]string{}
	check(state.Export(func(items []state.Item, tags map[string]string) error {
		maps.Copy(all, tags)
		for _, item := range items {
			all[item.Name] = string(item.Data)
		}
		return nil
	}, parts...))
	return all
}

func save(t testing.TB, parts ...state.Part) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "state.safetensors")
	require.NoError(t, checkpoint.Save(path, parts...))
	return path
}

type maker[A grad.Float] func(ps *grad.Params[A]) opt.Optimizer[A]

func with[A grad.Float, C any, O opt.Optimizer[A]](build func(*grad.Params[A], C) (O, error), cfg C) maker[A] {
	return func(ps *grad.Params[A]) opt.Optimizer[A] { return must(build(ps, cfg)) }
}

// everyRule has each rule with all its options on.
func everyRule[A grad.Float]() map[string]maker[A] {
	all := basicRules[A]()
	maps.Copy(all, furtherRules[A]())
	return all
}

func furtherRules[A grad.Float]() map[string]maker[A] {
	return map[string]maker[A]{
		"nadam":        with(opt.NewNAdam[A], opt.NAdamConfig{Beta1: 0.9, Beta2: 0.8, Eps: 1e-8, WeightDecay: 0.1, MomentumDecay: 0.3}),
		"radam":        with(opt.NewRAdam[A], opt.RAdamConfig{Beta1: 0.9, Beta2: 0.99, Eps: 1e-8, WeightDecay: 0.1, DecoupledWeightDecay: true}),
		"adamax":       with(opt.NewAdamax[A], opt.AdamaxConfig{Beta1: 0.9, Beta2: 0.8, Eps: 1e-8, WeightDecay: 0.1}),
		"adadelta":     with(opt.NewAdadelta[A], opt.AdadeltaConfig{Rho: 0.9, Eps: 1e-3, WeightDecay: 0.1}),
		"adafactor":    with(opt.NewAdafactor[A], opt.AdafactorConfig{Beta2Decay: -0.8, Eps2: 1e-3, D: 1, WeightDecay: 0.1}),
		"muon":         with(opt.NewMuon[A], opt.DefaultMuon()),
		"lamb":         with(opt.NewLAMB[A], opt.LAMBConfig{Beta1: 0.9, Beta2: 0.8, Eps: 1e-6, WeightDecay: 0.1}),
		"ftrl":         with(opt.NewFTRL[A], opt.FTRLConfig{InitialSum: 0.5, Beta: 1, L1: 1e-3, L2: 0.1, L2Shrinkage: 0.1}),
		"schedulefree": with(opt.NewScheduleFree[A], opt.ScheduleFreeConfig{Beta1: 0.9, Beta2: 0.8, Eps: 1e-8, WeightDecay: 0.1, WeightLRPower: 2, WeightStepPower: 0.5}),
	}
}

// isLazy reports whether a rule leaves alone the rows that a gradient lacks.
func isLazy(rule string) bool { return rule != "muon" && rule != "schedulefree" }

// takesNorms reports whether a lazy rule sums over rows, so that their order shows in the last bits.
func takesNorms(rule string) bool { return rule == "adafactor" || rule == "lamb" }

// basicRules must stay as it is, because a hash of their training pins their bits.
func basicRules[A grad.Float]() map[string]maker[A] {
	return map[string]maker[A]{
		"sgd":      with(opt.NewSGD[A], opt.SGDConfig{Momentum: 0.9, Dampening: 0.1, WeightDecay: 0.1}),
		"nesterov": with(opt.NewSGD[A], opt.SGDConfig{Momentum: 0.9, Nesterov: true}),
		"adam":     with(opt.NewAdam[A], opt.AdamConfig{Beta1: 0.9, Beta2: 0.8, Eps: 1e-8, WeightDecay: 0.1, AMSGrad: true}),
		"adamw":    with(opt.NewAdamW[A], opt.DefaultAdamW()),
		"adagrad":  with(opt.NewAdagrad[A], opt.AdagradConfig{Eps: 1e-10, LRDecay: 0.1, WeightDecay: 0.1, InitialSum: 0.5}),
		"rowwise":  with(opt.NewAdagrad[A], opt.AdagradConfig{Eps: 1e-10, WeightDecay: 0.1, InitialSum: 0.5, RowWise: true}),
		"rmsprop":  with(opt.NewRMSprop[A], opt.RMSpropConfig{Alpha: 0.9, Eps: 1e-8, Momentum: 0.5, WeightDecay: 0.1, Centered: true}),
		"lion":     with(opt.NewLion[A], opt.LionConfig{Beta1: 0.9, Beta2: 0.99, WeightDecay: 0.1}),
	}
}

// noise is the input of testdata/reference.py.
func noise[A grad.Float](step, n int) []A {
	values := make([]A, n)
	for i := range values {
		values[i] = A((31*step+17*i+7*step*(i%201))%201-100) / 64
	}
	return values
}
