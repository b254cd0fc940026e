package gemm

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
)

// exactFMA computes x·y + z without rounding, and then rounds once.
func exactFMA(x, y, z float32) float32 {
	exact := func(v float32) *big.Float { return new(big.Float).SetPrec(600).SetFloat64(float64(v)) }
	sum := exact(x)
	result, _ := sum.Mul(sum, exact(y)).Add(sum, exact(z)).Float32()
	return result
}

// hardCases returns operands whose sum lies on or just beside a tie between two
// float32s: normal ones, subnormal ones, and the largest and infinity.
func hardCases(rng *rand.Rand, n int) [][3]float32 {
	cases := [][3]float32{
		{0x1p103, 1, math.MaxFloat32}, {0x1.000002p103, 0x0.fffffep0, math.MaxFloat32},
		{0x1p-75, 0x1p-75, 0}, {0x1.000002p-75, 0x1p-75, 0}, {-0x1p-100, 0x1p-100, 0}, {1, -1, 1},
	}
	sign := func() float32 { return float32(1 - 2*rng.IntN(2)) }
	for len(cases) < n {
		z := math.Float32frombits(rng.Uint32N([]uint32{1 << 23, 3 << 23, 254 << 23}[rng.IntN(3)]))
		_, exp := math.Frexp(float64(math.Nextafter32(z, math.MaxFloat32) - z))
		exp -= 2 // 2^exp is half of z's last place

		// (1+e)(1−e) and (1+e)(1−e+e²) miss 1 by so little that float64 loses it beside z.
		e := float64(rng.IntN(40)) * 0x1p-23
		x, y := 1+e, 1-e
		if rng.IntN(2) == 0 {
			e = math.Ldexp(1, -9-rng.IntN(3))
			x, y = 1+e, 1-e+float64(e*e)
		}
		cases = append(cases, [3]float32{sign() * float32(math.Ldexp(x, exp/2)), float32(math.Ldexp(y, exp-exp/2)), sign() * z})

		// Here the product itself is a tie, which a tiny z decides.
		odd := func() float32 { return float32(4097 + 2*rng.IntN(800)) }
		cases = append(cases, [3]float32{odd(), sign() * odd(), sign() * float32(math.Ldexp(float64(rng.IntN(2)), -rng.IntN(149)))})
	}
	return cases
}

func TestFloat32IsRoundedOnceAtTiesAndAmongSubnormals(t *testing.T) {
	n := 20_000
	if testing.Short() {
		n = 1000
	}
	cases := hardCases(rand.New(rand.NewPCG(7, 0)), n)
	want := make([]uint32, len(cases))
	var wrongIfRoundedTwice, subnormal int
	for i, c := range cases {
		exact := exactFMA(c[0], c[1], c[2])
		want[i] = math.Float32bits(exact)
		require.Equal(t, want[i], math.Float32bits(fma32(c[0], c[1], c[2])), "%x", c)
		if exact != float32(math.FMA(float64(c[0]), float64(c[1]), float64(c[2]))) {
			wrongIfRoundedTwice++
			if math.Abs(float64(exact)) < 0x1p-126 {
				subnormal++
			}
		}
	}
	require.Greater(t, wrongIfRoundedTwice, n/10, "the cases are too easy")
	require.Greater(t, subnormal, n/100, "the cases are too easy")

	kernelstest.Each(t, func(t *testing.T) {
		for i, c := range cases {
			var b, dst [4]float32
			lane := i % len(b)
			b[lane], dst[lane] = c[1], c[2]
			Multiply(Of(dst[:], 1, 4), Of(c[:1], 1, 1), Of(b[:], 1, 4), Options{Add: true})
			require.Equal(t, want[i], math.Float32bits(dst[lane]), "%x", c)
		}
	})
}

func TestZerosInfinitiesAndNaNFollowTheChain(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) { bothTypes(t, specialValues[float32], specialValues[float64]) })
}

func specialValues[A Float](t *testing.T) {
	values := []A{0, A(math.Copysign(0, -1)), 1, -2, A(math.Inf(1)), A(math.Inf(-1)), A(math.NaN())}
	n := len(values)
	for _, z := range values {
		for _, add := range []bool{false, true} {
			got, want := make([]A, n*n), make([]A, n*n)
			for i := range got {
				got[i], want[i] = z, A(values[i/n]*values[i%n])
				if add {
					want[i] += z
				} else {
					want[i] += 0
				}
			}
			Multiply(Of(got, n, n), Of(values, n, 1), Of(values, 1, n), Options{Add: add})
			requireSameBits(t, want, got, trial{m: n, k: 1, n: n, Options: Options{Add: add}})
		}
	}
}
