package main

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gradfold/gradfold/examples/internal/dataset"
	"github.com/gradfold/gradfold/examples/internal/mlp"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

const (
	mostEpochs     = 30
	checksPerEpoch = 6
	mostMicroBatch = 256
)

// rate grows with the root of the batch, as is usual for Adam.
func rate(batch float64) float64 { return 1e-3 * math.Sqrt(batch/128) }

// cost is what a run needed. Its time leaves out measuring the accuracy.
type cost struct {
	steps, samples      int
	time                time.Duration
	lastBatch, accuracy float64
}

// learner is one run.
type learner struct {
	model *mlp.Replica
	acc   *grad.Accumulator[float32]
	adamW *opt.Adam[float32]
	cost
}

// trainUntil trains until the held-out accuracy is reached, or for mostEpochs.
func trainUntil(set *dataset.Set, accuracy float64, window grad.Config, seed uint64) (cost, error) {
	network := mlp.For(set)
	ps, err := network.Init(seed)
	if err != nil {
		return cost{}, err
	}
	ps.SetWorkers(1)
	var l learner
	window.Mode, window.MaxNorm = grad.MeanOfSums, 1
	if l.model, err = network.Replica(ps, window.Mode); err != nil {
		return cost{}, err
	}
	if l.acc, err = grad.NewAccumulator(ps, window); err != nil {
		return cost{}, err
	}
	if l.adamW, err = opt.NewAdamW(ps, opt.DefaultAdamW()); err != nil {
		return cost{}, err
	}
	samples, rng := slices.Clone(set.Train), rand.New(rand.NewPCG(seed, 1))
	for range mostEpochs {
		rng.Shuffle(len(samples), func(i, j int) { samples[i], samples[j] = samples[j], samples[i] })
		for part := range slices.Chunk(samples, (len(samples)+checksPerEpoch-1)/checksPerEpoch) {
			start := time.Now()
			if err := l.learn(part); err != nil {
				return cost{}, err
			}
			l.time += time.Since(start)
			if l.accuracy, err = network.Accuracy(ps, set.Test); err != nil || l.accuracy >= accuracy {
				return l.cost, err
			}
		}
	}
	return l.cost, nil
}

// learn goes through the samples. A window that they leave open goes on in the next call.
func (l *learner) learn(samples mlp.Batch) error {
	for len(samples) > 0 {
		n := min(l.microBatch(), len(samples))
		out, err := l.model.TrainStep(context.Background(), samples[:n])
		if err != nil {
			return err
		}
		if err := l.acc.Add(out.Weight, out.Grads...); err != nil {
			return err
		}
		if samples, l.samples = samples[n:], l.samples+n; !l.acc.Ready() {
			continue
		}
		l.steps, l.lastBatch = l.steps+1, l.acc.Weight()
		g, err := l.acc.Take()
		if err != nil {
			return err
		}
		if err := l.adamW.Step(g, rate(l.lastBatch)); err != nil {
			return err
		}
	}
	return nil
}

// microBatch is as large as the window has room for. To estimate the noise, a
// window needs at least two.
func (l *learner) microBatch() int {
	room := l.acc.Target() - l.acc.Weight()
	if l.acc.Config().MaxTarget > 0 && l.acc.Pending() == 0 {
		room /= 2
	}
	return min(int(math.Ceil(room)), mostMicroBatch)
}
