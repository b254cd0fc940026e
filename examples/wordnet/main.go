// Wordnet learns to put WordNet's glosses in their 45 categories with an
// embedding bag. A step touches about one in thirty of the table's rows, and
// costs only those.
//
//	go run ./examples/wordnet
//	go run ./examples/wordnet -dense
//
// With -checkpoints, Ctrl-C saves and the same command goes on from there.
package main

import (
	"context"
	"flag"
	"io"
	"log"
	"os"
	"time"

	"github.com/gradfold/gradfold/examples/internal/cli"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
)

// reference.py has the same settings.
const (
	width      = 64
	microBatch = 64
	window     = 4
	rate       = 0.01
	maxNorm    = 1
)

type options struct {
	data, checkpoints string
	dense             bool
	devices, epochs   int
	seed              uint64
	moments           opt.Precision
}

func main() {
	o := options{epochs: 3}
	flag.StringVar(&o.data, "data", "/usr/share/wordnet", "read data.noun, data.verb, data.adj and data.adv from `DIR`")
	flag.StringVar(&o.checkpoints, "checkpoints", "", "save to `DIR`, and resume from it")
	flag.BoolVar(&o.dense, "dense", false, "give the table dense gradients, and let opt.Sparse find their rows")
	flag.Uint64Var(&o.seed, "seed", 1, "seed the weights and the order of the data with `N`")
	cli.Moments(&o.moments)
	cli.Count(&o.devices, "devices", 64, "run up to `N` micro-batches side by side; the result stays the same (default: the Trainer chooses)")
	cli.Count(&o.epochs, "epochs", 100_000, "train for `N` epochs")
	cli.Parse()

	ctx, stop := cli.UntilSignal()
	defer stop()
	cli.Exit(run(ctx, o, os.Stdout))
}

func run(ctx context.Context, o options, out io.Writer) error {
	c, err := loadCorpus(o.data)
	if err != nil {
		return err
	}
	model, err := newBag(c.vocabulary, width, o.dense, o.seed)
	if err != nil {
		return err
	}
	optimizer, sparse, err := newOptimizer(model.params, o.moments)
	if err != nil {
		return err
	}

	const batchSize = window * microBatch
	heldOut := train.Shuffled(c.heldOut, batchSize, o.seed)
	var clock epochClock
	trainer, err := train.New(train.Config[float32, []sample]{
		Forward:      model.loss,
		Replicas:     o.devices,
		Optimizer:    optimizer,
		Schedule:     opt.Linear(rate, 0, o.epochs*((len(c.train)+batchSize-1)/batchSize)),
		Accumulation: grad.Config{Steps: window, MaxNorm: maxNorm},
		Train:        train.Shuffled(c.train, microBatch, o.seed),
		Valid:        heldOut,
		Epochs:       o.epochs,
		Observers:    []train.Observer{clock.observe, train.Progress(out)},
		Checkpoints:  train.Checkpoints{Dir: o.checkpoints, Keep: 2, Extra: []state.Part{cli.Pin("-seed", o.seed), cli.Pin("data", c.checksum())}},
	})
	if err != nil {
		return err
	}

	say := log.New(out, "", 0)
	form := "rows"
	if o.dense {
		form = "dense"
	}
	say.Printf("WordNet: %d glosses to train on, %d held out, %d categories", len(c.train), len(c.heldOut), categories)
	say.Printf("table %d × %d, gradients %s, Adam, steps of %d × %d glosses", c.vocabulary, width, form, window, microBatch)
	say.Printf("kernels %s", grad.Kernels())
	if err := cli.Fit(ctx, trainer, o.checkpoints); err != nil {
		return err
	}

	say.Println()
	printStats(say, sparse, c.vocabulary)
	if clock.epochs > 0 {
		say.Printf("time per epoch %.2f s", clock.total.Seconds()/float64(clock.epochs))
	}
	score, err := trainer.Evaluate(context.WithoutCancel(ctx), heldOut)
	if err != nil {
		return err
	}
	say.Printf("accuracy %.4f", score.ValidMetrics["accuracy"])
	return nil
}

// newOptimizer returns Adam for all the weights, and the wrapper around the
// table's part of it. Rows need no wrapper: it passes them on and counts them.
// In a dense gradient it finds the rows that are not zero.
func newOptimizer(ps *grad.Params[float32], moments opt.Precision) (opt.Optimizer[float32], *opt.Sparse[float32], error) {
	type param = grad.Param[float32, grad.Dyn]
	settings := opt.DefaultAdam()
	settings.Moments = moments
	table, err := opt.NewAdam(ps.Select(func(p param) bool { return p.Name() == tableName }), settings)
	if err != nil {
		return nil, nil, err
	}
	head, err := opt.NewAdam(ps.Select(func(p param) bool { return p.Name() != tableName }), settings)
	if err != nil {
		return nil, nil, err
	}
	sparse, err := opt.NewSparse(table, opt.DefaultSparse())
	if err != nil {
		return nil, nil, err
	}
	both, err := opt.Join(sparse, head)
	return both, sparse, err
}

func printStats(say *log.Logger, sparse *opt.Sparse[float32], rows int) {
	all := sparse.Stats()
	table, _ := sparse.ParamStats(tableName)
	say.Printf("sparse updates  %d of %d", all.SparseUpdates, all.Updates)
	say.Printf("sparsity        %.2f%%: a step touches %.0f of %d rows", 100*table.MeanSparsity, (1-table.MeanSparsity)*float64(rows), rows)
	say.Printf("compression     %.1f times, %.1f GB saved", all.Compression, float64(all.BytesSaved)/1e9)
	say.Printf("stability       %.2f (Jaccard similarity of one step's rows and the next's)", table.Stability)
	if table.Updates >= 50 { // fewer are not classified
		say.Printf("recent rows     %d hot, %d cold", table.HotBlocks, table.ColdBlocks)
	}
}

// epochClock times the epochs that this process ran from their start,
// validation included.
type epochClock struct {
	started time.Time
	total   time.Duration
	epochs  int
}

func (c *epochClock) observe(e train.Event) error {
	switch {
	case e.Kind == train.EpochStarted && e.Position.Batch == 0:
		c.started = time.Now()
	case e.Kind == train.EpochDone && !c.started.IsZero():
		c.total += time.Since(c.started)
		c.epochs++
	}
	return nil
}
