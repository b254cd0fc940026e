package workload

import (
	"math/rand/v2"

	"golang.org/x/exp/constraints"

	"github.com/gradfold/gradfold/internal/mem"
)

// Batches holds a window's gradients, by micro-batch and then by tensor.
type Batches[A constraints.Float] [MicroBatches][][]A

// Zeros returns a slice of zeros for each tensor. Each is an allocation of its
// own, as in a user's model, and comes as grad.Zeros makes it: aligned, and on
// huge pages if it is large. PyTorch's inputs are the same in both.
func Zeros[A constraints.Float](s Set) [][]A {
	tensors := make([][]A, len(s.Shapes))
	for i, n := range s.Sizes() {
		tensors[i] = mem.Aligned[A](n)
	}
	return tensors
}

// Weights returns a new copy of the set's initial weights.
func Weights[A constraints.Float](s Set) [][]A { return noise[A](s, 0) }

// Gradients returns a window of different micro-batches.
func Gradients[A constraints.Float](s Set) Batches[A] {
	var batches Batches[A]
	for k := range batches {
		batches[k] = noise[A](s, uint64(1+k))
	}
	return batches
}

// Repeated returns a window whose micro-batches are all the same slices, as
// when a backward pass reuses its buffers. It is for sets of which four
// gradients would not fit in memory.
func Repeated[A constraints.Float](s Set) Batches[A] {
	var batches Batches[A]
	only := noise[A](s, 1)
	for k := range batches {
		batches[k] = only
	}
	return batches
}

func noise[A constraints.Float](s Set, seed uint64) [][]A {
	tensors := Zeros[A](s)
	for i, t := range tensors {
		fill(t, rand.NewPCG(seed, uint64(i)))
	}
	return tensors
}

// fill draws from the numbers (8k+1)/2¹⁴ between -1 and 1. Their sums are
// exact in float32, so libraries that add in different orders still agree. No
// sum of fewer than eight is zero, so no weight or moment decays to nothing.
func fill[A constraints.Float](dst []A, source *rand.PCG) {
	var bits uint64
	for i := range dst {
		if i%4 == 0 {
			bits = source.Uint64()
		}
		dst[i] = A(int16(bits)>>4<<3|1) * (1.0 / (1 << 14))
		bits >>= 16
	}
}
