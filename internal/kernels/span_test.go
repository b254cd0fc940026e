package kernels

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachTensorOfAListGetsItsOwnOpAndResult(t *testing.T) {
	sizes := slices.Concat(slices.Repeat([]int{1, 3}, MaxBlockRuns), []int{Block - 1, 2, 0, 2*Block + 1, 40, 40})
	ops := []Op[float32]{NewOp[float32](OpAddSquares, 1), NewOp[float32](OpAddSquares, 2)}
	opOf := func(tensor int) int { return tensor / 300 % 2 }
	for _, set := range supported {
		restore := Use(set)
		var l Spans[float32]
		for range 2 { // the second time, the list need not grow
			var sums [][]float32
			for i, n := range sizes {
				src, op := slices.Repeat([]float32{float32(i)}, n), &ops[opOf(i)]
				sums = append(sums, make([]float32, n))
				l.Append(op, n, src, sums[i])
			}
			require.Equal(t, 4*MaxBlockRuns+3*Block+82, l.Elements())
			l.Run(0, l.Groups())
			results := l.Results()
			for i, n := range sizes {
				want := i * (1 + opOf(i))
				require.Equal(t, slices.Repeat([]float32{float32(want)}, n), sums[i], "%v, tensor %d", set, i)
				require.Equal(t, float64(n)*float64(want*want), results.Next(n), "%v, tensor %d", set, i)
			}
			l.Reset()
		}
		restore()
	}
}

// Assembly cannot be preempted, so a group must not grow without end.
func TestAGroupIsAtMost64KiB(t *testing.T) {
	op, data := NewOp[float32](OpCopy, 1), make([]float32, Block)
	for _, c := range []struct{ size, tensors, groups int }{
		{4096, 4, 1}, {4096, 5, 2}, {6000, 5, 3}, {Block, 3, 2}, {1, MaxBlockRuns, 1}, {1, MaxBlockRuns + 1, 2},
	} {
		var l Spans[float32]
		for range 2 {
			l.Reset()
			warm := cap(l.spans) > 0
			for range c.tensors {
				l.Append(&op, c.size, data, data)
			}
			if warm {
				require.Equal(t, c.groups, l.Groups(), "%d tensors of %d", c.tensors, c.size)
			}
		}
	}
}

// Where spans are cut decides the bits of a sum, and where Results looks for it.
func TestTryRuleCutsAsAppendDoes(t *testing.T) {
	t.Run("float32", tryRuleCutsAsAppendDoes[float32])
	t.Run("float64", tryRuleCutsAsAppendDoes[float64])
}

func tryRuleCutsAsAppendDoes[A Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	op, src, dst := NewOp[A](OpCopy, 1), make([]A, 4*Block), make([]A, 4*Block)
	var appended, tried Spans[A]
	none := NewArrays[A](len(src))
	for i := range 2000 {
		n := 1 + rng.IntN(len(src)>>rng.IntN(8))
		appended.Append(&op, n, src, dst)
		if !tried.TryRule(&op, src[:n], dst, &none) {
			tried.Append(&op, n, src, dst)
		}
		require.Equal(t, len(appended.spans), len(tried.spans), "tensor %d, of %d elements", i, n)
	}
	require.Equal(t, appended.spans, tried.spans)
	require.Equal(t, appended.groups, tried.groups)
}
