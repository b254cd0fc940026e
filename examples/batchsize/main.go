// Batchsize trains the network of examples/digits until it reaches an accuracy:
// with a small batch, with a large one, and with one that follows the gradient
// noise scale. It prints what each run needed.
//
//	go run ./examples/batchsize -data /usr/share/datasets/fashion-mnist
package main

import (
	"flag"
	"io"
	"log"
	"os"

	"github.com/gradfold/gradfold/examples/internal/cli"
	"github.com/gradfold/gradfold/examples/internal/dataset"
	"github.com/gradfold/gradfold/grad"
)

const small, large = 32, 2048

var policies = []struct {
	name   string
	window grad.Config
}{
	{"32", grad.Config{Target: small}},
	{"2048", grad.Config{Target: large}},
	{"32 to 2048", grad.Config{Target: small, MaxTarget: large}},
}

type options struct {
	data     string
	accuracy float64
	seeds    int
}

func main() {
	o := options{seeds: 3}
	flag.StringVar(&o.data, "data", "", "train on the Fashion-MNIST files in `DIR`, not on the embedded digits")
	flag.Float64Var(&o.accuracy, "accuracy", 0.88, "stop at this `share` of the held-out images")
	cli.Count(&o.seeds, "seeds", 100, "make each run with the seeds from 1 to `N`")
	cli.Parse()
	cli.Exit(run(o, os.Stdout))
}

func run(o options, out io.Writer) error {
	set, err := dataset.Load(o.data)
	if err != nil {
		return err
	}
	say := log.New(out, "", 0)
	say.Printf("%-10s  %4s  %6s  %8s  %7s  %10s  %8s", "batch", "seed", "steps", "samples", "seconds", "last batch", "accuracy")
	for seed := 1; seed <= o.seeds; seed++ {
		for _, p := range policies {
			c, err := trainUntil(set, o.accuracy, p.window, uint64(seed))
			if err != nil {
				return err
			}
			say.Printf("%-10s  %4d  %6d  %8d  %7.2f  %10.0f  %8.4f", p.name, seed, c.steps, c.samples, c.time.Seconds(), c.lastBatch, c.accuracy)
		}
	}
	return nil
}
