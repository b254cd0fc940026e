package opt_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/opt"
)

type torchCase struct {
	Name    string
	LR      float64
	Sparse  bool
	Bits    int
	Weights map[int][]float64 // after some of the steps
}

// reference reads what testdata/reference.py took from PyTorch.
func reference() (ref struct {
	Cases     []torchCase
	Schedules map[string][]float64
}) {
	check(json.Unmarshal(must(os.ReadFile("testdata/reference.json")), &ref))
	return ref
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
	}
}

func TestRulesMatchPyTorchOver100Steps(t *testing.T) {
	cases := reference().Cases
	require.Len(t, cases, 2*len(torchRules[float32]()))
	kernelstest.Each(t, func(t *testing.T) {
		for _, c := range cases {
			if c.Bits == 32 {
				followPyTorch[float32](t, c, 2e-5)
			} else {
				followPyTorch[float64](t, c, 1e-11)
			}
		}
	})
}

func followPyTorch[A grad.Float](t *testing.T, c torchCase, tolerance float64) {
	const rows, cols = 7, 5
	data := noise[A](0, rows*cols)
	ps, w := single(data, rows, cols)
	o := torchRules[A]()[c.Name](ps)
	require.Contains(t, c.Weights, 100)
	for n := 1; n <= 100; n++ {
		if c.Sparse {
			index, values := []int{n % rows, 3 * n % rows, n * n % rows}, noise[A](n, 3*cols)
			for i := range values {
				values[i] += data[index[i/cols]*cols+i%cols] / 4
			}
			step(t, o, c.LR, w.Rows(index, values))
		} else {
			values := noise[A](n, len(data))
			for i := range values {
				values[i] += data[i] / 4
			}
			step(t, o, c.LR, w.Dense(values))
		}
		for i, want := range c.Weights[n] {
			require.InDelta(t, want, data[i], tolerance, "%s, float%d, step %d, element %d", c.Name, c.Bits, n, i)
		}
	}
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
