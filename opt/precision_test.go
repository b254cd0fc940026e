package opt_test

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/internal/pool/pooltest"
	"github.com/gradfold/gradfold/opt"
)

func rulesWithMoments[A grad.Float](p opt.Precision) map[string]maker[A] {
	return map[string]maker[A]{
		"sgd":      with(opt.NewSGD[A], opt.SGDConfig{Momentum: 0.9, WeightDecay: 0.1, Moments: p}),
		"nesterov": with(opt.NewSGD[A], opt.SGDConfig{Momentum: 0.9, Nesterov: true, Moments: p}),
		"amsgrad":  with(opt.NewAdam[A], opt.AdamConfig{Beta1: 0.9, Beta2: 0.9, Eps: 1e-8, AMSGrad: true, Moments: p}),
		"adamw":    with(opt.NewAdamW[A], opt.AdamWConfig{Beta1: 0.9, Beta2: 0.999, Eps: 1e-8, WeightDecay: 0.1, Moments: p}),
		"lion":     with(opt.NewLion[A], opt.LionConfig{Beta1: 0.9, Beta2: 0.99, Moments: p}),
	}
}

// bfloat16s decodes what dump gives for a moment.
func bfloat16s(memory string) (values []float64) {
	for pair := range slices.Chunk([]byte(memory), 2) {
		values = append(values, float64(math.Float32frombits(uint32(binary.NativeEndian.Uint16(pair))<<16)))
	}
	return values
}

func noisySteps[A grad.Float](t *testing.T, o opt.Optimizer[A], w grad.Param[A, grad.Dyn], first, end int) {
	for n := first; n < end; n++ {
		step(t, o, 0.01, w.Dense(noise[A](n, len(w.Data()))))
	}
}

// Rounded to nearest, v would stay where it is: 0.1% is less than half of a bfloat16's last place.
func TestBFloat16DoesNotStallABeta2Of0999(t *testing.T) {
	const n, steps = 1024, 3000
	ps, w := single(make([]float32, n))
	adam := must(opt.NewAdam(ps, opt.AdamConfig{Beta1: 0.9, Beta2: 0.999, Eps: 1e-8, Moments: opt.BFloat16}))
	for _, size := range []float32{1, 0.1} {
		g := gradients(ps, w.Dense(slices.Repeat([]float32{size}, n)))
		for range steps {
			check(adam.Step(g, 0))
		}
	}
	left := math.Pow(0.999, steps)
	want, mean := (1-left)*left+0.01*(1-left), 0.0
	for _, v := range bfloat16s(dump(adam)["state.w.exp_avg_sq"]) {
		require.InEpsilon(t, want, v, 0.5)
		mean += v / n
	}
	assert.InEpsilon(t, want, mean, 0.02)
}

func TestBFloat16FollowsFullPrecision(t *testing.T) {
	for name, build := range rulesWithMoments[float64](opt.BFloat16) {
		halfSet, half := single(noise[float64](0, 500))
		fullSet, full := single(noise[float64](0, 500))
		noisySteps(t, build(halfSet), half, 1, 31)
		noisySteps(t, rulesWithMoments[float64](opt.FullPrecision)[name](fullSet), full, 1, 31)
		var apart, moved float64
		for i, start := range noise[float64](0, 500) {
			apart += math.Abs(half.Data()[i] - full.Data()[i])
			moved += math.Abs(start - full.Data()[i])
		}
		assert.Positive(t, apart, name)
		assert.Less(t, apart, 0.02*moved, name)
	}
}

// bfloat16Hash is what the pure Go path gives on amd64.
const bfloat16Hash = "3fc3cac116eb0f6e"

func TestBFloat16HasTheSameBitsEverywhere(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) {
		for _, workers := range []int{1, 3} {
			pooltest.RequireHelpers(t, workers, func() {
				h := fnv.New64a()
				check(binary.Write(h, binary.LittleEndian, trainWithBFloat16[float32](t, workers)))
				check(binary.Write(h, binary.LittleEndian, trainWithBFloat16[float64](t, workers)))
				assert.Equal(t, bfloat16Hash, fmt.Sprintf("%x", h.Sum64()), "%d workers", workers)
			})
		}
	})
}

func trainWithBFloat16[A grad.Float](t *testing.T, workers int) (weights []A) {
	for _, name := range []string{"sgd", "nesterov", "amsgrad", "adamw", "lion"} {
		size := 101
		if name == "adamw" {
			size = 140_001 // This is enough to be shared out.
		}
		ps, w := single(noise[A](0, size))
		ps.SetWorkers(workers)
		noisySteps(t, rulesWithMoments[A](opt.BFloat16)[name](ps), w, 1, 4)
		weights = append(weights, w.Data()...)
	}
	return weights
}

func TestBFloat16IgnoresTheOrderOfParametersTheFormOfGradientsAndGrowth(t *testing.T) {
	const rows, width = 6, 19
	for name, build := range rulesWithMoments[float32](opt.BFloat16) {
		densePS, dense := single(make([]float32, rows*width), rows, width)
		sparsePS := new(grad.Params[float32])
		other := must(sparsePS.Add("other", make([]float32, 3)))
		sparse := must(sparsePS.Add("w", make([]float32, width), 1, width))
		a, b := build(densePS), build(sparsePS)
		check(sparsePS.Rebind("w", make([]float32, rows*width)))
		for n := range 5 {
			g := noise[float32](n, rows*width)
			step(t, a, 0.01, dense.Dense(g))
			step(t, b, 0.01, other.Dense(g[:3]), sparse.Rows([]int{4, 5, 0, 1, 2, 3}, slices.Concat(g[4*width:], g[:4*width])))
		}
		assert.Equal(t, dense.Data(), sparse.Data(), name)
	}
}

func TestBFloat16ResumesExactly(t *testing.T) {
	for name, build := range rulesWithMoments[float32](opt.BFloat16) {
		ps, w := single(noise[float32](0, 77))
		unbroken := build(ps)
		noisySteps(t, unbroken, w, 1, 6)
		path := save(t, ps, unbroken)
		noisySteps(t, unbroken, w, 6, 11)

		resumedPS, resumedW := single(make([]float32, 77))
		resumed := build(resumedPS)
		require.NoError(t, checkpoint.Load(path, resumedPS, resumed))
		noisySteps(t, resumed, resumedW, 6, 11)
		assert.Equal(t, dump(ps, unbroken), dump(resumedPS, resumed), name)
	}
}

func TestALoadConvertsBetweenThePrecisions(t *testing.T) {
	ps, w := single(make([]float64, 2))
	full, half := must(opt.NewSGD(ps, opt.SGDConfig{Momentum: 0.5})), must(opt.NewSGD(ps, opt.SGDConfig{Momentum: 0.5, Moments: opt.BFloat16}))
	step(t, full, 0, w.Dense([]float64{1 + 0x1p-9, -3 - 0x1.8p-7}))
	rounded := []float64{1, -3 - 0x1p-6}
	require.NoError(t, checkpoint.Load(save(t, full), half))
	assert.Equal(t, rounded, bfloat16s(dump(half)["state.w.momentum_buffer"]))
	require.NoError(t, checkpoint.Load(save(t, half), full))
	assert.Equal(t, rounded, float64s(dump(full)["state.w.momentum_buffer"]))
}

func TestBFloat16RefusesASquareBeyondItsRange(t *testing.T) {
	ps, w := single([]float64{1})
	adam := rulesWithMoments[float64](opt.BFloat16)["adamw"](ps)
	assert.ErrorIs(t, adam.Step(gradients(ps, w.Dense([]float64{1e20})), 0.1), grad.ErrNonFinite)
	assert.NoError(t, adam.Step(gradients(ps, w.Dense([]float64{1e19})), 0.1))
}

func TestAnUnknownPrecisionIsRefused(t *testing.T) {
	ps, _ := single([]float64{1})
	_, err := opt.NewLion(ps, opt.LionConfig{Moments: 2})
	assert.ErrorIs(t, err, grad.ErrConfig)
	assert.ErrorContains(t, err, "Moments")
}

func TestAWarmStepWithBFloat16AllocatesNothing(t *testing.T) {
	ps, w := single(make([]float32, 40), 4, 10)
	dense, sparse := gradients(ps, w.Dense(make([]float32, 40))), gradients(ps, w.Rows([]int{2}, make([]float32, 10)))
	for _, build := range rulesWithMoments[float32](opt.BFloat16) {
		o := build(ps)
		kernelstest.NoAllocs(t, func() {
			check(o.Step(dense, 0.1))
			check(o.Step(sparse, 0.1))
		})
	}
}
