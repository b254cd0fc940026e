package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gradfold/gradfold/examples/internal/mlp"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// compare trains twice on the same batches from the same weights: without
// waiting for the slow worker, and with.
func compare(ctx context.Context, say *log.Logger, t task, c opt.Compensation, workers int, slow time.Duration) error {
	const seed = 1
	say.Printf("%d workers, the first slower by %v a batch; %s\n\n", workers, slow, c)
	say.Printf("%-12s %9s %10s %12s %8s", "", "accuracy", "updates/s", "gradients/s", "seconds")

	async, err := t.asynchronous(ctx, seed, c, workers, slow)
	if err != nil {
		return err
	}
	say.Print(async.row("asynchronous"))
	lockstep, err := t.synchronous(ctx, seed, workers, slow)
	if err != nil {
		return err
	}
	say.Print(lockstep.row("synchronous"))

	say.Printf("\ndelays of the %d asynchronous updates; %d gradients dropped", async.updates, async.delays.Dropped)
	say.Print(histogram(async.delays.Delays))
	return nil
}

func (r result) row(name string) string {
	accuracy := fmt.Sprintf("%.4f", r.accuracy)
	if r.diverged {
		accuracy = "diverged"
	}
	s := r.elapsed.Seconds()
	return fmt.Sprintf("%-12s %9s %10.0f %12.0f %8.2f", name, accuracy, float64(r.updates)/s, float64(r.gradients)/s, s)
}

// asynchronous lets each worker take the next batch as soon as it is free.
func (t task) asynchronous(ctx context.Context, seed uint64, c opt.Compensation, n int, slow time.Duration) (result, error) {
	tr, err := t.newTrial(ctx, seed)
	if err != nil {
		return result{}, err
	}
	delayed, workers, err := tr.newWorkers(c, n)
	if err != nil {
		return result{}, err
	}
	workers[0].model = slowed(workers[0].model, slow)
	schedule := opt.Linear(t.rate, 0, len(tr.batches))

	var (
		taken atomic.Int64
		wg    sync.WaitGroup
	)
	errs := make([]error, n)
	start := time.Now()
	for k, w := range workers {
		wg.Go(func() {
			for errs[k] == nil {
				i := int(taken.Add(1)) - 1
				if i >= len(tr.batches) {
					return
				}
				errs[k] = w.turn(ctx, tr.batches[i], schedule(i))
				// With more workers than cores, Go would let one run for 10 ms, hundreds
				// of updates, while the others' snapshots grew old.
				runtime.Gosched()
			}
			taken.Store(int64(len(tr.batches))) // stops the others
		})
	}
	wg.Wait()
	elapsed, stats := time.Since(start), delayed.Stats()
	r := result{updates: stats.Applied, gradients: stats.Applied + stats.Dropped, elapsed: elapsed, delays: stats}
	return tr.score(r, errors.Join(errs...))
}

// synchronous makes one update of a batch from each worker. It adds their
// gradients up, so that under SGD a batch counts as much as in the other run.
func (t task) synchronous(ctx context.Context, seed uint64, n int, slow time.Duration) (result, error) {
	tr, err := t.newTrial(ctx, seed)
	if err != nil {
		return result{}, err
	}
	devices := make([]model, n)
	for i := range devices {
		devices[i] = replicaOf(tr.network)
	}
	devices[0] = slowed(devices[0], slow)
	trainer, err := train.New(train.Config[float32, mlp.Batch]{
		Devices:      devices,
		Optimizer:    tr.optimizer,
		Schedule:     opt.Linear(t.rate, 0, (len(tr.batches)+n-1)/n),
		Accumulation: grad.Config{Steps: n, Mode: grad.Sum},
		Train:        train.Slice(tr.batches),
		Epochs:       1,
	})
	if err != nil {
		return result{}, err
	}
	start := time.Now()
	_, err = trainer.Fit(ctx)
	elapsed, steps := time.Since(start), trainer.Position().Step
	return tr.score(result{updates: steps, gradients: min(steps*n, len(tr.batches)), elapsed: elapsed}, err)
}
