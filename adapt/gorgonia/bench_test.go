package gorgonia_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	fold "github.com/gradfold/gradfold/adapt/gorgonia"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// timedStep returns a function that times one step on a 784-256-128-100-10 network.
func timedStep(b *testing.B, solver gorgonia.Solver) func() time.Duration {
	var pairs []*pair
	var gradients [][]float32
	for i, shape := range []tensor.Shape{{784, 256}, {256}, {256, 128}, {128}, {128, 100}, {100}, {100, 10}, {10}} {
		n := shape.TotalSize()
		pairs = append(pairs, &pair{dense(noise[float32](uint64(i), n), shape...), dense(make([]float32, n), shape...)})
		gradients = append(gradients, noise[float32](uint64(100+i), n))
	}
	nodes := model(pairs...)
	return func() time.Duration {
		// Both solvers zero the gradients, so they are filled again off the clock.
		for i, p := range pairs {
			copy(p.gradient.(*tensor.Dense).Float32s(), gradients[i])
		}
		start := time.Now()
		err := solver.Step(nodes)
		elapsed := time.Since(start)
		require.NoError(b, err)
		return elapsed
	}
}

// BenchmarkAdamStep takes turns with Gorgonia's AdamSolver. Its ns/op is ours.
func BenchmarkAdamStep(b *testing.B) {
	ours := timedStep(b, fold.NewSolver(opt.NewAdam[float32], opt.DefaultAdam(), opt.Constant(1e-3), grad.Config{}))
	theirs := timedStep(b, gorgonia.NewAdamSolver(gorgonia.WithLearnRate(1e-3)))
	const turn = 10
	var total [2]time.Duration
	for b.Loop() {
		for side, step := range []func() time.Duration{ours, theirs} {
			step() // to warm the cache, and at first to allocate the moments
			for range turn {
				total[side] += step()
			}
		}
	}
	b.ReportMetric(float64(total[0])/float64(turn*b.N), "ns/op")
	b.ReportMetric(float64(total[1])/float64(turn*b.N), "AdamSolver-ns/op")
	b.ReportMetric(float64(total[1])/float64(total[0]), "times-as-fast")
}
