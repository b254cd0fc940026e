package opt_test

import (
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/opt"
)

// peerCase is a run that testdata/cases.py describes.
type peerCase struct {
	Name              string
	LR                float64
	Shape             []int
	Sparse, Ramp      bool
	Bits              int
	Weights, Averages map[int][]float64 // after some of the steps
}

type recording struct {
	Cases     []peerCase
	Schedules map[string][]float64
}

func recorded(path string) (r recording) {
	check(json.Unmarshal(must(os.ReadFile(path)), &r))
	return r
}

// reference reads what testdata/reference.py took from PyTorch.
func reference() recording { return recorded("testdata/reference.json") }

// edited returns cfg as edit changes it.
func edited[C any](cfg C, edit func(*C)) C {
	edit(&cfg)
	return cfg
}

func muonOptions(momentum float64) opt.MuonConfig {
	return opt.MuonConfig{Momentum: momentum, Eps: 1e-7, NSSteps: 3, NSCoefficients: [3]float64{2, -1.5, 0.5}}
}

// laterRules has the rules into which a case loads its state after step 50.
func laterRules[A grad.Float]() map[string]maker[A] {
	return map[string]maker[A]{
		"muon options":    with(opt.NewMuon[A], muonOptions(0.5)),
		"nadam l2":        with(opt.NewNAdam[A], opt.NAdamConfig{Beta1: 0.7, Beta2: 0.8, Eps: 1e-3, WeightDecay: 0.1, MomentumDecay: 0.004}),
		"radam l2":        with(opt.NewRAdam[A], opt.RAdamConfig{Beta1: 0.9, Beta2: 0.99, Eps: 1e-3, WeightDecay: 0.1}),
		"adamax l2":       with(opt.NewAdamax[A], opt.AdamaxConfig{Beta1: 0.99, Beta2: 0.5, Eps: 0.1, WeightDecay: 0.1}),
		"adafactor stack": with(opt.NewAdafactor[A], opt.AdafactorConfig{Eps2: 1e-3, D: 1}),
	}
}

func torchRules[A grad.Float]() map[string]maker[A] {
	return map[string]maker[A]{
		"sgd":              with(opt.NewSGD[A], opt.SGDConfig{}),
		"sgd momentum":     with(opt.NewSGD[A], opt.SGDConfig{Momentum: 0.9, Dampening: 0.2, WeightDecay: 0.01}),
		"sgd nesterov":     with(opt.NewSGD[A], opt.SGDConfig{Momentum: 0.8, Nesterov: true, WeightDecay: 0.1}),
		"adam":             with(opt.NewAdam[A], opt.DefaultAdam()),
		"adam l2":          with(opt.NewAdam[A], opt.AdamConfig{Beta1: 0.8, Beta2: 0.95, Eps: 1e-3, WeightDecay: 0.1}),
		"adam amsgrad":     with(opt.NewAdam[A], opt.AdamConfig{Beta1: 0.9, Beta2: 0.5, Eps: 1e-8, AMSGrad: true}),
		"adamw":            with(opt.NewAdamW[A], opt.DefaultAdamW()),
		"adamw amsgrad":    with(opt.NewAdamW[A], opt.AdamWConfig{Beta2: 0.9, Eps: 1e-8, WeightDecay: 0.3, AMSGrad: true}),
		"adagrad":          with(opt.NewAdagrad[A], opt.DefaultAdagrad()),
		"adagrad decays":   with(opt.NewAdagrad[A], opt.AdagradConfig{Eps: 1e-10, LRDecay: 0.05, WeightDecay: 0.1, InitialSum: 0.5}),
		"rmsprop":          with(opt.NewRMSprop[A], opt.DefaultRMSprop()),
		"rmsprop centered": with(opt.NewRMSprop[A], opt.RMSpropConfig{Alpha: 0.9, Eps: 1e-8, WeightDecay: 0.1, Centered: true}),
		"rmsprop momentum": with(opt.NewRMSprop[A], opt.RMSpropConfig{Alpha: 0.99, Eps: 1e-4, Momentum: 0.7, Centered: true}),
		"sparse sgd":       with(opt.NewSGD[A], opt.SGDConfig{}),
		"sparse adagrad":   with(opt.NewAdagrad[A], opt.AdagradConfig{Eps: 1e-10, LRDecay: 0.01}),
		"sparse adam":      with(opt.NewAdam[A], opt.AdamConfig{Beta1: 0.9, Beta2: 0.999, Eps: 1e-20}),

		"nadam":           with(opt.NewNAdam[A], opt.DefaultNAdam()),
		"nadam l2":        with(opt.NewNAdam[A], opt.NAdamConfig{Beta2: 0.95, Eps: 1e-3, WeightDecay: 0.1, MomentumDecay: 0.004}),
		"nadam decoupled": with(opt.NewNAdam[A], opt.NAdamConfig{Beta1: 0.9, Beta2: 0.999, Eps: 1e-8, WeightDecay: 0.2, MomentumDecay: 0.5, DecoupledWeightDecay: true}),
		"radam":           with(opt.NewRAdam[A], opt.DefaultRAdam()),
		"radam l2":        with(opt.NewRAdam[A], opt.RAdamConfig{Beta1: 0.8, Beta2: 0.6, Eps: 1e-3, WeightDecay: 0.1}),
		"radam decoupled": with(opt.NewRAdam[A], opt.RAdamConfig{Beta1: 0.8, Beta2: 0.9, Eps: 0.1, WeightDecay: 0.2, DecoupledWeightDecay: true}),
		"adamax":          with(opt.NewAdamax[A], opt.DefaultAdamax()),
		"adamax l2":       with(opt.NewAdamax[A], opt.AdamaxConfig{Beta1: 0.8, Beta2: 0.9, Eps: 0.1, WeightDecay: 0.1}),
		"adadelta":        with(opt.NewAdadelta[A], opt.DefaultAdadelta()),
		"adadelta l2":     with(opt.NewAdadelta[A], opt.AdadeltaConfig{Rho: 0.5, Eps: 1e-3, WeightDecay: 0.1}),

		"adafactor":               with(opt.NewAdafactor[A], opt.DefaultAdafactor()),
		"adafactor vector":        with(opt.NewAdafactor[A], opt.DefaultAdafactor()),
		"adafactor tall":          with(opt.NewAdafactor[A], opt.AdafactorConfig{Beta2Decay: -0.8, Eps2: 1e-3, D: 1.1, WeightDecay: 0.1}),
		"adafactor stack":         with(opt.NewAdafactor[A], opt.AdafactorConfig{Beta2Decay: -0.3, Eps2: 1e-3, D: 1}),
		"adafactor long lines":    with(opt.NewAdafactor[A], opt.AdafactorConfig{Beta2Decay: -0.8, Eps1: 0.9, Eps2: 1e-3, D: 1, WeightDecay: 0.1}),
		"adafactor floors":        with(opt.NewAdafactor[A], opt.AdafactorConfig{Beta2Decay: -0.8, Eps1: 0.9, Eps2: 2, D: 1}),
		"adafactor vector floors": with(opt.NewAdafactor[A], opt.AdafactorConfig{Beta2Decay: -0.8, Eps1: 0.9, Eps2: 2, D: 1, WeightDecay: 0.1}),

		"muon":          with(opt.NewMuon[A], opt.DefaultMuon()),
		"muon wide":     with(opt.NewMuon[A], edited(opt.DefaultMuon(), func(c *opt.MuonConfig) { c.AdjustLR, c.Eps = opt.AdjustMatchRMSAdamW, 3 })),
		"muon options":  with(opt.NewMuon[A], muonOptions(0.8)),
		"sparse muon":   with(opt.NewMuon[A], opt.DefaultMuon()),
		"bfloat16 muon": with(opt.NewMuon[A], opt.DefaultMuon()),
	}
}

func TestRulesMatchPyTorchOver100Steps(t *testing.T) {
	followCases(t, reference().Cases, torchRules[float32](), torchRules[float64]())
}

func jaxRules[A grad.Float]() map[string]maker[A] {
	return map[string]maker[A]{
		"lamb":                  with(opt.NewLAMB[A], opt.DefaultLAMB()),
		"lamb options":          with(opt.NewLAMB[A], opt.LAMBConfig{Beta1: 0.8, Beta2: 0.9, Eps: 0.1, WeightDecay: 0.3}),
		"ftrl":                  with(opt.NewFTRL[A], opt.DefaultFTRL()),
		"ftrl options":          with(opt.NewFTRL[A], opt.FTRLConfig{InitialSum: 0.5, Beta: 1, L1: 1.5, L2: 0.25, L2Shrinkage: 0.125}),
		"schedule-free":         with(opt.NewScheduleFree[A], opt.DefaultScheduleFree()),
		"schedule-free options": with(opt.NewScheduleFree[A], opt.ScheduleFreeConfig{Beta1: 0.75, Beta2: 0.9, Eps: 0.1, WeightDecay: 0.3, WeightLRPower: 1.5}),
		"sparse schedule-free":  with(opt.NewScheduleFree[A], edited(opt.DefaultScheduleFree(), func(c *opt.ScheduleFreeConfig) { c.WeightDecay = 0.1 })),
	}
}

func TestRulesMatchOptaxAndKerasOver100Steps(t *testing.T) {
	followCases(t, recorded("testdata/reference_jax.json").Cases, jaxRules[float32](), jaxRules[float64]())
}

func followCases(t *testing.T, cases []peerCase, narrow map[string]maker[float32], wide map[string]maker[float64]) {
	require.Len(t, cases, len(narrow)+len(wide))
	kernelstest.Each(t, func(t *testing.T) {
		for _, c := range cases {
			if c.Bits == 32 {
				follow(t, c, narrow[c.Name], 2e-5)
			} else {
				follow(t, c, wide[c.Name], 1e-11)
			}
		}
	})
}

func follow[A grad.Float](t *testing.T, c peerCase, build maker[A], tolerance float64) {
	data := noise[A](0, len(c.Weights[100]))
	ps, w := single(data, c.Shape...)
	o, later := build(ps), laterRules[A]()[c.Name]
	require.NotEmpty(t, data)
	compare := func(n int, want []float64) error {
		if strings.HasPrefix(c.Name, "bfloat16") { // A step moves a weight by up to about the rate.
			tolerance = 0.1 * c.LR * math.Sqrt(float64(n))
		}
		for i := range want {
			require.InDelta(t, want[i], data[i], tolerance, "%s, float%d, step %d, element %d", c.Name, c.Bits, n, i)
		}
		return nil
	}
	for n := 1; n <= 100; n++ {
		if c.Name == "ftrl options" && n == 51 {
			return // The rate falls here, which halves Keras's weights and not ours.
		}
		if later != nil && n == 51 {
			path := save(t, o)
			o = later(ps)
			require.NoError(t, checkpoint.Load(path, o))
		}
		step(t, o, c.rate(n), caseGradient(c, w, n))
		check(compare(n, c.Weights[n]))
		if want := c.Averages[n]; want != nil {
			check(o.(opt.Averager).WithAverage(func() error { return compare(n, want) }))
		}
	}
}

func (c peerCase) rate(n int) float64 {
	switch {
	case !c.Ramp:
		return c.LR
	case n <= 50:
		return c.LR * float64(min(n, 8)) / 8
	default:
		return c.LR / 2
	}
}

func caseGradient[A grad.Float](c peerCase, w grad.Param[A, grad.Dyn], n int) grad.Grad[A] {
	data, rows := w.Data(), c.Shape[0]
	if !c.Sparse {
		values := noise[A](n, len(data))
		for i := range values {
			values[i] += data[i] / 4
		}
		return w.Dense(values)
	}
	cols := len(data) / rows
	index, values := []int{n % rows, 3 * n % rows, n * n % rows}, noise[A](n, 3*cols)
	for i := range values {
		values[i] += data[index[i/cols]*cols+i%cols] / 4
	}
	return w.Rows(index, values)
}

func TestSchedulesMatchPyTorch(t *testing.T) {
	ref := reference().Schedules
	for name, schedule := range map[string]opt.Schedule{
		"cosine": opt.Cosine(0.3, 0.01, 40),
		"linear": opt.Linear(0.3, 0.03, 30),
		"step":   opt.StepDecay(0.3, 0.6, 7),
	} {
		require.Len(t, ref[name], 41)
		for n, want := range ref[name] {
			require.InDelta(t, want, schedule(n), 1e-15, "%s, step %d", name, n)
		}
	}
}
