package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gradfold/gradfold/examples/internal/mlp"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

type model = train.Model[float32, mlp.Batch]

// replicaOf returns a model with a tape of its own, for one goroutine. Its gradient is
// that of the batch's mean loss, which a worker can push as it is.
func replicaOf(network *mlp.Network[float32]) model {
	t := nn.NewTape(network.Params)
	t.SetWorkers(1)
	return train.Func(func(_ context.Context, batch mlp.Batch) (train.Output[float32], error) {
		t.Reset(0)
		loss := network.Loss(t, batch)
		mean := nn.Loss[float32]{Terms: nn.Scale(loss.Terms, 1/loss.Weight), Weight: 1}
		grads, err := t.Backward(mean)
		return train.Output[float32]{Grads: grads, Loss: mean.Mean(), Weight: mean.Weight}, err
	})
}

// worker computes gradients on its own copy of the weights.
type worker struct {
	delayed   *opt.Delayed[float32]
	snapshot  opt.Snapshot[float32]
	model     model
	gradients *grad.Gradients[float32]
}

// newWorkers wraps the trial's optimizer, and returns n workers that push to it.
func (tr trial) newWorkers(c opt.Compensation, n int) (*opt.Delayed[float32], []*worker, error) {
	cfg := opt.DefaultDelayed()
	cfg.MaxDelay = tr.maxDelay
	cfg.Compensation = c
	cfg.Workers = n
	cfg.Lambda = cmp.Or(tr.lambda, paperLambda[c])
	delayed, err := opt.NewDelayed(tr.optimizer, cfg)
	if err != nil {
		return nil, nil, err
	}
	workers := make([]*worker, n)
	for i := range workers {
		w := &worker{delayed: delayed}
		// A snapshot has no parameters until its first Pull.
		if err := delayed.Pull(&w.snapshot); err != nil {
			return nil, nil, err
		}
		network, err := tr.network.On(w.snapshot.Params())
		if err != nil {
			return nil, nil, err
		}
		w.model = replicaOf(network)
		w.gradients = grad.NewGradients(w.snapshot.Params())
		workers[i] = w
	}
	return delayed, workers, nil
}

// turn applies one batch's gradient, however many updates the others made
// since this worker's last turn, and fetches the weights for the next.
func (w *worker) turn(ctx context.Context, batch mlp.Batch, lr float64) error {
	out, err := w.model.TrainStep(ctx, batch)
	if err != nil {
		return err
	}
	if err := w.gradients.Set(out.Grads...); err != nil {
		return err
	}
	// A gradient that is too old is dropped and counted. The worker goes on.
	err = w.delayed.Push(&w.snapshot, w.gradients, lr)
	if err != nil && !errors.Is(err, opt.ErrStale) {
		return err
	}
	return w.delayed.Pull(&w.snapshot)
}

// slowed makes each of a model's steps take longer.
func slowed(m model, by time.Duration) model {
	return train.Func(func(ctx context.Context, batch mlp.Batch) (train.Output[float32], error) {
		time.Sleep(by)
		return m.TrainStep(ctx, batch)
	})
}
