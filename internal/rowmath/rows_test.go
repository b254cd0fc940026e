package rowmath

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
)

func TestArithmeticAgreesWithHand(t *testing.T) {
	forBothTypes(t, byHand[float32], byHand[float64])
}

func byHand[A Float](t *testing.T) {
	a, b, dst := []A{6, -1, 0.25}, []A{2, 0.5, -4}, make([]A, 3)
	for name, c := range map[string]struct {
		run  func()
		want []A
	}{
		"Add":             {func() { Add(dst, a, b) }, []A{8, -0.5, -3.75}},
		"Sub":             {func() { Sub(dst, a, b) }, []A{4, -1.5, 4.25}},
		"Mul":             {func() { Mul(dst, a, b) }, []A{12, -0.5, -1}},
		"Div":             {func() { Div(dst, a, b) }, []A{3, -2, -0.0625}},
		"Max":             {func() { Max(dst, a, b) }, []A{6, 0.5, 0.25}},
		"Scale":           {func() { Scale(dst, a, 2) }, []A{12, -2, 0.5}},
		"DivBy":           {func() { DivBy(dst, a, 2) }, []A{3, -0.5, 0.125}},
		"Sqrt":            {func() { Sqrt(dst, []A{9, 0, 0.25}) }, []A{3, 0, 0.5}},
		"ReLU":            {func() { ReLU(dst, a) }, []A{6, 0, 0.25}},
		"ReLUBackward":    {func() { ReLUBackward(dst, b, []A{0, -1, A(kernels.MinPositive[A]())}) }, []A{0, 0, -4}},
		"SqrtBackward":    {func() { SqrtBackward(dst, a, b) }, []A{1.5, -1, -0.03125}},
		"SigmoidBackward": {func() { SigmoidBackward(dst, a, []A{0.25, 0.5, 1}) }, []A{1.125, -0.25, 0}},
		"TanhBackward":    {func() { TanhBackward(dst, a, []A{0.5, -0.5, 1}) }, []A{4.5, -0.75, 0}},
		"SoftmaxBackward": {func() { SoftmaxBackward(dst, a, []A{0.25, 0.25, 0.5}, 2) }, []A{2.3125, -1.1875, -1.125}},
		"ScaledExp":       {func() { ScaledExp(dst, []A{3, -1e4, A(math.Inf(-1))}, 3, -2, 0.5) }, []A{-1.5, 0.5, 0.5}},
		"BCE":             {func() { BinaryCrossEntropy(dst, []A{1000, -1000, 1000}, []A{0.25, 0.25, 1}) }, []A{750, 250, 0}},
		"BCEBackward":     {func() { BinaryCrossEntropyBackward(dst, a, []A{0, 1000, -1000}, []A{0.25, 0, 1}) }, []A{1.5, -1, -0.25}},
	} {
		c.run()
		assert.Equal(t, c.want, dst, name)
	}
	assert.Equal(t, []float64{5.25, 10.5, 0}, []float64{Sum(a), Dot(a, b), Sum[A](nil)})

	x, cos, sin := []A{1, 2, 3, 4, 5, 6, 7, 8}, []A{0, 0.5}, []A{1, 2}
	turned := make([]A, len(x))
	Rotary(turned, x, cos, sin, false)
	assert.Equal(t, []A{-3, -7, 1, 6, -7, -13, 5, 16}, turned)
	Rotary(x, x, cos, sin, true)
	assert.Equal(t, []A{3, 9, -1, -2, 7, 19, -5, -8}, x)
}

func TestARunOfSeveralBlocks(t *testing.T) {
	const n = 2*block + 5
	x, doubled := make([]float32, n), make([]float32, n)
	for i := range x {
		x[i] = float32(i)
	}
	Add(doubled, x, x)
	assert.Equal(t, float64(n*(n-1)), Sum(doubled))
	for _, at := range []int{0, block + 1, n - 1} {
		row := filled[float32](n, -7)
		row[at] = -5
		peak, logSum := LogSumExp(row)
		assert.Equal(t, float32(-5), peak)
		assert.InDelta(t, math.Log(1+(n-1)*math.Exp(-2)), logSum, 1e-6)
	}
}

func TestSwiGLUHasTheBitsOfItsParts(t *testing.T) {
	forBothTypes(t, swiGLUParts[float32], swiGLUParts[float64])
}

func swiGLUParts[A Float](t *testing.T) {
	const n = 1000
	rng := rand.New(rand.NewPCG(1, 2))
	gate, up, dy := random(rng, n, awkward[A]), random(rng, n, ordinary[A]), random(rng, n, ordinary[A])
	silu, want, got, dUp := make([]A, n), make([]A, n), make([]A, n), make([]A, n)
	SiLU(silu, gate)
	Mul(want, silu, up)
	SwiGLU(got, gate, up)
	requireSameBits(t, want, got, "the result")

	SwiGLUBackward(got, dUp, dy, gate, up)
	Mul(want, dy, silu)
	requireSameBits(t, want, dUp, "dUp")
	Mul(want, dy, up)
	SiLUBackward(want, want, gate)
	requireSameBits(t, want, got, "dGate")
}

func widened[A Float](x []A) (wide []precise) {
	for _, v := range x {
		wide = append(wide, exactly(float64(v)))
	}
	return wide
}

func total(n int, term func(i int) precise) precise {
	sum := exactly(0)
	for i := range n {
		sum = sum.add(term(i))
	}
	return sum
}

// requireWithin requires an error of at most some units in the last place of size.
func requireWithin[A Float](t *testing.T, want precise, got A, ulps, size float64, what string) {
	t.Helper()
	if off := exactly(float64(got)).sub(want).abs().rounded() / ulp[A](size); off > ulps {
		t.Fatalf("%s is %v, not %v: %.1f ULPs, where %.1f are allowed", what, got, want.rounded(), off, ulps)
	}
}

func TestSoftmaxAndItsRelatives(t *testing.T) {
	forBothTypes(t, softmaxAccuracy[float32], softmaxAccuracy[float64])
}

func softmaxAccuracy[A Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 2, 7, 37, 300} {
		for _, offset := range []A{0, -1e4} {
			x, dy := random(rng, n, ordinary[A]), random(rng, n, ordinary[A])
			Add(x, x, filled(n, offset))
			wide, peak := widened(x), exactly(float64(slices.Max(x)))
			y, logY, dx := make([]A, n), make([]A, n), make([]A, n)

			const scale = 0.375
			weight := func(i int) precise { return wide[i].sub(peak).mul(exactly(scale)).exp() }
			sum := total(n, weight)
			Softmax(y, x, scale)
			for i := range y {
				want := weight(i).div(sum)
				requireWithin(t, want, y[i], 6+3*scale*peak.sub(wide[i]).rounded(), want.rounded(), "Softmax")
			}

			logSum := total(n, func(i int) precise { return wide[i].sub(peak).exp() }).log()
			gotPeak, gotLogSum := LogSumExp(x)
			require.Equal(t, slices.Max(x), gotPeak)
			requireWithin(t, logSum, A(gotLogSum), 3, max(1, logSum.rounded()), "LogSumExp")
			LogSoftmax(logY, x)
			LogSoftmaxBackward(dx, dy, logY)
			sumOfDy := total(n, func(i int) precise { return exactly(float64(dy[i])) })
			for i := range y {
				want := wide[i].sub(peak).sub(logSum)
				requireWithin(t, want, logY[i], 3, max(1, -want.rounded()), "LogSoftmax")
				slope := exactly(float64(dy[i])).sub(want.exp().mul(sumOfDy))
				requireWithin(t, slope, dx[i], 4, 10+sumOfDy.abs().rounded(), "LogSoftmaxBackward")
			}
		}
	}
}

func TestSoftmaxOfMaskedAndBadRows(t *testing.T) {
	forBothTypes(t, maskedRows[float32], maskedRows[float64])
}

func maskedRows[A Float](t *testing.T) {
	inf, nan, huge := A(math.Inf(1)), A(math.NaN()), A(kernels.Max[A]())
	for _, c := range []struct{ x, softmax, logSoftmax []A }{
		{nil, nil, nil},
		{[]A{-inf, 3, -inf}, []A{0, 1, 0}, []A{-inf, 0, -inf}},
		{[]A{-huge, huge}, []A{0, 1}, []A{-inf, 0}},
		{[]A{-inf, -inf}, []A{0, 0}, []A{-inf, -inf}},
		{[]A{-inf, nan}, []A{nan, nan}, []A{nan, nan}},
		{[]A{1, nan, 2}, []A{nan, nan, nan}, []A{nan, nan, nan}},
		{[]A{1, inf}, []A{nan, nan}, []A{nan, nan}},
	} {
		got := make([]A, len(c.x))
		Softmax(got, c.x, 2)
		requireSameBits(t, c.softmax, got, "Softmax")
		LogSoftmax(got, c.x)
		requireSameBits(t, c.logSoftmax, got, "LogSoftmax")
	}
	for _, x := range [][]A{nil, {-inf, -inf}} {
		peak, logSum := LogSumExp(x)
		assert.Equal(t, []float64{0, math.Inf(-1)}, []float64{float64(peak), logSum})
	}

	// Attention relies on this: masked elements after a row change none of its bits.
	x := random(rand.New(rand.NewPCG(1, 2)), 37, ordinary[A])
	padded := append(slices.Clone(x), filled(100, -inf)...)
	Softmax(x, x, 0.3)
	Softmax(padded, padded, 0.3)
	requireSameBits(t, x, padded, "a padded row")

	// A subnormal weight would slow the product that follows.
	falling := make([]A, 8000)
	for i := range falling {
		falling[i] = A(-0.1 * float64(i))
	}
	Softmax(falling, falling, 1)
	assert.False(t, slices.ContainsFunc(falling, func(y A) bool { return y != kernels.Flush(y) }))
}

func TestNormsStayAccurateFarFromZero(t *testing.T) {
	forBothTypes(t, normAccuracy[float32], normAccuracy[float64])
}

func normAccuracy[A Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 3, 37, 384} {
		// Layer norm takes a second look at a row whose mean is beyond its deviation, which is 3 here.
		for _, offset := range []float64{0, 2, 5, -1000, 0.01 / ulp[A](1), 1e30} {
			for variant := range 4 {
				x := random(rng, n, ordinary[A])
				Add(x, x, filled(n, A(offset)))
				checkNorm(t, rng, x, variant&1 != 0, variant&2 != 0)
			}
		}
	}
}

// checkNorm compares a norm and its gradients with their definitions.
func checkNorm[A Float](t *testing.T, rng *rand.Rand, x []A, centered, affine bool) {
	const eps = 1e-5
	n, count := len(x), exactly(float64(len(x)))
	dy, y, dx := random(rng, n, ordinary[A]), make([]A, n), make([]A, n)
	var gain, bias, dGain []A
	gains, biases := widened(filled[A](n, 1)), widened(make([]A, n))
	if affine {
		gain, dGain = random(rng, n, ordinary[A]), make([]A, n)
		gains = widened(gain)
	}
	if affine && centered {
		bias = random(rng, n, ordinary[A])
		biases = widened(bias)
	}
	if centered {
		LayerNormBackward(dx, dGain, dy, x, gain, LayerNorm(y, x, gain, bias, eps))
	} else {
		RMSNormBackward(dx, dGain, dy, x, gain, RMSNorm(y, x, gain, eps))
	}

	wide, wideDy := widened(x), widened(dy)
	g := func(i int) precise { return wideDy[i].mul(gains[i]) }
	mean, meanGradient := exactly(0), exactly(0)
	if centered {
		mean, meanGradient = total(n, func(i int) precise { return wide[i] }).div(count), total(n, g).div(count)
	}
	std := total(n, func(i int) precise { return wide[i].sub(mean).mul(wide[i].sub(mean)) }).div(count).add(exactly(eps)).sqrt()
	unit := func(i int) precise { return wide[i].sub(mean).div(std) }
	meanProduct := total(n, func(i int) precise { return g(i).mul(unit(i)) }).div(count)
	typicalGradient := total(n, func(i int) precise { return g(i).abs() }).div(count)
	for i := range n {
		size := max(1, unit(i).abs().rounded())
		requireWithin(t, unit(i).mul(gains[i]).add(biases[i]), y[i], 4, size*gains[i].abs().rounded()+biases[i].abs().rounded(), "y")
		slope := g(i).sub(meanGradient).sub(unit(i).mul(meanProduct)).div(std)
		requireWithin(t, slope, dx[i], 8, size*g(i).abs().add(typicalGradient).div(std).rounded(), "dx")
		if affine {
			requireWithin(t, wideDy[i].mul(unit(i)), dGain[i], 4, size*wideDy[i].abs().rounded(), "dGain")
		}
	}
}

// severalOperands lists the functions that read a row more than once, or write two. The destinations come first.
var severalOperands = []struct {
	name                  string
	destinations, sources int
	run                   func(a [][]float32)
}{
	{"Softmax", 1, 1, func(a [][]float32) { Softmax(a[0], a[1], 1) }},
	{"SoftmaxBackward", 1, 2, func(a [][]float32) { SoftmaxBackward(a[0], a[1], a[2], 1) }},
	{"LogSoftmax", 1, 1, func(a [][]float32) { LogSoftmax(a[0], a[1]) }},
	{"LogSoftmaxBackward", 1, 2, func(a [][]float32) { LogSoftmaxBackward(a[0], a[1], a[2]) }},
	{"GELUBackward", 1, 2, func(a [][]float32) { GELUBackward(a[0], a[1], a[2]) }},
	{"SwiGLUBackward", 2, 3, func(a [][]float32) { SwiGLUBackward(a[0], a[1], a[2], a[3], a[4]) }},
	{"LayerNorm", 1, 3, func(a [][]float32) { LayerNorm(a[0], a[1], a[2], a[3], 1e-5) }},
	{"RMSNorm", 1, 2, func(a [][]float32) { RMSNorm(a[0], a[1], a[2], 1e-5) }},
	{"LayerNormBackward", 2, 3, func(a [][]float32) { LayerNormBackward(a[0], a[1], a[2], a[3], a[4], Moments[float32]{1, 0, 2}) }},
	{"RMSNormBackward", 2, 3, func(a [][]float32) { RMSNormBackward(a[0], a[1], a[2], a[3], a[4], Moments[float32]{0, 0, 2}) }},
	{"Dropout", 1, 1, func(a [][]float32) { Dropout(a[0], a[1], 0.5, 1, 2) }},
}

// operandsOf returns the same random operands at each call.
func operandsOf(count, n int) (arrays [][]float32) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range count {
		arrays = append(arrays, random(rng, n, ordinary[float32]))
	}
	return arrays
}

func TestADestinationMayBeAnySource(t *testing.T) {
	const n = 64 + 16 + 7
	kernelstest.Each(t, func(t *testing.T) {
		for _, f := range severalOperands {
			count := f.destinations + f.sources
			apart := operandsOf(count, n)
			f.run(apart)
			for destination := range f.destinations {
				for source := f.destinations; source < count; source++ {
					shared := operandsOf(count, n)
					shared[destination] = shared[source]
					f.run(shared)
					requireSameBits(t, slices.Concat(apart[:f.destinations]...), slices.Concat(shared[:f.destinations]...), f.name)
				}
			}
		}
	})
}

func TestNothingAllocatesAndEmptyRowsPass(t *testing.T) {
	for _, f := range severalOperands {
		for _, n := range []int{0, 37} {
			arrays := operandsOf(f.destinations+f.sources, n)
			kernelstest.NoAllocs(t, func() { f.run(arrays) })
		}
	}
}

func TestAShortOperandNeverReachesAssembly(t *testing.T) {
	for _, f := range severalOperands {
		for short := range f.destinations + f.sources {
			arrays := operandsOf(f.destinations+f.sources, 9)
			arrays[short] = arrays[short][:8]
			assert.PanicsWithValue(t, errLengths, func() { f.run(arrays) }, f.name)
		}
	}
	x := make([]float32, 6)
	assert.PanicsWithValue(t, errLengths, func() { Rotary(x, x, x[:2], x[:2], false) })
	assert.PanicsWithValue(t, errLengths, func() { Rotary(x, x, nil, nil, false) })
}
