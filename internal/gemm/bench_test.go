package gemm

import (
	"math/rand/v2"
	"testing"

	"github.com/gradfold/gradfold/internal/kernels"
)

// BenchmarkKernels times each micro-kernel on a product that stays in the cache.
// The comparison with OpenBLAS is in bench/peers.
func BenchmarkKernels(b *testing.B) {
	for _, set := range kernels.Supported() {
		restore := kernels.Use(set)
		b.Run(set.String()+"/float32", timeKernel[float32])
		b.Run(set.String()+"/float64", timeKernel[float64])
		restore()
	}
}

func timeKernel[A Float](b *testing.B) {
	const m, k, n = 48, 256, 128
	rng := rand.New(rand.NewPCG(1, 0))
	view := func(rows, cols int) View[A] { return randomView(trial{}, 0, rows, cols, rng, onHeap[A]) }
	dst, left, right := view(m, n), view(m, k), view(k, n)
	for b.Loop() {
		Multiply(dst, left, right, Options{Workers: 1})
	}
	b.ReportMetric(2*m*k*n*float64(b.N)/float64(b.Elapsed()), "GFLOP/s")
}
