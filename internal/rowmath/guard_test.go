//go:build linux || darwin

package rowmath

import (
	"math/rand/v2"
	"testing"

	"github.com/gradfold/gradfold/internal/mem/memtest"
)

func TestNoKernelTouchesMemoryBesideItsSlices(t *testing.T) {
	forBothTypes(t, besideGuardPages[float32], besideGuardPages[float64])
}

func besideGuardPages[A Float](t *testing.T) {
	var pages [maxOperands][]A
	for i := range pages {
		pages[i] = memtest.Guarded[A](t, longest())
	}
	eachKernel(t, func(t *testing.T, kernel int, rng *rand.Rand) {
		values := random(rng, longest()+maxOperands, ordinary[A])
		for n := 1; n <= longest(); n++ {
			for _, first := range []int{0, len(pages[0]) - n} {
				arrays := make([][]A, signatures[kernel].operands)
				for i := range arrays {
					arrays[i] = pages[i][first:][:n]
					copy(arrays[i], values[i:])
				}
				compareWithGo(t, kernel, arrays, 0, n, rng)
			}
		}
	})
}
