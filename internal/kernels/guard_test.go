//go:build linux || darwin

package kernels

import (
	"math/rand/v2"
	"testing"

	"github.com/gradfold/gradfold/internal/mem/memtest"
)

func TestNoKernelTouchesMemoryBesideItsSlices(t *testing.T) {
	forBothTypes(t, besideGuardPages[float32], besideGuardPages[float64])
}

func besideGuardPages[A Float](t *testing.T) {
	const longest = 300
	var pages [MaxOperands][]byte
	for i := range pages {
		pages[i] = memtest.Guarded[byte](t, longest*Size[A]())
	}
	atStart := func(operand, n, size int) (around, data []byte) {
		return pages[operand][:n*size], pages[operand][:n*size]
	}
	atEnd := func(operand, n, size int) (around, data []byte) {
		data = pages[operand][len(pages[operand])-n*size:]
		return data, data
	}
	index := memtest.Guarded[int](t, 12)
	index = index[len(index)-12:]
	eachOp(t, func(t *testing.T, op *Op[A], rng *rand.Rand) {
		for _, n := range lengths(op) {
			if n <= longest {
				trial[A]{op, Runs{Size: n}, ordinary[A], atStart, nil}.check(t, rng)
				trial[A]{op, Runs{Size: n}, ordinary[A], atEnd, nil}.check(t, rng)
			}
		}
		copy(index, rng.Perm(len(index)))
		trial[A]{op, Runs{19 * len(index), 19, index}, ordinary[A], atEnd, nil}.check(t, rng)
	})
}
