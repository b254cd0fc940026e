// Async trains the digits network on workers that do not wait for each other,
// through opt.Delayed, and then on the same workers in lockstep. One is slow.
//
//	go run ./examples/async -workers 4 -slow 2ms -compensation StaleWorkers
//
// With -sweep it scores every compensation at fixed delays instead:
//
//	go run ./examples/async -sweep -plot sweep.svg
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"time"

	"github.com/gradfold/gradfold/examples/internal/cli"
	"github.com/gradfold/gradfold/examples/internal/dataset"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

type options struct {
	data, rule, compensation, plot   string
	workers, epochs, seeds, maxDelay int
	slow                             time.Duration
	rate, lambda                     float64
	sweep                            bool
}

func defaults() options {
	return options{rule: "sgd", workers: 4, seeds: 5, maxDelay: 64, slow: 2 * time.Millisecond}
}

func main() {
	o := defaults()
	flag.StringVar(&o.data, "data", "", "train on the Fashion-MNIST files in `DIR`, not on the embedded digits")
	cli.Count(&o.workers, "workers", 256, "compute gradients on `N` goroutines")
	flag.DurationVar(&o.slow, "slow", o.slow, "the first worker sleeps this long over each batch")
	flag.StringVar(&o.compensation, "compensation", "", "correct late gradients by `NAME`: "+names(compensations)+"\n(default StaleWorkers, or all with -sweep)")
	cli.Count(&o.maxDelay, "max-delay", 1_000_000, "drop a gradient that is more than `N` updates old")
	flag.Float64Var(&o.lambda, "lambda", 0, "λ of DCASGD and DCASGDAdaptive (default 0.04 and 2)")
	flag.StringVar(&o.rule, "optimizer", o.rule, "update the weights by `NAME`: "+names(rules))
	flag.Float64Var(&o.rate, "lr", 0, "the first learning rate, which falls to 0 in a straight line (default: one that suits the optimizer)")
	cli.Count(&o.epochs, "epochs", 500, "train for `N` epochs (default 20, or 2 with -data)")
	flag.BoolVar(&o.sweep, "sweep", false, "print the accuracy of every compensation at delays 0, 4, 16 and 64")
	cli.Count(&o.seeds, "seeds", 1000, "with -sweep, average `N` runs")
	flag.StringVar(&o.plot, "plot", "", "with -sweep, also draw the table as the SVG image `FILE`")
	cli.Parse()
	cli.Exit(run(context.Background(), o, os.Stdout))
}

func run(ctx context.Context, o options, out io.Writer) error {
	if err := o.check(); err != nil {
		return err
	}
	r, err := lookup("-optimizer", rules, o.rule)
	if err != nil {
		return err
	}
	c, err := lookup("-compensation", compensations, cmp.Or(o.compensation, opt.StaleWorkers.String()))
	if err != nil {
		return err
	}
	set, err := dataset.Load(o.data)
	if err != nil {
		return err
	}

	t := task{set: set, rule: r, rate: r.digitsRate, epochs: 20, maxDelay: o.maxDelay, lambda: o.lambda}
	if o.data != "" {
		t.rate, t.epochs = r.fashionRate, 2
	}
	t.rate, t.epochs = cmp.Or(o.rate, t.rate), cmp.Or(o.epochs, t.epochs)

	say := log.New(out, "", 0)
	say.Printf("%s, kernels %s", t, grad.Kernels())
	if !o.sweep {
		return compare(ctx, say, t, c, o.workers, o.slow)
	}
	rows := compensations
	if o.compensation != "" {
		rows = []opt.Compensation{c}
	}
	table, err := sweep(ctx, say, t, rows, o.seeds)
	if err != nil || o.plot == "" {
		return err
	}
	return writePlot(o.plot, t.String(), table)
}

func (o options) check() error {
	usable := func(x float64) bool { return x >= 0 && !math.IsInf(x, 0) }
	switch {
	case o.slow < 0:
		return fmt.Errorf("-slow is %v, and must not be negative", o.slow)
	case !usable(o.rate):
		return fmt.Errorf("-lr is %v, and must be positive and finite", o.rate)
	case !usable(o.lambda):
		return fmt.Errorf("-lambda is %v, and must be positive and finite", o.lambda)
	case o.plot != "" && (!o.sweep || o.compensation != ""):
		return fmt.Errorf("-plot %s needs -sweep, of all the compensations", o.plot)
	case o.sweep && o.maxDelay < longestDelay:
		return fmt.Errorf("-max-delay is %d, and -sweep needs at least %d", o.maxDelay, longestDelay)
	}
	return nil
}
