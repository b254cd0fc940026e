package gemm

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// negater changes the sign of each part, which shows one that is missed, repeated or early.
type negater[A Float] struct{ dst View[A] }

func (n negater[A]) Finish(row, rows, col, cols int) {
	for i := range rows * cols {
		x := element(n.dst, row+i/cols, col+i%cols)
		*x = -*x
	}
}

func TestFinishSeesEachElementOnceItIsFinal(t *testing.T) {
	withHelpers(t, finished[float32], finished[float64])
}

func finished[A Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(13, 0))
	for _, s := range append(largeShapes(), [3]int{5, 0, 7}, [3]int{1, 1, 1}, [3]int{16, 40, 200}, [3]int{8, 32, 16}, [3]int{5, 9, 300}) {
		for _, transposed := range []bool{false, true} {
			c := randomTrial(rng, s[0], s[1], s[2])
			c.transposed &^= 1
			dst, a := randomView(c, 0, c.m, c.n, rng, onHeap[A]), randomView(c, 1, c.m, c.k, rng, onHeap[A])
			w, b := randomPacked[A](t, FormatBFloat16, c.k, c.n, rng)
			if transposed {
				w, b = randomPacked[A](t, FormatBFloat16, c.n, c.k, rng)
				b = b.T()
			}
			before, want := slices.Clone(dst.data), dst
			want.data = slices.Clone(before)
			Multiply(want, a, b, c.Options)
			negater[A]{want}.Finish(0, c.m, 0, c.n)

			o := c.Options
			o.Finish = negater[A]{dst}
			Multiply(dst, a, b, o)
			requireSameBits(t, want.data, dst.data, c)
			copy(dst.data, before)
			MultiplyPacked(dst, a, w, transposed, o)
			requireSameBits(t, want.data, dst.data, c)
		}
	}
}
