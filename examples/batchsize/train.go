package main

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gradfold/gradfold/examples/internal/dataset"
	"github.com/gradfold/gradfold/examples/internal/mlp"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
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
	network *mlp.Network[float32]
	tape    *nn.Tape[float32]
	acc     *grad.Accumulator[float32]
	adamW   *opt.Adam[float32]
	cost
}

// trainUntil trains until the held-out accuracy is reached, or for mostEpochs.
func trainUntil(set *dataset.Set, accuracy float64, window grad.Config, seed uint64) (cost, error) {
	network, err := mlp.New[float32](set, seed)
	if err != nil {
		return cost{}, err
	}
	ps := network.Params
	ps.SetWorkers(1)
	l := learner{network: network, tape: nn.NewTape(ps)}
	window.Mode, window.MaxNorm = grad.MeanOfSums, 1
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
			l.accuracy, err = network.Accuracy(set.Test)
			if err != nil || l.accuracy >= accuracy {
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
		l.tape.Reset(0)
		loss := l.network.Loss(l.tape, samples[:n])
		grads, err := l.tape.Backward(loss)
		if err != nil {
			return err
		}
		if err := l.acc.Add(loss.Weight, grads...); err != nil {
			return err
		}
		samples, l.samples = samples[n:], l.samples+n
		if !l.acc.Ready() {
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
