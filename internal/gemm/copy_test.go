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
}

func runCopy[A Float](t *testing.T, rng *rand.Rand, allocate allocator[A]) {
	c := randomTrial(rng, rng.IntN(40), 0, rng.IntN(40))
	c.transposed &^= 1
	dst, src := randomView(c, 0, c.m, c.n, rng, allocate), randomView(c, 1, c.m, c.n, rng, allocate)
	want := dst
	want.data = slices.Clone(dst.data)
	for i := range c.m * c.n {
		*element(want, i/c.n, i%c.n) = *element(src, i/c.n, i%c.n)
	}
	Copy(dst, src)
	requireSameBits(t, want.data, dst.data, c)
}
