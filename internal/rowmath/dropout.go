package rowmath

import (
	"math"

	"github.com/gradfold/gradfold/internal/exact"
)

// Dropout sets each element to 0 with probability rate, even if it is NaN, and
// scales the others by 1/(1 − rate). The rate is above 0 and at most 1.
//
// Whether element i is dropped follows from key and first+i alone. So the mask
// is the same however a run is cut, and for both types. The masks of different keys are independent.
func Dropout[A Float](dst, x []A, rate float64, key uint64, first uint32) {
	dropout(vec(dst), vec(x), rate, key, first)
}

func dropout(dst, x vector, rate float64, key uint64, first uint32) {
	if dst.len != x.len {
		panic(errLengths)
	}
	// An element is kept if its hash, a signed 32-bit number, is below limit.
	kept := min(int64(float64(1-rate)*0x1p32), math.MaxUint32)
	limit := uint32(kept + math.MinInt32)
	key = exact.SplitMix(key, 1)
	start := first + uint32(key>>32)
	for done := 0; done < x.len; done += block { // The kernel counts back from its block's end.
		n := min(block, x.len-done)
		runDropout(dst.part(done, n), x.part(done, n), 1/(1-rate), start+uint32(done+n), uint32(key), limit)
	}
}
