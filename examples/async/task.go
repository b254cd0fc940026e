package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gradfold/gradfold/examples/internal/dataset"
	"github.com/gradfold/gradfold/examples/internal/mlp"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

const batchSize = 16

// task is what every run that is compared has in common.
type task struct {
	set              *dataset.Set
	rule             rule
	rate, lambda     float64
	epochs, maxDelay int
}

func (t task) String() string {
	return fmt.Sprintf("%s, MLP %s, %s from rate %g, %d epochs in batches of %d", t.set.Name, mlp.Describe(t.set), t.rule, t.rate, t.epochs, batchSize)
}

// trial is one run of a task: fresh weights, and the batches of all its epochs.
type trial struct {
	task
	network   *mlp.Network[float32]
	optimizer opt.Optimizer[float32]
	batches   []mlp.Batch
}

func (t task) newTrial(ctx context.Context, seed uint64) (trial, error) {
	network, err := mlp.New[float32](t.set, seed)
	if err != nil {
		return trial{}, err
	}
	tr := trial{task: t, network: network}
	if tr.optimizer, err = t.rule.build(network.Params); err != nil {
		return trial{}, err
	}
	loader := train.Shuffled(t.set.Train, batchSize, seed)
	for epoch := range t.epochs {
		for batch, err := range loader.Batches(ctx, epoch, 0) {
			if err != nil {
				return trial{}, err
			}
			tr.batches = append(tr.batches, batch)
		}
	}
	return tr, nil
}

// result is how a trial ended.
type result struct {
	accuracy           float64
	diverged           bool
	updates, gradients int
	elapsed            time.Duration
	delays             opt.DelayedStats
}

// score finishes the result of a trial that ended with err. One that diverged
// is a finding, not a failure, and scores what guessing would.
func (tr trial) score(r result, err error) (result, error) {
	if errors.Is(err, grad.ErrNonFinite) {
		r.diverged, r.accuracy = true, 1.0/dataset.Classes
		return r, nil
	}
	if err != nil {
		return result{}, err
	}
	r.accuracy, err = tr.network.Accuracy(tr.set.Test)
	return r, err
}
