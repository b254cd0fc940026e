package bench_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// The ratio is of the time for one part, in a Join of 20,000 and in one of 2,000.
// A call builds each part on a tensor of its own, joins them and takes a step.
func BenchmarkJoinTenfold(b *testing.B) {
	type optimizer = opt.Optimizer[float32]
	for _, c := range []struct {
		name string
		wrap func(optimizer) (optimizer, error)
	}{
		{"rules", func(o optimizer) (optimizer, error) { return o, nil }},
		{"Sparse", func(o optimizer) (optimizer, error) { return opt.NewSparse(o, opt.DefaultSparse()) }},
		{"Delayed", func(o optimizer) (optimizer, error) { return opt.NewDelayed(o, opt.DefaultDelayed()) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			side := func(name string, n int) contestant {
				ps, grads := tinyTensors(b, n)
				g, views := grad.NewGradients(ps), singleViews(ps)
				require.NoError(b, g.Set(grads...))
				return contestant{name, rounds.Work{Call: func() error {
					parts := make([]optimizer, n)
					for i, view := range views {
						adam, err := opt.NewAdam(view, opt.DefaultAdam())
						if err != nil {
							return err
						}
						parts[i], err = c.wrap(adam)
						if err != nil {
							return err
						}
					}
					joined, err := opt.Join(parts...)
					if err != nil {
						return err
					}
					return joined.Step(g, workload.LearningRate)
				}}, n}
			}
			duel{subject: side("tenfold", 20_000), baseline: side("base", 2_000)}.run(b)
		})
	}
}

// singleViews returns a view of each parameter. It halves the set again and again,
// because a Select asks about every parameter of its receiver.
func singleViews(ps *grad.Params[float32]) []*grad.Params[float32] {
	if ps.Len() <= 1 {
		return []*grad.Params[float32]{ps}
	}
	half := func(first bool) []*grad.Params[float32] {
		seen := 0
		return singleViews(ps.Select(func(grad.Param[float32, grad.Dyn]) bool {
			seen++
			return seen <= ps.Len()/2 == first
		}))
	}
	return append(half(true), half(false)...)
}

// The metric is the heap that stays after rounds of Load and Apply, each of a queued
// gradient of 1 MiB. It should not depend on their number.
func BenchmarkDelayedLoadMemory(b *testing.B) {
	for _, loads := range []int{50, 500} {
		b.Run(fmt.Sprint(loads), func(b *testing.B) {
			set := workload.Uniform("", 1, 1<<18)
			job, err := workload.NewStep(set, workload.Gradients[float32](set)[0], workload.AdamW())
			require.NoError(b, err)
			delayed, err := opt.NewDelayed(job.Adam, opt.DefaultDelayed())
			require.NoError(b, err)
			require.NoError(b, delayed.Add(job.Gradients, 0))
			path := filepath.Join(b.TempDir(), "queue.safetensors")
			require.NoError(b, checkpoint.Save(path, delayed))
			before := liveHeap()
			for b.Loop() {
				for range loads {
					require.NoError(b, checkpoint.Load(path, delayed))
					_, err := delayed.Apply(workload.LearningRate)
					require.NoError(b, err)
				}
			}
			b.ReportMetric((liveHeap()-before)/(1<<20), "MiB-kept")
			require.Zero(b, delayed.Stats().Waiting)
		})
	}
}

// Both sides step the same AdamW on the same memory.
func BenchmarkEMA(b *testing.B) {
	for _, set := range []workload.Set{workload.Small, workload.MLP, workload.Large} {
		b.Run(set.Name, func(b *testing.B) {
			job, err := workload.NewStep(set, workload.Gradients[float32](set)[0], workload.AdamW())
			require.NoError(b, err)
			job.Params.SetWorkers(1)
			ema, err := opt.NewEMA(job.Adam, opt.EMAConfig{Decay: 0.999})
			require.NoError(b, err)
			duel{
				subject:  contestant{"ema", rounds.Work{Call: func() error { return ema.Step(job.Gradients, workload.LearningRate) }}, set.Elements()},
				baseline: contestant{"step", rounds.Work{Call: job.Call}, set.Elements()},
				bytes:    stepBytes + addBytes,
			}.run(b)
		})
	}
}
