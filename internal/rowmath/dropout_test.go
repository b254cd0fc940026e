package rowmath

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/exact"
)

// maskOf returns what dropout makes of ones.
func maskOf[A Float](n int, rate float64, key uint64, first uint32) []A {
	x := filled[A](n, 1)
	Dropout(x, x, rate, key, first)
	return x
}

func TestDropoutGivesZeroOrTheScaledElement(t *testing.T) {
	x, mask := random(rand.New(rand.NewPCG(1, 2)), 1000, awkward[float32]), maskOf[float32](1000, 0.75, 5, 6)
	want := make([]float32, len(x))
	for i, m := range mask {
		if m != 0 {
			want[i] = 4 * x[i]
		}
	}
	Dropout(x, x, 0.75, 5, 6)
	requireSameBits(t, want, x, "a rate of 0.75")
	Dropout(x, x, 1, 5, 6)
	requireSameBits(t, make([]float32, len(x)), x, "a rate of 1")
	assert.Equal(t, 1000.0, Sum(maskOf[float32](1000, 1e-30, 5, 6)))
}

func TestAMaskIsTheSameForAnyCutAndBothTypes(t *testing.T) {
	const n, first = 2*block + 100, math.MaxUint32 - 50
	whole, rng := maskOf[float32](n, 0.5, 7, first), rand.New(rand.NewPCG(1, 2))
	for at := 0; at < n; {
		part := maskOf[float64](min(rng.IntN(200), n-at), 0.5, 7, first+uint32(at))
		for _, m := range part {
			require.True(t, float64(whole[at]) == m, "element %d", at)
			at++
		}
	}
}

// The bounds are 5 standard deviations, which a fair coin passes in all but one of a million trials.
func TestMasksLookLikeIndependentDraws(t *testing.T) {
	const n = 1 << 18
	ones := filled[float32](n, 1)
	for _, rate := range []float64{0.001, 0.1, 0.5, 0.9} {
		// Standardized has mean 0 and variance 1, if the rate is right.
		standardized := func(key uint64, first uint32) []float32 {
			x := maskOf[float32](n, rate, key, first)
			Sub(x, x, ones)
			Scale(x, x, float32(math.Sqrt((1-rate)/rate)))
			return x
		}
		mask := standardized(0, 0)
		assert.InDelta(t, 0, Sum(mask), 5*math.Sqrt(n), "the share at a rate of %v", rate)
		if rate < 0.1 || testing.Short() && rate > 0.1 {
			continue
		}
		for _, lag := range []uint32{1, 2, 3, 8, 16, 64, 384, 1536, 1 << 16, 1 << 24, 1 << 31} {
			assert.InDelta(t, 0, Dot(mask, standardized(0, lag)), 5*math.Sqrt(n), "a lag of %d at a rate of %v", lag, rate)
		}
		for _, key := range []uint64{1, 2, 3, 1 << 31, 1 << 32, 1 << 63} {
			// With the second start, both keys' hashes get the very same indices.
			for _, first := range []uint32{0, uint32(exact.SplitMix(0, 1)>>32) - uint32(exact.SplitMix(key, 1)>>32)} {
				assert.InDelta(t, 0, Dot(mask, standardized(key, first)), 5*math.Sqrt(n), "key %d at a rate of %v", key, rate)
			}
		}
	}
}

func TestEveryPatternOfNeighboursIsEquallyLikely(t *testing.T) {
	const bits, patterns, draws = 8, 1 << 8, 1 << 14
	for _, stride := range []int{1, 4, 16} {
		mask := maskOf[float32](bits*draws, 0.5, uint64(stride), 0)
		var counts [patterns]float64
		for draw := range draws {
			start, pattern := draw/stride*stride*bits+draw%stride, 0
			for bit := range bits {
				pattern = 2*pattern + int(mask[start+bit*stride])/2
			}
			counts[pattern]++
		}
		chiSquared := 0.0
		for _, count := range counts {
			off := count - draws/patterns
			chiSquared += off * off / (draws / patterns)
		}
		assert.InDelta(t, patterns-1, chiSquared, 5*math.Sqrt(2*(patterns-1)), "a stride of %d", stride)
	}
}
