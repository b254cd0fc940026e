// Finetune tunes a pretrained model on a JSON Lines file, whose fields choose the job:
//
//	{"text": …, "label": …}                            a classifier
//	{"anchor": …, "positive": …, "negative": …}        an embedder; "negative" may be left out
//	{"messages": [{"role": …, "content": …}, …]}       a language model, by LoRA
//	{"prompt": …, "completion": …} or {"text": …}      the same
//
// The best model or adapter goes into the folder DIR, where Python opens it too:
//
//	go run ./examples/finetune -model NAME_OR_FOLDER -data train.jsonl -out DIR
//
// Ctrl-C saves, and the same command goes on from there. "tensorboard --logdir DIR" shows the curves.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"syscall"
)

// options are the flags. Of the settings, 0 stands for the job's default.
type options struct {
	model, data, valid, out string
	settings
}

type settings struct {
	Epochs, Batch, Rank, Length int
	Rate                        float64
}

func main() {
	var o options
	flag.StringVar(&o.model, "model", "", "start from the model of this `NAME` in Hugging Face's cache, or in this folder")
	flag.StringVar(&o.data, "data", "", "train on the JSON Lines in `FILE`")
	flag.StringVar(&o.out, "out", "", "put the result, checkpoints and curves into `DIR`, and resume from it")
	flag.StringVar(&o.valid, "valid", "", "validate on `FILE` (default a tenth of the data, up to a limit)")
	flag.IntVar(&o.Epochs, "epochs", 0, "go over the data `N` times (default 3, or up to 10 if there is little)")
	flag.IntVar(&o.Batch, "batch", 0, "take a step for every `N` rows (default 16 to classify, 64 to embed, 8 for a language model)")
	flag.IntVar(&o.Rank, "rank", 0, "train adapters of rank `N` (default 8 for a language model, and otherwise all weights)")
	flag.IntVar(&o.Length, "length", 0, "cut each text at `N` tokens (default 512, or the model's limit)")
	flag.Float64Var(&o.Rate, "rate", 0, "the highest learning `RATE` (default 5e-5 to classify, 2e-5 to embed, 2e-4 with adapters)")
	flag.Parse()
	log.SetFlags(0)
	if err := o.check(flag.Args()); err != nil {
		log.Print(err)
		flag.Usage()
		os.Exit(2)
	}

	// The signals stay caught, so that a second Ctrl-C cannot cut the save short.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := run(ctx, o, log.New(os.Stdout, "", 0))
	if errors.Is(err, context.Canceled) {
		log.Print("stopped; the same command goes on from here")
		os.Exit(130)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (o options) check(arguments []string) error {
	const most = 1 << 20
	switch {
	case len(arguments) > 0:
		return fmt.Errorf("unexpected argument %q", arguments[0])
	case o.model == "" || o.data == "" || o.out == "":
		return errors.New("-model, -data and -out are needed")
	case min(o.Epochs, o.Batch, o.Rank, o.Length) < 0 || max(o.Epochs, o.Batch, o.Rank, o.Length) > most:
		return fmt.Errorf("-epochs, -batch, -rank and -length must be from 1 to %d", most)
	case o.Rate < 0 || math.IsNaN(o.Rate) || math.IsInf(o.Rate, 0):
		return errors.New("-rate must be a positive number")
	}
	return nil
}
