package rowmath

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradfold/gradfold/internal/kernels"
)

func forBothTypes(t *testing.T, narrow, wide func(*testing.T)) {
	t.Run("float32", narrow)
	t.Run("float64", wide)
}

func ordinary[A Float](rng *rand.Rand) A { return A(3 * rng.NormFloat64()) }

// anyBits draws from all numbers of the type.
func anyBits[A Float](rng *rand.Rand) A {
	if kernels.Size[A]() == 4 {
		return A(math.Float32frombits(rng.Uint32()))
	}
	return A(math.Float64frombits(rng.Uint64()))
}

func specials[A Float]() (all []A) {
	for _, x := range []float64{0, 1, kernels.MinPositive[A](), kernels.MinNormal[A](), kernels.Max[A](), math.Inf(1), math.NaN()} {
		all = append(all, A(x), A(-x))
	}
	return all
}

// awkward mixes special numbers, all magnitudes, and the ranges in which an exponential underflows.
func awkward[A Float](rng *rand.Rand) A {
	switch rng.IntN(4) {
	case 0:
		all := specials[A]()
		return all[rng.IntN(len(all))]
	case 1:
		return anyBits[A](rng)
	default:
		return ordinary[A](rng) * []A{1, 5, 30, 250}[rng.IntN(4)]
	}
}

func random[A Float](rng *rand.Rand, n int, draw func(*rand.Rand) A) []A {
	x := make([]A, n)
	for i := range x {
		x[i] = draw(rng)
	}
	return x
}

// sameBits takes all NaNs as one.
func sameBits[A Float](a, b A) bool {
	return math.Float64bits(float64(a)) == math.Float64bits(float64(b)) || a != a && b != b
}

func requireSameBits[A Float](t *testing.T, want, got []A, what string) {
	t.Helper()
	for i := range want {
		if !sameBits(want[i], got[i]) {
			t.Fatalf("%s: element %d of %d is %v, not %v", what, i, len(want), got[i], want[i])
		}
	}
}

// longest is enough for two rounds of the widest main loop, or one in a short test, and then a tail.
func longest() int {
	if testing.Short() {
		return 64 + 17
	}
	return 2*64 + 17
}

// eachKernel runs f as a subtest for each generated kernel.
func eachKernel(t *testing.T, f func(t *testing.T, kernel int, rng *rand.Rand)) {
	for kernel, sig := range signatures {
		t.Run(sig.name, func(t *testing.T) { f(t, kernel, rand.New(rand.NewPCG(1, uint64(kernel)))) })
	}
}

// compareWithGo runs a kernel on n elements of each array, from first on, and
// compares the whole arrays and the results with those of the Go loop.
func compareWithGo[A Float](t *testing.T, kernel int, arrays [][]A, first, n int, rng *rand.Rand) {
	t.Helper()
	sig := signatures[kernel]
	c := call{n: n, options: uint8(rng.IntN(1 << sig.options))}
	for i := range c.constants {
		c.constants[i] = vec(arrays[0]).bitsOf(rng.NormFloat64())
		if sig.name == "Dropout" && i > 0 {
			c.constants[i] = wordBits(rng.Uint32())
		}
	}
	before := slices.Concat(arrays...)
	outcome := func(set kernels.ISA) ([]A, []float64) {
		defer kernels.Use(set)()
		own, rest := c, before
		for i, array := range arrays {
			rest = rest[copy(array, rest):]
			own.operands[i] = vec(array[first:]).data
		}
		own.run(kernel, kernels.Size[A]())
		if sig.maxima != 0 && own.results[0] == 0 {
			own.results[0] = 0 // A maximum may be either zero.
		}
		return slices.Concat(arrays...), own.results[:]
	}
	wantArrays, wantResults := outcome(kernels.Go)
	for _, set := range kernels.Supported()[1:] {
		gotArrays, gotResults := outcome(set)
		requireSameBits(t, wantArrays, gotArrays, set.String()+", all operands")
		requireSameBits(t, wantResults, gotResults, set.String()+", results")
	}
}

func TestEveryInstructionSetGivesTheBitsOfGo(t *testing.T) {
	t.Log("instruction sets:", kernels.Supported())
	forBothTypes(t, bitsOfGo[float32], bitsOfGo[float64])
}

func bitsOfGo[A Float](t *testing.T) {
	eachKernel(t, func(t *testing.T, kernel int, rng *rand.Rand) {
		// Spread makes the order of a sum matter even in float64.
		spread := func(rng *rand.Rand) A { return A(math.Ldexp(rng.NormFloat64(), 4-rng.IntN(40))) }
		for _, draw := range []func(*rand.Rand) A{ordinary[A], spread, awkward[A]} {
			pool := random(rng, 512, draw)
			for n := range longest() + 1 {
				first := rng.IntN(16)
				arrays := make([][]A, signatures[kernel].operands)
				for i := range arrays {
					arrays[i] = slices.Clone(pool[rng.IntN(300):][:first+n+16])
				}
				compareWithGo(t, kernel, arrays, first, n, rng)
			}
		}
	})
}
