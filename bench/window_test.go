package bench_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/grad"
)

var standardSets = []workload.Set{workload.Small, workload.MLP, workload.Large}

// atOnce makes a window job add its micro-batches in one call.
func atOnce(job *workload.Job[float32], inputs workload.Batches[float32]) *workload.Job[float32] {
	var batches []grad.Batch[float32]
	for _, values := range inputs {
		batches = append(batches, grad.Batch[float32]{Weight: 1, Grads: workload.Grads(job.Params, values)})
	}
	job.Call = func() error {
		if err := job.Accumulator.AddAll(batches...); err != nil {
			return err
		}
		g, err := job.Accumulator.Take()
		if err != nil {
			return err
		}
		return job.Adam.Step(g, workload.LearningRate)
	}
	return job
}

func BenchmarkAddAll(b *testing.B) {
	for _, set := range standardSets {
		b.Run(set.Name, func(b *testing.B) {
			needMemory(b, 1)
			inputs := workload.Gradients[float32](set)
			given := func(workload.Set) workload.Batches[float32] { return inputs }
			duel{
				subject:  oneThread("at-once", atOnce(windowOn(b, set, given), inputs), set.Elements()),
				baseline: oneThread("in-turn", windowOn(b, set, given), set.Elements()),
				bytes:    4*(workload.MicroBatches+1) + stepBytes,
				speedup:  true,
			}.run(b)
		})
	}
}

// Both sides are one job, so that they differ in the setting alone and not in where their memory lies.
func BenchmarkTrackNoise(b *testing.B) {
	for _, set := range standardSets {
		for _, through := range []string{"Add", "AddAll"} {
			b.Run(set.Name+"/"+through, func(b *testing.B) {
				needMemory(b, 1)
				inputs := workload.Gradients[float32](set)
				job, err := workload.NewWindow(set, inputs)
				require.NoError(b, err)
				if through == "AddAll" {
					atOnce(job, inputs)
				}
				side := func(name string, track bool) contestant {
					cfg, tracking := job.Accumulator.Config(), *job
					cfg.TrackNoise = track
					tracking.Call = func() error {
						if err := job.Accumulator.SetConfig(cfg); err != nil {
							return err
						}
						return job.Call()
					}
					return oneThread(name, &tracking, set.Elements())
				}
				duel{subject: side("tracked", true), baseline: side("plain", false), bytes: windowBytes}.run(b)
			})
		}
	}
}
