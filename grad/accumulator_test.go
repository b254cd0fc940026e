package grad_test

import (
	"math"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
)

func TestAnySplitOfABatchGivesTheGradientOfTheWhole(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) {
		rapid.Check(t, func(t *rapid.T) { splitBatch[float32](t, 1e-5) })
		rapid.Check(t, func(t *rapid.T) { splitBatch[float64](t, 1e-13) })
	})
}

func splitBatch[A grad.Float](t *rapid.T, tolerance float64) {
	n := rapid.IntRange(1, 20).Draw(t, "n")
	samples := rapid.SliceOfN(rapid.SliceOfN(rapid.Float64Range(-1, 1), n, n), 1, 24).Draw(t, "samples")
	mode := grad.Mode(rapid.IntRange(0, 2).Draw(t, "mode"))
	combine := func(samples [][]float64, mean bool) []A {
		g := make([]A, n)
		for i := range g {
			sum := 0.0
			for _, s := range samples {
				sum += s[i]
			}
			g[i] = A(sum)
			if mean {
				g[i] = A(sum / float64(len(samples)))
			}
		}
		return g
	}
	ps, w := single[A](n)
	acc := must(grad.NewAccumulator(ps, grad.Config{Target: float64(len(samples)), Mode: mode}))
	for rest := samples; len(rest) > 0; {
		require.False(t, acc.Ready())
		size := rapid.IntRange(1, len(rest)).Draw(t, "size")
		require.NoError(t, acc.Add(float64(size), w.Dense(combine(rest[:size], mode == grad.Mean))))
		rest = rest[size:]
	}
	require.True(t, acc.Ready())
	require.InDeltaSlice(t, combine(samples, mode != grad.Sum), taken(t, acc), tolerance)
}

func TestWindowsByHand(t *testing.T) {
	nan := math.NaN()
	for name, c := range map[string]struct {
		cfg     grad.Config
		batches [][2]float64 // weight and gradient
		want    float64
	}{
		"not a mean of means":               {grad.Config{Steps: 2}, [][2]float64{{1, 8}, {3, 4}}, 5},
		"a short window is not cut by K":    {grad.Config{Steps: 4}, [][2]float64{{1, 2}, {1, 4}}, 3},
		"clipping is once per window":       {grad.Config{Steps: 2, MaxNorm: 2}, [][2]float64{{1, 6}, {1, -4}}, 1},
		"a masked batch is not read":        {grad.Config{Steps: 2}, [][2]float64{{0, nan}, {2, 3}}, 3},
		"nor checked":                       {grad.Config{Steps: 2, NonFinite: grad.SkipBatch}, [][2]float64{{2, 3}, {0, nan}}, 3},
		"mean of sums":                      {grad.Config{Steps: 2, Mode: grad.MeanOfSums}, [][2]float64{{1, 8}, {3, 4}}, 3},
		"sum":                               {grad.Config{Steps: 2, Mode: grad.Sum}, [][2]float64{{1, 8}, {3, 4}}, 12},
		"the scale comes before the clip":   {grad.Config{Steps: 1, Scale: 0.25, MaxNorm: 4}, [][2]float64{{1, 8}}, 2},
		"and the clip tames it":             {grad.Config{Steps: 1, Scale: 0x1p1000, MaxNorm: 4}, [][2]float64{{1, 0x1p100}}, 4},
		"a ready window takes more":         {grad.Config{Steps: 1}, [][2]float64{{1, 2}, {1, 4}}, 3},
		"huge weights do not overflow":      {grad.Config{Steps: 2}, [][2]float64{{0x1p1000, 0x1p100}, {0x1p1000, 0}}, 0x1p99},
		"tiny weights do not underflow":     {grad.Config{Steps: 2}, [][2]float64{{0x1p-1060, 0x1p-100}, {0x1p-1060, 0}}, 0x1p-101},
		"a weight far above the first":      {grad.Config{Steps: 2}, [][2]float64{{1, 0x1p1020}, {1023, 0x1p1020}}, 0x1p1020},
		"a tiny weight and then a huge one": {grad.Config{Steps: 2}, [][2]float64{{0x1p-600, 7}, {0x1p600, 3}}, 3},
	} {
		acc, add := scalarWindow(c.cfg)
		for _, b := range c.batches {
			require.NoError(t, add(b[0], b[1]), name)
		}
		assert.Equal(t, len(c.batches), acc.Pending(), name)
		assert.Equal(t, []float64{c.want}, taken(t, acc), name)
	}
}

func TestOneNaNDoesNotSpoilWhatFollows(t *testing.T) {
	for _, policy := range []grad.NonFinite{grad.SkipBatch, grad.SkipWindow} {
		acc, add := scalarWindow(grad.Config{Steps: 3, NonFinite: policy})
		check(add(1, 2))
		err := add(1, math.NaN())
		check(add(1, 6))
		if policy == grad.SkipBatch {
			assert.Equal(t, []float64{4}, taken(t, acc))
		} else {
			require.NoError(t, err)
			err = errOf(acc.Take())
			assert.Zero(t, acc.Windows())
		}
		assert.ErrorIs(t, err, grad.ErrNonFinite)
		assert.ErrorContains(t, err, `"w" has NaN at element 0`)
		check(add(1, 1))
		check(add(1, 3))
		assert.Equal(t, []float64{2}, taken(t, acc))
	}
}

func TestAnUnusedParameterContributesZero(t *testing.T) {
	acc, add := scalarWindow(grad.Config{Steps: 2})
	check(add(1, 4))
	check(acc.Add(1))
	assert.Equal(t, []float64{2}, taken(t, acc))
	check(acc.Add(1))
	_, ok := must(acc.Take()).Values("w")
	assert.False(t, ok, "the last window's sum must not show through")
}

func TestARefusedMicroBatchAddsNothing(t *testing.T) {
	ps, w := single[float32](1)
	table := must(ps.Add("table", make([]float32, 6), 3, 2))
	scalar := must(grad.Define(ps, "scalar", must(grad.Zeros[float32]([0]int{}))))
	_, foreign := single[float32](1)
	acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 9, NonFinite: grad.SkipBatch}))
	good, two := w.Dense([]float32{5}), []float32{1, 1}
	check(acc.Add(1, good))
	for _, c := range []struct {
		bad  grad.Grad[float32]
		want error
		text string
	}{
		{table.Dense(two), grad.ErrShape, `"table" has 6 elements, got a gradient of 2`},
		{table.Grad(must(grad.Zeros[float32](grad.Dyn{2, 3}))), grad.ErrShape, "[3 2], got a gradient of the shape [2 3]"},
		{table.Rows([]int{3}, two), grad.ErrShape, `"table" has 3 rows, got the index 3`},
		{table.Rows([]int{-1}, two), grad.ErrShape, "index -1"},
		{table.Rows([]int{0, 1}, two), grad.ErrShape, `"table" needs 2 values`},
		{table.Rows(nil, two), grad.ErrShape, `"table"`},
		{table.Blocks(0, nil, nil), grad.ErrShape, `"table"`},
		{table.Blocks(math.MaxInt, []int{0, 0}, two), grad.ErrShape, `"table"`},
		{table.Rows([]int{2}, []float32{0, float32(math.Inf(1))}), grad.ErrNonFinite, `"table" has +Inf at element 5`},
		{scalar.Rows([]int{0}, two[:1]), grad.ErrShape, "scalar"},
		{grad.Named("typo", two), grad.ErrParam, `"typo"`},
		{foreign.Dense(two[:1]), grad.ErrParam, "another set"},
		{grad.Grad[float32]{}, grad.ErrParam, "zero"},
	} {
		err := acc.Add(1, good, c.bad)
		assert.ErrorIs(t, err, c.want)
		assert.ErrorContains(t, err, c.text)
	}
	for _, weight := range []float64{-1, math.NaN(), math.Inf(1)} {
		assert.ErrorIs(t, acc.Add(weight, good), grad.ErrConfig)
	}
	assert.Equal(t, 1, acc.Pending())
	check(acc.Add(1))
	assert.Equal(t, []float32{2.5}, taken(t, acc))
}

func TestWhenAWindowIsReady(t *testing.T) {
	sizes := func(cfg grad.Config, weight float64) (all []int) {
		acc, add := scalarWindow(cfg)
		for len(all) < 3 {
			check(add(weight, 1))
			if acc.Ready() {
				all = append(all, acc.Pending())
				must(acc.Take())
			}
		}
		return all
	}
	assert.Equal(t, []int{1, 3, 5}, sizes(grad.Config{Ramp: func(window int) int { return 1 + 2*window }}, 1))
	assert.Equal(t, []int{4, 4, 4}, sizes(grad.Config{Target: 100}, 32), "96 is not 100")
	assert.Equal(t, []int{10, 10, 10}, sizes(grad.Config{Target: 1}, 0.1), "ten tenths are 1, to within rounding")

	_, add := scalarWindow(grad.Config{Ramp: func(int) int { return 0 }})
	assert.ErrorIs(t, add(1, 1), grad.ErrConfig)
}

func TestBadConfigsAreRefused(t *testing.T) {
	acc, add := scalarWindow(grad.Config{Steps: 3})
	ps, _ := single[float64](1)
	for _, cfg := range []grad.Config{
		{}, {Steps: 1, Target: 1}, {Steps: -1}, {Target: math.NaN()}, {Steps: 1, Mode: 3},
		{Steps: 1, NonFinite: 2}, {Steps: 1, Scale: -1}, {Steps: 1, MaxNorm: math.Inf(1)},
	} {
		assert.ErrorIs(t, errOf(grad.NewAccumulator(ps, cfg)), grad.ErrConfig)
		assert.ErrorIs(t, acc.SetConfig(cfg), grad.ErrConfig)
	}
	check(add(1, 8))
	assert.ErrorIs(t, acc.SetConfig(grad.Config{Steps: 3, Mode: grad.Sum}), grad.ErrConfig)
	require.NoError(t, acc.SetConfig(grad.Config{Steps: 1, MaxNorm: 2}))
	assert.True(t, acc.Ready())
	assert.Equal(t, []float64{2}, taken(t, acc))
}

func TestTakenGradientsLastUntilTheNextAdd(t *testing.T) {
	acc, add := scalarWindow(grad.Config{Steps: 1})
	check(add(1, 3))
	g := must(acc.Take())
	kept := g.Clone()
	assert.ErrorIs(t, errOf(acc.Take()), grad.ErrEmpty)
	assert.Error(t, add(-1, 0))
	assert.Equal(t, 3.0, g.Norm(), "refused calls do not expire it")
	check(add(0, 5))
	assert.True(t, math.IsNaN(g.Norm()))
	assert.ErrorIs(t, g.Clip(1), grad.ErrExpired)
	assert.ErrorIs(t, errOf(g.Clone().MarshalBinary()), grad.ErrExpired)
	assert.ErrorIs(t, errOf(acc.Take()), grad.ErrEmpty)
	check(add(1, 7))
	assert.Equal(t, []float64{3}, valuesOf(t, kept, "w"))
	assert.Equal(t, 1, acc.Pending())
}

func TestPeekCloneAndStringLeaveTheWindowOpen(t *testing.T) {
	acc, add := scalarWindow(grad.Config{Steps: 4, Scale: 2, MaxNorm: 100})
	check(add(1, 800))
	check(add(3, 400))
	peeked, _ := acc.Peek("w")
	assert.Equal(t, []float64{1000}, peeked)
	assert.Equal(t, "Accumulator(Mean, 1 parameters, window 0: 2/4 micro-batches, weight 4)", acc.String())
	clone := acc.Clone()
	check(add(4, -500))
	assert.Equal(t, []float64{0}, taken(t, acc))
	assert.Equal(t, []float64{100}, taken(t, clone))
}

func TestAViewIgnoresTheOthersInTheNormToo(t *testing.T) {
	ps, w := single[float64](1)
	frozen := must(ps.Add("frozen", []float64{0}))
	view := ps.Select(func(p grad.Param[float64, grad.Dyn]) bool { return p == w })
	acc := must(grad.NewAccumulator(view, grad.Config{Steps: 1, NonFinite: grad.SkipBatch}))
	require.NoError(t, acc.Add(1, w.Dense([]float64{3}), frozen.Dense([]float64{math.NaN()})))
	assert.Equal(t, 3.0, must(acc.Take()).Norm())
}

func TestAnOpenWindowSurvivesACheckpoint(t *testing.T) {
	path := filepath.Join(t.TempDir(), "window.safetensors")
	acc, add := scalarWindow(grad.Config{Steps: 3})
	check(add(1, 1))
	check(add(1, 2))
	require.NoError(t, checkpoint.Save(path, acc))

	summing, _ := scalarWindow(grad.Config{Steps: 3, Mode: grad.Sum})
	assert.ErrorIs(t, checkpoint.Load(path, summing), checkpoint.ErrMismatch)
	resumed, add := scalarWindow(grad.Config{Steps: 3})
	check(add(5, 100))
	require.NoError(t, checkpoint.Load(path, resumed))
	check(add(1, 6))
	assert.True(t, resumed.Ready())
	assert.Equal(t, []float64{3}, taken(t, resumed))
}

func allocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestMemoryIsOneCopyOfWhatIsTouched(t *testing.T) {
	ps, w := single[float32](1 << 18)
	table := must(ps.Add("table", make([]float32, 1<<22), 1<<20, 4))
	dense := make([]float32, 1<<18)
	used := allocated(func() {
		acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 3}))
		for i := range 9 {
			check(acc.Add(1, w.Dense(dense), table.Rows([]int{i << 16}, dense[:4])))
			if acc.Ready() {
				must(acc.Take())
			}
		}
	})
	assert.InDelta(t, 1<<20, used, 1<<15)
}
