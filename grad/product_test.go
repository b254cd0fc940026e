package grad_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/matrix"
)

func normals[A grad.Float](random *rand.Rand, n int) []A {
	values := make([]A, n)
	for i := range values {
		values[i] = A(random.NormFloat64())
	}
	return values
}

// linear is the layer y = x·W + bias, with a batch of inputs and of gradients at its output.
type linear[A grad.Float] struct {
	ps      *grad.Params[A]
	w, bias grad.Param[A, grad.Dyn]
	in, out int
	x, dy   []A
}

func newLinear[A grad.Float](random *rand.Rand, samples, in, out int) *linear[A] {
	l := &linear[A]{in: in, out: out, x: normals[A](random, samples*in), dy: normals[A](random, samples*out)}
	l.ps, l.w = single[A](in, out)
	l.bias = must(l.ps.Add("bias", make([]A, out)))
	return l
}

// grads returns the gradients of the samples from first up to end.
func (l *linear[A]) grads(first, end int) []grad.Grad[A] {
	x := matrix.Of(l.x[first*l.in:end*l.in], end-first, l.in)
	dy := matrix.Of(l.dy[first*l.out:end*l.out], end-first, l.out)
	return []grad.Grad[A]{l.w.Product(x.T(), dy), l.bias.ColumnSums(dy)}
}

func TestProductsByHandInEveryMode(t *testing.T) {
	for mode, want := range map[grad.Mode][]float32{
		// The micro-batches give W [[10 20] [14 28]] and [[5 0] [6 0]], and the bias [4 8] and [1 0].
		grad.Sum:        {15, 20, 20, 28, 5, 8},
		grad.MeanOfSums: {15. / 4, 5, 5, 7, 5. / 4, 2},
		grad.Mean:       {35. / 4, 15, 12, 21, 13. / 4, 6},
	} {
		l := &linear[float32]{in: 2, out: 2, x: []float32{1, 2, 3, 4, 5, 6}, dy: []float32{1, 2, 3, 6, 1, 0}}
		l.ps, l.w = single[float32](2, 2)
		l.bias = must(l.ps.Add("bias", make([]float32, 2)))
		acc := must(grad.NewAccumulator(l.ps, grad.Config{Steps: 2, Mode: mode}))
		for range 2 { // The second window overwrites the first.
			check(acc.Add(3, l.grads(0, 2)...))
			check(acc.Add(1, l.grads(2, 3)...))
			g := must(acc.Take())
			assert.Equal(t, want, append(valuesOf(t, g, "w"), valuesOf(t, g, "bias")...), mode)
		}
	}
}

func TestAnySplitOfABatchOfProductsGivesTheSameBits(t *testing.T) {
	t.Run("float32", anySplitOfProducts[float32])
	t.Run("float64", anySplitOfProducts[float64])
}

func anySplitOfProducts[A grad.Float](t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sizes, cases := []int{1, 3, 16, 17, 100, 257, 600}, 60
	if testing.Short() {
		sizes, cases = sizes[:5], 10
	}
	size := func() int { return sizes[random.IntN(len(sizes))] }
	for range cases {
		samples := size()
		l := newLinear[A](random, samples, size(), size())
		cfg := grad.Config{Target: float64(samples), Mode: grad.MeanOfSums + grad.Mode(random.IntN(2)), MaxNorm: 1}
		whole := must(grad.NewAccumulator(l.ps, cfg))
		check(whole.Add(float64(samples), l.grads(0, samples)...))
		want := must(whole.Take())

		// A window that is not ready measures its norm in another pass.
		cfg.Target, cfg.NonFinite = cfg.Target+float64(random.IntN(2)), grad.NonFinite(random.IntN(2))
		l.ps.SetWorkers(1 + random.IntN(3))
		split := must(grad.NewAccumulator(l.ps, cfg))
		for first := 0; first < samples; {
			end := min(samples, first+random.IntN(2+samples/2))
			check(split.Add(float64(end-first), l.grads(first, end)...))
			first = end
			if random.IntN(8) == 0 {
				split = resumed(t, l.ps, split)
			}
		}
		got := must(split.Take())
		require.True(t, slices.Equal(must(want.MarshalBinary()), must(got.MarshalBinary())), "%d × %d × %d", l.in, samples, l.out)
		require.Equal(t, want.UnclippedNorm(), got.UnclippedNorm())
	}
}

func TestAProductIsOneChainOfFusedMultiplyAdds(t *testing.T) {
	const samples, in, out = 40, 5, 7
	l := newLinear[float64](rand.New(rand.NewPCG(3, 4)), samples, in, out)
	w, bias := make([]float64, in*out), make([]float64, out)
	for k := range samples {
		for j, dy := range l.dy[k*out:][:out] {
			bias[j] += dy
			for i, x := range l.x[k*in:][:in] {
				w[i*out+j] = math.FMA(x, dy, w[i*out+j])
			}
		}
	}
	g := grad.NewGradients(l.ps)
	check(g.Set(l.grads(0, samples)...))
	assert.Equal(t, w, valuesOf(t, g, "w"))
	assert.Equal(t, bias, valuesOf(t, g, "bias"))
}

func TestProductsMixWithDenseAndRowsInAnyOrder(t *testing.T) {
	ps, w := single[float64](2, 1, 2)
	// The factors are the column [1 2] and the row [3 4], each inside a wider matrix.
	wide := []float64{1, math.NaN(), 2, 3, math.NaN(), 4}
	product := w.Product(matrix.Strided(wide, 2, 1, 2), matrix.Strided(wide[3:], 2, 1, 2).T())
	forms := []grad.Grad[float64]{product, w.Dense([]float64{10, 20, 30, 40}), w.Rows([]int{1}, []float64{100, 200})}
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		gs := []grad.Grad[float64]{forms[order[0]], forms[order[1]], forms[order[2]], product}
		for each := 1; each <= len(gs); each++ {
			acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 1, Mode: grad.Sum, NonFinite: grad.SkipBatch}))
			for batch := range slices.Chunk(gs, each) {
				check(acc.Add(1, batch...))
			}
			g := must(acc.Take())
			require.Equal(t, []float64{16, 28, 142, 256}, valuesOf(t, g, "w"))
			require.Equal(t, math.Sqrt(16*16+28*28+142*142+256*256), g.Norm())
		}
	}
}

func TestAProductFromBeforeGrowthCoversOnlyTheOldRows(t *testing.T) {
	ps, w := single[float64](1, 1)
	old := w.Product(matrix.Of([]float64{2}, 1, 1), matrix.Of([]float64{3}, 1, 1))
	check(ps.Rebind("w", make([]float64, 3)))
	acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 1, Mode: grad.Sum}))

	check(acc.Add(1, w.Rows([]int{2}, []float64{7})))
	check(acc.Add(1, old))
	e := slices.Collect(must(must(acc.Take()).For(ps)))[0]
	assert.Equal(t, []int{2, 0}, e.Index)
	assert.Equal(t, []float64{7, 6}, e.Values)

	check(acc.Add(1, old))
	check(acc.Add(1, w.ColumnSums(matrix.Of([]float64{1, 2, 3}, 1, 3))))
	check(acc.Add(1, old))
	g := must(acc.Take())
	assert.Equal(t, []float64{13, 2, 3}, valuesOf(t, g, "w"))
	assert.Equal(t, math.Sqrt(13*13+2*2+3*3), g.Norm())
}

func TestAProductThatDoesNotFitAddsNothing(t *testing.T) {
	l := newLinear[float32](rand.New(rand.NewPCG(1, 1)), 4, 2, 3)
	x, dy := matrix.Of(l.x, 4, 2), matrix.Of(l.dy, 4, 3)
	acc := must(grad.NewAccumulator(l.ps, grad.Config{Steps: 1}))
	for want, bad := range map[string]grad.Grad[float32]{
		"needs a product of 2 × 3, got 3 × 2": l.w.Product(dy.T(), x),
		"a needs a column for each row of b":  l.w.Product(x, dy),
		"needs 10 elements, got 8":            l.w.Product(matrix.Of(l.x, 5, 2).T(), dy),
		"needs a product of 2 × 3, got 0 × 0": l.w.Product(matrix.View[float32]{}, matrix.View[float32]{}),
		"got a matrix of 4 × 2":               l.bias.ColumnSums(x),
		"overflows":                           l.bias.ColumnSums(matrix.Strided(l.dy, 4, 3, math.MaxInt)),
	} {
		for _, weight := range []float64{0, 1} {
			err := acc.Add(weight, append(l.grads(0, 4), bad)...)
			assert.ErrorIs(t, err, grad.ErrShape)
			assert.ErrorContains(t, err, want)
		}
	}
	var zero grad.Param[float32, grad.Dyn]
	assert.ErrorIs(t, acc.Add(1, zero.Product(x.T(), dy)), grad.ErrParam)
	assert.ErrorIs(t, acc.Add(1, zero.ColumnSums(dy)), grad.ErrParam)
	_, added := acc.Peek("w")
	assert.False(t, added)
	assert.Zero(t, acc.Pending())
}

func TestVectorsEmptyParametersAndNoSamplesTakeProducts(t *testing.T) {
	ps, w := single[float64](2)
	empty := must(ps.Add("empty", []float64{}, 2, 0))
	pair, three := matrix.Of([]float64{1, 2}, 2, 1), matrix.Of([]float64{3}, 1, 1)
	g := grad.NewGradients(ps)
	check(g.Set(w.Product(pair, three), w.Product(three, pair.T()), empty.Product(pair, matrix.Of([]float64{}, 1, 0))))
	assert.Equal(t, []float64{6, 12}, valuesOf(t, g, "w"))
	for range 2 {
		check(g.Set(w.Product(matrix.Of([]float64(nil), 0, 2).T(), matrix.Of([]float64(nil), 0, 1))))
		assert.Equal(t, []float64{0, 0}, valuesOf(t, g, "w"))
	}
}

func TestAProductThatIsNotFiniteCostsWhatThePolicySays(t *testing.T) {
	inf, nan := float32(math.Inf(1)), float32(math.NaN())
	ps, w := single[float32](2, 1)
	product := func(a0, a1, b float32) grad.Grad[float32] {
		return w.Product(matrix.Of([]float32{a0, a1}, 2, 1), matrix.Of([]float32{b}, 1, 1))
	}
	for want, bad := range map[string]grad.Grad[float32]{
		"NaN at element 1":  product(1, nan, 1),
		"NaN at element 0":  product(0, 0, inf),
		"-Inf at element 1": product(1, -1e30, 1e30),
		"+Inf at element 0": w.ColumnSums(matrix.Of([]float32{3e38, 0, 3e38, 0}, 2, 2)),
	} {
		acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 2, Mode: grad.Sum, NonFinite: grad.SkipBatch}))
		check(acc.Add(1, product(0x1p64, 0, 0x1p63))) // too near the limit for a bound, and yet finite
		err := acc.Add(1, product(1, 1, 1), bad)
		assert.ErrorIs(t, err, grad.ErrNonFinite)
		assert.ErrorContains(t, err, want)
		check(acc.Add(0, bad))
		assert.Equal(t, []float32{0x1p127, 0}, taken(t, acc))

		check(acc.SetConfig(grad.Config{Steps: 1}))
		check(acc.Add(1, bad))
		assert.ErrorContains(t, errOf(acc.Take()), want)
		assert.ErrorContains(t, grad.NewGradients(ps).Set(bad), want)
	}
}

func TestFactorsInTheAccumulatorsOwnMemoryAreCopiedFirst(t *testing.T) {
	acc, w, v, own := warm()
	check(acc.Add(1, w.Product(matrix.Of(own[1].Values, 2, 1), matrix.Of(own[0].Values[1:], 1, 1)), v.ColumnSums(matrix.Of(own[0].Values, 1, 2))))
	assert.Equal(t, []float64{6, 8, 1, 2}, both(t, acc))
}

func TestProductsNeedNoBufferButTheSum(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector empties the pools of packing buffers at random")
	}
	// The sum takes 16 MiB, so the bound has room for the 2 MiB workspaces that a first product
	// allocates, and none for a second sum.
	const samples, side = 4, 2048
	l := newLinear[float32](rand.New(rand.NewPCG(1, 1)), samples, side, side)
	l.ps.SetWorkers(1)
	for _, policy := range []grad.NonFinite{grad.SkipWindow, grad.SkipBatch} {
		acc := must(grad.NewAccumulator(l.ps, grad.Config{Steps: 2, NonFinite: policy}))
		x, dy := matrix.Of(l.x, samples, side), matrix.Of(l.dy, samples, side)
		window := func() {
			check(acc.Add(3, l.w.Product(x.T(), dy), l.bias.ColumnSums(dy)))
			check(acc.Add(5, l.w.Product(x.T(), dy), l.bias.ColumnSums(dy)))
			must(acc.Take())
		}
		assert.Less(t, allocated(window), 4*side*side*3/2)
		assert.Zero(t, testing.AllocsPerRun(3, window))
	}
}
