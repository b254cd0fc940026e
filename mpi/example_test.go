//go:build mpi

package mpi_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/mpi"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// run finds the mean of some numbers, of which each process sees its share.
func run(ctx context.Context, job grad.Collective) error {
	var ps grad.Params[float64]
	mean := make([]float64, 1)
	p, err := ps.Add("mean", mean)
	if err != nil {
		return err
	}
	sgd, err := opt.NewSGD(&ps, opt.SGDConfig{})
	if err != nil {
		return err
	}
	model := train.Func(func(_ context.Context, x float64) (train.Output[float64], error) {
		miss := mean[0] - x
		return train.Output[float64]{Grads: []grad.Grad[float64]{p.Dense([]float64{miss})}, Weight: 1, Loss: miss * miss / 2}, nil
	})
	data := train.Slice([]float64{1, 2, 3, 6})

	trainer, err := train.New(train.Config[float64, float64]{
		Collective:   job,
		Train:        train.Shard(data, job.Rank(), job.Size()),
		Accumulation: grad.Config{Steps: 4}, // on each process
		Devices:      []train.Model[float64, float64]{model},
		Optimizer:    sgd,
		Schedule:     opt.Constant(0.5),
		Epochs:       20,
	})
	if err != nil {
		return err
	}
	if _, err := trainer.Fit(ctx); err != nil {
		return err
	}
	if job.Rank() == 0 {
		fmt.Printf("the mean is %.3f\n", mean[0])
	}
	return nil
}

// Start this with "mpirun -n 4 ./program", or alone. It prints "the mean is 3.000".
func ExampleComm() {
	comm, err := mpi.Init()
	if err != nil {
		log.Fatal(err)
	}
	if err := run(context.Background(), comm); err != nil {
		log.Print(err)
		comm.Abort(1)
	}
	if err := comm.Close(); err != nil {
		log.Fatal(err)
	}
}
