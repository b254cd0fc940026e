// Gpt trains a small transformer to predict the next byte of Go's own source, or
// with -data of any text, and then prints a sample of what it has learned.
//
//	go run ./examples/gpt
//	go run ./examples/gpt -data book.txt -checkpoints run
//
// With -checkpoints, Ctrl-C saves and the same command goes on from there, and
// "tensorboard --logdir run" shows the curves.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/gradfold/gradfold/examples/gpt/model"
	"github.com/gradfold/gradfold/examples/internal/cli"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
	"github.com/gradfold/gradfold/train/tensorboard"
)

const (
	microBatch = 8 // sequences
	window     = 4 // micro-batches in a step
	warmup     = 20
	validEvery = 50

	muonRate, adamWRate = 0.01, 0.003
)

type options struct {
	size                      model.Config
	data, checkpoints, prompt string
	steps, devices            int
	rate                      float64
	seed                      uint64
	adamW                     bool
}

func main() {
	o := options{size: model.Small(), steps: 500}
	flag.StringVar(&o.data, "data", "", "train on the text in `FILE`, not on the Go source in GOROOT")
	flag.StringVar(&o.checkpoints, "checkpoints", "", "save to `DIR`, resume from it, and write curves for TensorBoard there")
	flag.StringVar(&o.prompt, "prompt", "", "begin the sample with `TEXT`")
	flag.Float64Var(&o.rate, "rate", 0, "the learning rate between warmup and decay (default 0.01, or 0.003 with -adamw)")
	flag.Uint64Var(&o.seed, "seed", 1, "the seed of the weights, the batches and the sample")
	flag.BoolVar(&o.adamW, "adamw", false, "use AdamW for the hidden matrices too, in place of Muon")
	cli.Count(&o.steps, "steps", 100_000_000, "train for `N` steps")
	cli.Count(&o.devices, "devices", window, "run up to `N` micro-batches side by side; the result stays the same (default: the Trainer chooses)")
	cli.Parse()
	if o.rate == 0 {
		o.rate = muonRate
		if o.adamW {
			o.rate = adamWRate
		}
	}

	ctx, stop := cli.UntilSignal()
	err := run(ctx, o, os.Stdout)
	stop()
	cli.Exit(err)
}

func run(ctx context.Context, o options, out io.Writer) (err error) {
	text, err := readCorpus(o.data, o.size.Context)
	if err != nil {
		return err
	}
	gpt, err := model.New(o.size, o.seed)
	if err != nil {
		return err
	}
	cfg, err := configure(o, gpt, text)
	if err != nil {
		return err
	}
	cfg.Observers = []train.Observer{train.Progress(out)}
	if o.checkpoints != "" {
		board, openErr := tensorboard.Open(filepath.Join(o.checkpoints, "tensorboard"))
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, board.Close()) }()
		cfg.Observers = append(cfg.Observers, board.Observe)
	}
	trainer, err := train.New(cfg)
	if err != nil {
		return err
	}

	say := log.New(out, "", 0)
	say.Printf("%d sequences to train on, %d held out", len(text.train), len(text.valid))
	say.Printf("%d layers of width %d, steps of up to %d tokens, kernels %s", o.size.Layers, o.size.Width, window*microBatch*o.size.Context, grad.Kernels())
	if err := cli.Fit(ctx, trainer, o.checkpoints); err != nil {
		return err
	}

	// Evaluate uses the averaged weights by itself. Anything else must ask for them.
	score, err := trainer.Evaluate(context.WithoutCancel(ctx), cfg.Valid)
	if err != nil {
		return err
	}
	say.Printf("\nheld-out loss %.6f nats a byte, accuracy %.4f", score.ValidLoss, score.ValidMetrics[model.Accuracy])
	return cfg.Average.WithAverage(func() error {
		sample, err := gpt.Sample(o.prompt, 400, 0.7, rand.New(rand.NewPCG(o.seed, 0)))
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(out, "\n%s\n", strings.Map(printable, o.prompt+string(sample)))
		return err
	})
}

// configure describes the run.
func configure(o options, gpt *model.GPT, text *corpus) (cfg train.Config[float32, model.Batch], err error) {
	rules, err := newOptimizer(gpt.Params, o.adamW)
	if err != nil {
		return cfg, err
	}
	averaged, err := opt.NewEMA(rules, opt.EMAConfig{Decay: 0.9})
	if err != nil {
		return cfg, err
	}
	decay := max(o.steps/4, 1)
	return train.Config[float32, model.Batch]{
		Forward:   gpt.Loss,
		Replicas:  o.devices,
		Optimizer: averaged,
		Average:   averaged,
		Schedule:  opt.WarmupStableDecay(o.rate, 0, warmup, max(o.steps-warmup-decay, 0), decay),
		// A loss's weight is its number of tokens. So each token of a window counts
		// the same, however long its sequence is.
		Accumulation: grad.Config{Steps: window, Mode: grad.MeanOfSums, MaxNorm: 1},
		Train:        text.stream(microBatch, o.seed),
		Valid:        train.Slice(slices.Collect(slices.Chunk(text.valid, microBatch))),
		ValidEvery:   validEvery,
		MaxSteps:     o.steps,
		Checkpoints:  train.Checkpoints{Dir: o.checkpoints, Every: validEvery, Keep: 2, Extra: []state.Part{text, cli.Pin("-seed", o.seed)}},
	}, nil
}

// newOptimizer gives the blocks' matrices to Muon, with weight decay, and the
// embeddings to AdamW, without.
func newOptimizer(ps *grad.Params[float32], adamW bool) (opt.Optimizer[float32], error) {
	type param = grad.Param[float32, grad.Dyn]
	isHidden := func(p param) bool { return strings.HasPrefix(p.Name(), "blocks.") }

	adam := opt.DefaultAdamW()
	adam.Beta2, adam.WeightDecay = 0.95, 0
	rest, err := opt.NewAdamW(ps.Select(func(p param) bool { return !isHidden(p) }), adam)
	if err != nil {
		return nil, err
	}

	muon := opt.DefaultMuon()
	muon.AdjustLR = opt.AdjustMatchRMSAdamW // so that it can share a schedule with AdamW
	var hidden opt.Optimizer[float32]
	if adamW {
		adam.WeightDecay = muon.WeightDecay
		hidden, err = opt.NewAdamW(ps.Select(isHidden), adam)
	} else {
		hidden, err = opt.NewMuon(ps.Select(isHidden), muon)
	}
	if err != nil {
		return nil, err
	}
	return opt.Join(hidden, rest)
}

// printable drops control characters, which a model may emit and a terminal would obey.
func printable(r rune) rune {
	if unicode.IsControl(r) && r != '\n' && r != '\t' {
		return -1
	}
	return r
}
