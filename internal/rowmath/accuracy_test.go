package rowmath

import (
	"flag"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gradfold/gradfold/internal/kernels"
)

var (
	samples = flag.Int("samples", 1000, "on how many random inputs each function is compared with math/big")
	spacing = flag.Int("spacing", 40009, "the step between the float32 numbers on which each function is compared with its float64 form")
)

// ulp returns the unit in the last place of a number of type A near x.
func ulp[A Float](x float64) float64 {
	_, exponent := math.Frexp(max(math.Abs(x), kernels.MinNormal[A]()))
	return math.Ldexp(kernels.MinPositive[A]()/kernels.MinNormal[A](), exponent-1)
}

// negligible is the size below which the package's documentation lets a result be 0.
func negligible[A Float]() float64 { return 1000 * kernels.MinNormal[A]() }

// An elementwise is a function of one number, with the error that the package's documentation states.
type elementwise[A Float] struct {
	name string
	run  func(dst, x []A)
	// terms returns the two terms of the result. The error counts in the last
	// place of the sum of their sizes, since a slope that crosses zero cannot have a relative error there.
	terms  func(x precise) (precise, precise)
	ulps   float64
	growth func(x float64) float64 // what a negative x adds to ulps
	// flushes says that a negligible result may be 0.
	flushes bool
}

func oneTerm(f func(precise) precise) func(precise) (precise, precise) {
	return func(x precise) (precise, precise) { return f(x), exactly(0) }
}

// slopeOf runs a backward function with a dy of 1.
func slopeOf[A Float](backward func(dx, dy, x []A)) func(dst, x []A) {
	return func(dst, x []A) { backward(dst, filled[A](len(x), 1), x) }
}

func filled[A Float](n int, value A) []A { return random(nil, n, func(*rand.Rand) A { return value }) }

// geluTanhArgument returns u and du/dx, where GELUTanh is x·σ(u).
func geluTanhArgument(x precise) (u, slope precise) {
	factor, square := exactly(8).div(pi).sqrt(), x.mul(x).mul(exactly(44715)).div(exactly(1e6))
	return square.add(one).mul(x).mul(factor), square.mul(exactly(3)).add(one).mul(factor)
}

// gatedSlope returns the terms of the slope of x·σ(u).
func gatedSlope(x, u, slopeOfU precise) (precise, precise) {
	return u.sigmoid(), u.sigmoid().mul(u.neg().sigmoid()).mul(x).mul(slopeOfU)
}

func elementwiseFunctions[A Float]() []elementwise[A] {
	square := func(x float64) float64 { return 1.5 * x * x }
	cube := func(x float64) float64 { return 4*math.Abs(x) + math.Abs(x*x*x)/3 }
	return []elementwise[A]{
		{"Exp", Exp[A], oneTerm(precise.exp), 1.5, nil, false},
		{"Log", Log[A], oneTerm(precise.log), 1.5, nil, false},
		{"Tanh", Tanh[A], oneTerm(func(x precise) precise {
			m := exactly(min(2*x.abs().rounded(), 2000)).expm1()
			return m.div(m.add(two)).mul(exactly(float64(x.Sign())))
		}), 4, nil, false},
		{"Sigmoid", Sigmoid[A], oneTerm(precise.sigmoid), 3, nil, true},
		{"SiLU", SiLU[A], oneTerm(func(x precise) precise { return x.mul(x.sigmoid()) }), 4, nil, true},
		{"SiLUBackward", slopeOf(SiLUBackward[A]), func(x precise) (precise, precise) { return gatedSlope(x, x, one) }, 6, nil, true},
		{"GELU", GELU[A], oneTerm(func(x precise) precise { return x.mul(x.normal()) }), 9, square, true},
		{"GELUBackward", slopeOf(GELUBackward[A]), func(x precise) (precise, precise) { return x.normal(), x.mul(x.density()) }, 9, square, true},
		{"GELUTanh", GELUTanh[A], oneTerm(func(x precise) precise {
			u, _ := geluTanhArgument(x)
			return x.mul(u.sigmoid())
		}), 4, cube, true},
		{"GELUTanhBackward", slopeOf(GELUTanhBackward[A]), func(x precise) (precise, precise) {
			u, slope := geluTanhArgument(x)
			return gatedSlope(x, u, slope)
		}, 6, cube, true},
		{"BinaryCrossEntropy", func(dst, x []A) { BinaryCrossEntropy(dst, x, make([]A, len(x))) }, oneTerm(func(x precise) precise {
			return x.abs().neg().exp().log1p().add(exactly(max(x.rounded(), 0)))
		}), 3, nil, true},
		{"ScaledExp", func(dst, x []A) { ScaledExp(dst, x, 0, 1, 0) }, oneTerm(precise.exp), 3, func(x float64) float64 { return 1.5 * math.Abs(x) }, true},
	}
}

// wholeRange draws finite numbers of every size, and most where the functions bend or underflow.
func wholeRange[A Float](rng *rand.Rand) A {
	for {
		x := anyBits[A](rng)
		if width := []float64{0, 0, 0.5, 2, 2, 5, 15, 40, 110, 760}[rng.IntN(10)]; width > 0 {
			x = A(width * (2*rng.Float64() - 1))
		}
		if x-x == 0 {
			return x
		}
	}
}

func TestEachFunctionIsWithinItsStatedError(t *testing.T) {
	forBothTypes(t, withinStatedError[float32], withinStatedError[float64])
}

func withinStatedError[A Float](t *testing.T) {
	n := *samples
	if testing.Short() {
		n /= 10
	}
	for _, f := range elementwiseFunctions[A]() {
		t.Run(f.name, func(t *testing.T) {
			inputs := append(random(rand.New(rand.NewPCG(3, 4)), n, wholeRange[A]), specials[A]()[:10]...)
			for i, x := range inputs {
				inputs[i] = f.inDomain(x)
			}
			results := make([]A, len(inputs))
			f.run(results, inputs)
			worst := 0.0
			for i, x := range inputs {
				worst = max(worst, f.shareOfBound(t, float64(x), float64(results[i])))
			}
			t.Logf("the largest error is %.2f of the bound", worst)
		})
	}
}

func (f elementwise[A]) inDomain(x A) A {
	switch f.name {
	case "Log":
		return max(x, -x, A(kernels.MinPositive[A]()))
	case "ScaledExp":
		return min(x, -x)
	}
	return x
}

func (f elementwise[A]) bound(x float64) float64 {
	if f.growth != nil && x < 0 {
		return f.ulps + f.growth(x)
	}
	return f.ulps
}

// The float64 functions are right to far more digits than a float32 has, and much faster than math/big.
func TestASweepOverFloat32IsWithinTheStatedErrors(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under an emulator")
	}
	const batch = 1024
	x, got, wideX, want := make([]float32, batch), make([]float32, batch), make([]float64, batch), make([]float64, batch)
	for k, f := range elementwiseFunctions[float32]() {
		wide, step := elementwiseFunctions[float64]()[k], uint64(*spacing)
		for bits := uint64(0); bits < 1<<32 && !t.Failed(); bits += batch * step {
			for i := range x {
				x[i] = f.inDomain(math.Float32frombits(uint32(bits + uint64(i)*step)))
				wideX[i] = float64(x[i])
			}
			f.run(got, x)
			wide.run(want, wideX)
			for i, at := range wideX {
				off := math.Abs(float64(got[i]) - want[i])
				if at-at == 0 && got[i] != float32(want[i]) && !(off <= f.bound(at)*ulp[float32](want[i])) {
					f.shareOfBound(t, at, float64(got[i])) // It knows of the exceptions.
				}
			}
		}
	}
}

// shareOfBound fails unless one result is within its bound, and returns how much of that it uses.
func (f elementwise[A]) shareOfBound(t *testing.T, x, got float64) float64 {
	first, second := f.terms(exactly(x))
	want, size := first.add(second), first.abs().add(second.abs()).rounded()
	if float64(A(want.rounded())) == got || f.flushes && got == 0 && size < negligible[A]() {
		return 0
	}
	bound, ulps := f.bound(x), math.Inf(1)
	if got-got == 0 {
		ulps = exactly(got).sub(want).abs().div(exactly(ulp[A](size))).rounded()
	}
	if ulps > bound {
		t.Errorf("%s(%v) is %v, not %v: %.1f ULPs, where %.1f are allowed", f.name, x, got, want.rounded(), ulps, bound)
	}
	return ulps / bound
}

func TestInfinitiesAndNaN(t *testing.T) {
	forBothTypes(t, infinitiesAndNaN[float32], infinitiesAndNaN[float64])
}

func infinitiesAndNaN[A Float](t *testing.T) {
	inf, nan, minusZero := A(math.Inf(1)), A(math.NaN()), A(math.Copysign(0, -1))
	withTarget := func(target A) func(dst, x []A) {
		return func(dst, x []A) { BinaryCrossEntropy(dst, x, filled(len(x), target)) }
	}
	for _, c := range []struct {
		name string
		run  func(dst, x []A)
		want []A // at -Inf, +Inf and NaN
	}{
		{"Exp", Exp[A], []A{0, inf, nan}},
		{"Log", Log[A], []A{nan, inf, nan}},
		{"Sqrt", Sqrt[A], []A{nan, inf, nan}},
		{"Tanh", Tanh[A], []A{-1, 1, nan}},
		{"Sigmoid", Sigmoid[A], []A{0, 1, nan}},
		{"ReLU", ReLU[A], []A{0, inf, nan}},
		{"ReLUBackward", slopeOf(ReLUBackward[A]), []A{0, 1, 1}},
		{"GELU", GELU[A], []A{0, inf, nan}},
		{"GELUBackward", slopeOf(GELUBackward[A]), []A{minusZero, 1, nan}},
		{"GELUTanh", GELUTanh[A], []A{nan, inf, nan}},
		{"GELUTanhBackward", slopeOf(GELUTanhBackward[A]), []A{0, 1, nan}},
		{"SiLU", SiLU[A], []A{nan, inf, nan}},
		{"SiLUBackward", slopeOf(SiLUBackward[A]), []A{nan, nan, nan}},
		{"BinaryCrossEntropy of 0", withTarget(0), []A{0, inf, nan}},
		{"BinaryCrossEntropy of 1", withTarget(1), []A{inf, 0, nan}},
		{"BinaryCrossEntropy of NaN", withTarget(nan), []A{nan, nan, nan}},
		{"Max with it first", func(dst, x []A) { Max(dst, x, []A{2, 2, 2}) }, []A{2, inf, nan}},
		{"Max with it second", func(dst, x []A) { Max(dst, []A{2, 2, 2}, x) }, []A{2, inf, nan}},
	} {
		got := []A{-inf, inf, nan}
		c.run(got, got)
		requireSameBits(t, c.want, got, c.name)
	}
	got := []A{0, minusZero, -A(kernels.MinPositive[A]()), -1, 1}
	Log(got, got)
	requireSameBits(t, []A{-inf, -inf, nan, nan, 0}, got, "Log")
}
