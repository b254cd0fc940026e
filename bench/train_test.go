package bench_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// spinner is a model that only computes: a chain of dependent operations of
// the given length, which touches no memory.
type spinner struct {
	length int
	values [16]float32
	grads  []grad.Grad[float32]
}

func (m *spinner) TrainStep(_ context.Context, batch int) (train.Output[float32], error) {
	x := float64(batch)
	for range m.length {
		x = math.Sqrt(x + 1)
	}
	m.values[0] = float32(x)
	return train.Output[float32]{Grads: m.grads, Weight: 1, Loss: x}, nil
}

// spinners configures endless epochs with one observer that does nothing.
func spinners(b *testing.B, devices, length, window int, data train.Loader[int]) train.Config[float32, int] {
	var params grad.Params[float32]
	w, err := params.Add("w", make([]float32, 16))
	require.NoError(b, err)
	sgd, err := opt.NewSGD(&params, opt.SGDConfig{})
	require.NoError(b, err)
	cfg := train.Config[float32, int]{
		Optimizer: sgd, Schedule: opt.Constant(1e-6), Accumulation: grad.Config{Steps: window},
		Train: data, Epochs: math.MaxInt, Observers: []train.Observer{func(train.Event) error { return nil }},
	}
	for range devices {
		m := &spinner{length: length}
		m.grads = []grad.Grad[float32]{w.Dense(m.values[:])}
		cfg.Devices = append(cfg.Devices, m)
	}
	return cfg
}

func epochByTrainer(b *testing.B, cfg train.Config[float32, int]) rounds.Work {
	trainer, err := train.New(cfg)
	require.NoError(b, err)
	return rounds.Work{Call: func() error {
		_, err := trainer.RunEpoch(b.Context())
		return err
	}}
}

// epochByHand needs a number of batches that is a multiple of the window.
func epochByHand(b *testing.B, cfg train.Config[float32, int]) rounds.Work {
	acc, err := grad.NewAccumulator(cfg.Optimizer.Params(), cfg.Accumulation)
	require.NoError(b, err)
	ctx := b.Context()
	return rounds.Work{Call: func() error {
		for batch, err := range cfg.Train.Batches(ctx, 0, 0) {
			if err != nil {
				return err
			}
			out, err := cfg.Devices[0].TrainStep(ctx, batch)
			if err != nil {
				return err
			}
			if err := acc.Add(out.Weight, out.Grads...); err != nil {
				return err
			}
			if !acc.Ready() {
				continue
			}
			g, err := acc.Take()
			if err != nil {
				return err
			}
			if err := cfg.Optimizer.Step(g, cfg.Schedule(acc.Windows())); err != nil {
				return err
			}
		}
		return nil
	}}
}

func playEpochs(b *testing.B, first, second rounds.Work) (rounds.Series, rounds.Series) {
	match, err := rounds.Start(40*time.Millisecond, first, second)
	require.NoError(b, err)
	for b.Loop() {
		require.NoError(b, match.Round())
	}
	return match.Series[0], match.Series[1]
}

// BenchmarkTrainerOverhead reports what the Trainer adds to a micro-batch on
// one device, over a hand-written loop with the same loader, model, accumulator
// and optimizer. A Stream is read ahead on a goroutine, and a Slice is not.
func BenchmarkTrainerOverhead(b *testing.B) {
	const batches = 4096
	ready := train.Slice(make([]int, batches))
	for _, c := range []struct {
		name   string
		data   train.Loader[int]
		window int
	}{
		{"Slice/window=1", ready, 1},
		{"Slice/window=8", ready, 8},
		{"Stream/window=1", train.Stream(ready.Batches), 1},
		{"Stream/window=8", train.Stream(ready.Batches), 8},
	} {
		b.Run(c.name, func(b *testing.B) {
			trainer, hand := playEpochs(b,
				epochByTrainer(b, spinners(b, 1, 0, c.window, c.data)),
				epochByHand(b, spinners(b, 1, 0, c.window, c.data)))
			added := make(rounds.Series, len(trainer))
			for i := range added {
				added[i].Nanoseconds = trainer[i].Nanoseconds - hand[i].Nanoseconds
			}
			allocations, _ := trainer.Allocations()
			b.ReportMetric(trainer.Time().Median/batches, "ns/op")
			b.ReportMetric(added.Time().Median/batches, "added-ns/batch")
			b.ReportMetric(allocations/batches, "allocs/batch")
		})
	}
}

// BenchmarkTrainerDevices reports how much faster a compute-bound model runs on
// two devices than on one. Its ns/op is a micro-batch on one.
func BenchmarkTrainerDevices(b *testing.B) {
	if runtime.GOMAXPROCS(0) < 2 {
		b.Skip("two devices need two CPUs")
	}
	const batches, window, length = 32, 8, 100_000
	data := train.Slice(make([]int, batches))
	one, two := playEpochs(b,
		epochByTrainer(b, spinners(b, 1, length, window, data)),
		epochByTrainer(b, spinners(b, 2, length, window, data)))
	b.ReportMetric(one.Time().Median/batches, "ns/op")
	b.ReportMetric(one.Over(two).Median, "x-one-device")
}

// BenchmarkFiniteCheck reports what the Trainer's check for NaN adds to a save of
// 384 MiB: weights and AdamW's moments, in float32. The Fit of a finished run
// does that check and nothing else.
func BenchmarkFiniteCheck(b *testing.B) {
	const tensors, size = 32, 1 << 20
	var params grad.Params[float32]
	values, model := make([]float32, size), &spinner{}
	for i := range values {
		values[i] = rand.Float32()
	}
	for i := range tensors {
		w, err := params.Add(strconv.Itoa(i), slices.Clone(values))
		require.NoError(b, err)
		model.grads = append(model.grads, w.Dense(values))
	}
	adamW, err := opt.NewAdamW(&params, opt.DefaultAdamW())
	require.NoError(b, err)
	trainer, err := train.New(train.Config[float32, int]{
		Devices: []train.Model[float32, int]{model}, Optimizer: adamW, Schedule: opt.Constant(1e-3), Train: train.Slice([]int{0}), Epochs: 1,
	})
	require.NoError(b, err)
	path := filepath.Join(b.TempDir(), "run.safetensors")
	check := func() error { _, err := trainer.Fit(b.Context()); return err }
	save := func() error { return checkpoint.Save(path, trainer) }
	require.NoError(b, errors.Join(check(), save()))

	match, err := rounds.Start(0, rounds.Work{Call: check}, rounds.Work{Prepare: func() error { return os.Remove(path) }, Call: save})
	require.NoError(b, err)
	for b.Loop() {
		require.NoError(b, match.Round())
	}
	b.ReportMetric(match.Series[0].Time().Median, "ns/op")
	b.ReportMetric(match.Series[1].Time().Median, "save-ns/op")
	b.ReportMetric(100*match.Series[0].Over(match.Series[1]).Median, "%-of-save")
}
