package bench_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/mem/memtest"
	"github.com/gradfold/gradfold/opt"
)

func BenchmarkBFloat16Step(b *testing.B) {
	for _, set := range []workload.Set{workload.Small, workload.MLP, workload.Large} {
		b.Run(set.Name, func(b *testing.B) {
			gradient := workload.Gradients[float32](set)[0]
			stepWith := func(name string, moments opt.Precision) contestant {
				cfg := workload.AdamW()
				cfg.Moments = moments
				job, err := workload.NewStep(set, gradient, cfg)
				require.NoError(b, err)
				return oneThread(name, job, set.Elements())
			}
			duel{
				subject:  stepWith("bfloat16", opt.BFloat16),
				baseline: stepWith("float32", opt.FullPrecision),
				bytes:    stepBytes - 8, // Two moments are read and written, at two bytes fewer each.
				speedup:  true,
			}.run(b)
		})
	}
}

// The metric is what Adam's moments take after one step on 1,000 random rows.
func BenchmarkTouchedMoments(b *testing.B) {
	const width, touched = 16, 1000
	for _, rows := range []int{1_000_000, 10_000_000, 100_000_000} {
		b.Run(fmt.Sprint(rows, "-rows"), func(b *testing.B) {
			needMemory(b, 3*4*width*(rows/1000)/1_000_000+1) // Little of it is touched, but the system must grant it.
			var ps grad.Params[float32]
			table, err := ps.Add("table", make([]float32, rows*width), rows, width)
			require.NoError(b, err)
			index, rng := make([]int, touched), rand.New(rand.NewPCG(1, 1))
			for i := range index {
				index[i] = rng.IntN(rows)
			}
			g := grad.NewGradients(&ps)
			require.NoError(b, g.Set(table.Rows(index, make([]float32, touched*width))))
			sgd, err := opt.NewSGD(&ps, opt.SGDConfig{})
			require.NoError(b, err)
			require.NoError(b, sgd.Step(g, workload.LearningRate)) // This makes the weights' pages resident.

			before := memtest.Resident(b)
			adam, err := opt.NewAdamW(&ps, workload.Adam())
			require.NoError(b, err)
			for b.Loop() {
				require.NoError(b, adam.Step(g, workload.LearningRate))
			}
			held := memtest.Resident(b) - before
			runtime.KeepAlive(adam)
			b.ReportMetric(float64(held)/(1<<20), "MiB-resident")
		})
	}
}
