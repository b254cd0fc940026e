package bench_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/internal/kernels"
)

// rivals makes a job for gradfold, and the same job for the plain loops.
type rivals func(workload.Set, workload.Batches[float32]) (job *workload.Job[float32], plain func(), err error)

func BenchmarkAdd(b *testing.B) {
	againstPlain(b, addBytes, func(set workload.Set, batches workload.Batches[float32]) (*workload.Job[float32], func(), error) {
		job, err := workload.NewAdd(set, batches)
		return job, workload.NewPlainAdder(set, batches).Add, err
	})
}

func BenchmarkStep(b *testing.B) {
	againstPlain(b, stepBytes, func(set workload.Set, batches workload.Batches[float32]) (*workload.Job[float32], func(), error) {
		job, err := workload.NewStep(set, batches[0], workload.AdamW())
		return job, workload.NewPlain(set, batches).Step, err
	})
}

func BenchmarkWindow(b *testing.B) {
	againstPlain(b, windowBytes, func(set workload.Set, batches workload.Batches[float32]) (*workload.Job[float32], func(), error) {
		job, err := workload.NewWindow(set, batches)
		return job, workload.NewPlain(set, batches).Window, err
	})
}

// againstPlain times a job on each set with each instruction set.
func againstPlain(b *testing.B, bytes int, build rivals) {
	for _, set := range []workload.Set{workload.Small, workload.MLP, workload.Large} {
		b.Run(set.Name, func(b *testing.B) {
			job, plain, err := build(set, workload.Gradients[float32](set))
			require.NoError(b, err)
			require.NoError(b, job.Call()) // an Add is warm only after the one that opens the window
			for _, isa := range kernels.Supported() {
				d := duel{
					subject:  contestant{"gradfold", job.On(isa, 1), set.Elements()},
					baseline: contestant{"plain", rounds.Func(plain), set.Elements()},
					bytes:    bytes,
					speedup:  true,
				}
				b.Run(isa.String(), d.run)
			}
		})
	}
}

// The ratio is the window's rate in bytes over the streaming add's.
func BenchmarkMemoryLimit(b *testing.B) {
	set := workload.Large
	batches := workload.Gradients[float32](set)
	job, err := workload.NewWindow(set, batches)
	require.NoError(b, err)
	duel{
		subject:  oneThread("window", job, set.Elements()),
		baseline: contestant{"stream", rounds.Func(workload.NewStream(set, batches).MoveWindow), set.Elements()},
		bytes:    windowBytes,
		speedup:  true,
	}.run(b)
}

func BenchmarkFloat64(b *testing.B) {
	set := workload.Large
	needMemory(b, 4)
	duel{
		subject:  oneThread("float64", windowOn(b, set, workload.Gradients[float64]), set.Elements()),
		baseline: oneThread("float32", windowOn(b, set, workload.Gradients[float32]), set.Elements()),
		bytes:    2 * windowBytes,
	}.run(b)
}

// A moment that is multiplied by 0.9 for ever sticks among the subnormal
// numbers, unless the kernel stores it as zero.
func BenchmarkDecayedMoments(b *testing.B) {
	const idleSteps = 1200 // 0.9¹²⁰⁰ is far below the smallest float32
	set := workload.MLP
	cfg := workload.AdamW()
	cfg.Beta1, cfg.Beta2 = 0.9, 0.9
	gradient := workload.Gradients[float32](set)[0]
	live, err := workload.NewStep(set, gradient, cfg)
	require.NoError(b, err)
	decayed, err := workload.NewStep(set, gradient, cfg)
	require.NoError(b, err)

	require.NoError(b, decayed.Call())
	zeros := workload.Zeros[float32](set)
	for _, tensor := range zeros {
		clear(tensor) // or its pages would all be the one shared page of zeros
	}
	require.NoError(b, decayed.Gradients.Set(workload.Grads(decayed.Params, zeros)...))
	for range idleSteps {
		require.NoError(b, decayed.Call())
	}
	for _, isa := range kernels.Supported() {
		b.Run(isa.String(), duel{
			subject:  contestant{"decayed", decayed.On(isa, 1), set.Elements()},
			baseline: contestant{"live", live.On(isa, 1), set.Elements()},
			bytes:    stepBytes,
		}.run)
	}
}
