// Digits trains a small neural network to read handwritten digits, with
// micro-batches, clipping and AdamW. With -data it learns Fashion-MNIST instead.
//
//	go run ./examples/digits
//	go run ./examples/digits -data /usr/share/datasets/fashion-mnist -devices 2 -checkpoints run
//
// It ends with a hash of the weights, which is the same for any -micro-batch and
// any -devices, on every processor.
//
// With -checkpoints, Ctrl-C saves and the same command goes on from there.
// Built with -tags mpi it runs under mpirun, each process on a share of the data.
package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"io"
	"log"

	"github.com/gradfold/gradfold/examples/internal/cli"
	"github.com/gradfold/gradfold/examples/internal/dataset"
	"github.com/gradfold/gradfold/examples/internal/mlp"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
)

// recipe is what differs between the two data sets.
type recipe struct {
	batch              int // samples in a step, over all processes
	microBatch, epochs int
	rate               float64
}

var (
	digitsRecipe  = recipe{batch: 32, microBatch: 8, epochs: 30, rate: 1e-2}
	fashionRecipe = recipe{batch: 128, microBatch: 32, epochs: 5, rate: 2e-3}
)

type options struct {
	data, checkpoints           string
	devices, epochs, microBatch int
	seed                        uint64
	moments                     opt.Precision
	float64                     bool
}

func main() {
	var o options
	flag.StringVar(&o.data, "data", "", "train on the Fashion-MNIST files in `DIR`, not on the embedded digits")
	flag.StringVar(&o.checkpoints, "checkpoints", "", "save to `DIR`, and resume from it")
	flag.Uint64Var(&o.seed, "seed", 1, "seed the weights and the order of the data with `N`")
	flag.BoolVar(&o.float64, "float64", false, "compute in float64, not float32")
	cli.Moments(&o.moments)
	cli.Count(&o.devices, "devices", 256, "run up to `N` micro-batches side by side; the result stays the same (default: the Trainer chooses)")
	cli.Count(&o.epochs, "epochs", 100_000, "train for `N` epochs (default 30, or 5 with -data)")
	cli.Count(&o.microBatch, "micro-batch", 100_000, "run a step's images `N` at a time; the result stays the same (default 8, or 32 with -data)")
	cli.Parse()
	cli.Exit(launch(o))
}

// run trains as one process of a job, or alone if job is nil.
func run(ctx context.Context, o options, job grad.Collective, out io.Writer) error {
	if o.float64 {
		return runIn[float64](ctx, o, job, out)
	}
	return runIn[float32](ctx, o, job, out)
}

func runIn[A grad.Float](ctx context.Context, o options, job grad.Collective, out io.Writer) error {
	set, err := dataset.Load(o.data)
	if err != nil {
		return err
	}
	r := digitsRecipe
	if o.data != "" {
		r = fashionRecipe
	}
	rank, size := 0, 1
	if job != nil {
		rank, size = job.Rank(), job.Size()
	}
	if rank != 0 {
		out = io.Discard
	}

	network, err := mlp.New[A](set, o.seed)
	if err != nil {
		return err
	}
	settings := opt.DefaultAdamW()
	settings.Moments = o.moments
	adamW, err := opt.NewAdamW(network.Params, settings)
	if err != nil {
		return err
	}

	// Each process fills a window of its own, and the windows are joined.
	microBatch := min(cmp.Or(o.microBatch, r.microBatch), r.batch)
	loader := microBatches(set.Train, r.batch, microBatch, o.seed)
	ownWindow := max(1, groups(r.batch, microBatch)/size)
	epochs := cmp.Or(o.epochs, r.epochs)
	steps := epochs * groups(loader.Len(), ownWindow*size)
	warmup := steps / 20

	var curve lossCurve
	extra := []state.Part{&curve, cli.Pin("-seed", o.seed), cli.Pin("data", set.Checksum())}
	if r.batch%microBatch != 0 { // The Trainer cannot tell two such loaders of one length apart.
		extra = append(extra, cli.Pin("-micro-batch", microBatch))
	}
	trainer, err := train.New(train.Config[A, mlp.Batch]{
		Forward:      network.Loss,
		Replicas:     o.devices,
		Optimizer:    adamW,
		Schedule:     opt.Warmup(warmup, opt.Cosine(r.rate, 0, steps-warmup)),
		Accumulation: grad.Config{Steps: ownWindow, Mode: grad.MeanOfSums, MaxNorm: 1},
		Train:        train.Shard(loader, rank, size),
		Valid:        train.Shard(train.Shuffled(set.Test, 256, o.seed), rank, size),
		Epochs:       epochs,
		Observers:    []train.Observer{curve.observe, train.Progress(out)},
		Collective:   job,
		Checkpoints:  train.Checkpoints{Dir: o.checkpoints, Keep: 2, Extra: extra},
	})
	if err != nil {
		return err
	}

	say := log.New(out, "", 0)
	say.Printf("%s: %d images to train on, %d held out", set.Name, len(set.Train), len(set.Test))
	say.Printf("MLP %s, AdamW, steps of %d micro-batches of up to %d images", mlp.Describe(set), ownWindow*size, microBatch)
	say.Printf("kernels %s, %T, processes %d", grad.Kernels(), A(0), size)
	if err := cli.Fit(ctx, trainer, o.checkpoints); err != nil {
		return err
	}
	accuracy, err := network.Accuracy(set.Test)
	if err != nil {
		return err
	}
	say.Printf("%sweights %x", &curve, hashOf(network.Params))
	say.Printf("accuracy %.4f", accuracy)
	return nil
}

// hashOf returns the start of the SHA-256 of the weights' bits.
func hashOf[A grad.Float](ps *grad.Params[A]) []byte {
	hash := sha256.New()
	for p := range ps.All() {
		_ = binary.Write(hash, binary.LittleEndian, p.Data()) // A hash takes any floats.
	}
	return hash.Sum(nil)[:8]
}
