// Under the race detector a sync.Pool drops some of what it is given.
//go:build !race

package gemm

import (
	"math/rand/v2"
	"testing"

	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
)

func TestWarmCallsAllocateNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(17, 0))
	w, b := randomPacked[float32](t, FormatBFloat16, 40, 40, rng)
	dst, a := Of(make([]float32, 7*40), 7, 40), Of(make([]float32, 7*40), 7, 40)
	o := Options{Finish: &negater[float32]{dst}}
	kernelstest.NoAllocs(t, func() {
		MultiplyPacked(dst, a, w, true, o)
		MultiplyPacked(dst, a, w, false, o)
		MultiplyPacked(dst.Rows(0, 1), a.Rows(0, 1), w, true, Options{})
		Multiply(dst, a, b, o)
		Copy(dst, b.T().Rows(0, 7))
		PackedRow(a.data[:40], w, 3)
		ColumnSums(dst.data[:40], a, Options{})
	})
}
