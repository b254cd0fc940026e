package gemm

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
)

func TestCopyWritesItsElementsAndNoOthers(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) { bothTypes(t, copies[float32], copies[float64]) })
}

func copies[A Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(14, 0))
	for range 300 {
		runCopy(t, rng, onHeap[A])
	}
	for transposed := 0; transposed <= 2; transposed += 2 {
		compareCopy(t, trial{m: 515, n: 11, transposed: transposed}, rng, onHeap[A])
		compareCopy(t, trial{m: 11, n: 515, transposed: transposed}, rng, onHeap[A])
	}
}

func runCopy[A Float](t *testing.T, rng *rand.Rand, allocate allocator[A]) {
	c := randomTrial(rng, rng.IntN(40), 0, rng.IntN(40))
	c.transposed &^= 1
	compareCopy(t, c, rng, allocate)
}

func compareCopy[A Float](t *testing.T, c trial, rng *rand.Rand, allocate allocator[A]) {
	dst, src := randomView(c, 0, c.m, c.n, rng, allocate), randomView(c, 1, c.m, c.n, rng, allocate)
	want := dst
	want.data = slices.Clone(dst.data)
	for i := range c.m * c.n {
		*element(want, i/c.n, i%c.n) = *element(src, i/c.n, i%c.n)
	}
	Copy(dst, src)
	requireSameBits(t, want.data, dst.data, c)
}
