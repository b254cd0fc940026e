package bench_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/opt"
)

// copyBytes is a read and a write of a float32.
const copyBytes = 8

// delayedMLP returns the mlp set's step on one thread, and a Delayed around its AdamW.
func delayedMLP(b *testing.B, compensation opt.Compensation) (*workload.Job[float32], *opt.Delayed[float32]) {
	job, err := workload.NewStep(workload.MLP, workload.Gradients[float32](workload.MLP)[0], workload.AdamW())
	require.NoError(b, err)
	job.Params.SetWorkers(1)
	cfg := opt.DefaultDelayed()
	cfg.Compensation, cfg.Lambda = compensation, 0.04
	delayed, err := opt.NewDelayed(job.Adam, cfg)
	require.NoError(b, err)
	return job, delayed
}

func onMLP(name string, work rounds.Work) contestant {
	return contestant{name, work, workload.MLP.Elements()}
}

// Two snapshots take turns, so that every gradient is one update old. Both
// sides pull before each call, off the clock, and so start from the same cache.
func BenchmarkDelayedPush(b *testing.B) {
	for _, c := range []struct {
		name         string
		compensation opt.Compensation
	}{
		{"StaleLinear", opt.StaleLinear},
		{"DCASGD", opt.DCASGD},
		{"DCASGDAdaptive", opt.DCASGDAdaptive},
	} {
		b.Run(c.name, func(b *testing.B) {
			job, delayed := delayedMLP(b, c.compensation)
			older, newer := new(opt.Snapshot[float32]), new(opt.Snapshot[float32])
			pull := func() error {
				older, newer = newer, older
				return delayed.Pull(newer)
			}
			push := func() error { return delayed.Push(older, job.Gradients, workload.LearningRate) }
			require.NoError(b, pull())
			duel{
				subject:  onMLP("push", rounds.Work{Prepare: pull, Call: push}),
				baseline: onMLP("step", rounds.Work{Prepare: pull, Call: job.Call}),
				bytes:    stepBytes,
			}.run(b)
		})
	}
}

func BenchmarkDelayedQueue(b *testing.B) {
	job, delayed := delayedMLP(b, opt.StaleLinear)
	addAndApply := func() error {
		if err := delayed.Add(job.Gradients, 1); err != nil {
			return err
		}
		_, err := delayed.Apply(workload.LearningRate)
		return err
	}
	duel{
		subject:  onMLP("queue", rounds.Work{Call: addAndApply}),
		baseline: onMLP("step", rounds.Work{Call: job.Call}),
		bytes:    copyBytes + stepBytes,
	}.run(b)
}

// Both ratios should be near 1. If Pulls took turns, the second would be near 2.
func BenchmarkDelayedPull(b *testing.B) {
	job, delayed := delayedMLP(b, opt.StaleLinear)
	puller := func() rounds.Work {
		snapshot := new(opt.Snapshot[float32])
		return rounds.Work{Call: func() error { return delayed.Pull(snapshot) }}
	}
	var weights [][]float32
	for p := range job.Params.All() {
		weights = append(weights, p.Data())
	}
	copier := func() rounds.Work {
		copies := workload.Zeros[float32](workload.MLP)
		return rounds.Func(func() {
			for i, tensor := range weights {
				copy(copies[i], tensor)
			}
		})
	}
	b.Run("alone", duel{subject: onMLP("pull", puller()), baseline: onMLP("copy", copier()), bytes: copyBytes}.run)
	b.Run("concurrent", func(b *testing.B) {
		twoAtOnce := func(newWork func() rounds.Work) rounds.Work {
			timed, other := newWork(), newWork()
			timed.Enter = func() func() {
				return inBackground(1, func() {
					if err := other.Call(); err != nil {
						b.Error(err)
					}
				})
			}
			return timed
		}
		duel{subject: onMLP("pull", twoAtOnce(puller)), baseline: onMLP("copy", twoAtOnce(copier)), bytes: copyBytes}.run(b)
	})
}
