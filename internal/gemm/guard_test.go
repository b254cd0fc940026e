//go:build linux || darwin

package gemm

import (
	"math/rand/v2"
	"testing"

	"github.com/gradfold/gradfold/internal/mem/memtest"
)

func TestNoProductTouchesMemoryBesideItsViews(t *testing.T) {
	bothTypes(t, besideGuardPages[float32], besideGuardPages[float64])
}

func besideGuardPages[A Float](t *testing.T) {
	var memory [3][]A
	for i := range memory {
		memory[i] = memtest.Guarded[A](t, 1<<16)
	}
	atStart := func(operand, n int) []A { return memory[operand][:n] }
	atEnd := func(operand, n int) []A { return memory[operand][len(memory[operand])-n:] }
	rng := rand.New(rand.NewPCG(8, 0))
	rounds := 400
	if testing.Short() {
		rounds = 60
	}
	for range rounds {
		c := randomTrial(rng, 1+rng.IntN(20), 1+rng.IntN([]int{5, 150}[rng.IntN(2)]), 1+rng.IntN(80))
		run(t, c, rng, atStart)
		run(t, c, rng, atEnd)
		for _, allocate := range []allocator[A]{atStart, atEnd} {
			runPacked(t, c, formats[rng.IntN(len(formats))], rng, allocate)
			runCopy(t, rng, allocate)
		}
	}
}
