package keytable

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// meanProbes numbers n keys at a stride, and returns the buckets that finding one visits.
func meanProbes(n, stride int) float64 {
	var t Table
	keys := make([]int, n)
	for i := range keys {
		keys[i] = i * stride
	}
	keys = t.Extend(nil, make([]int, n), keys)
	probes := 0
	for at, number := range t.buckets {
		if number != 0 {
			probes += 1 + (at-home(keys[number-1], t.shift))&(len(t.buckets)-1)
		}
	}
	return float64(probes) / float64(n)
}

// Random keys take 1.17 probes in a table that is a quarter full.
func TestKeysAtAnyStrideSpreadAsRandomOnesDo(t *testing.T) {
	for a, b := 1, 2; a < 1<<19; a, b = b, a+b {
		assert.Less(t, meanProbes(4096, a), 1.5, "the Fibonacci number %d", a)
	}
	for stride := 2; stride < 1<<19; stride *= 2 {
		for _, s := range []int{stride - 1, stride, stride + 1} {
			assert.Less(t, meanProbes(4096, s), 1.5, s)
		}
	}
}
