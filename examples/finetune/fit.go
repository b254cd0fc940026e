package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
	"github.com/gradfold/gradfold/train/tensorboard"
)

const (
	microBatchTokens = 256 // about how many tokens run at once, which is what takes memory
	wantedSteps      = 200 // with little data, the default is more epochs, to come near this many steps
)

// fit does a job, leaves the best model in t.model and in the folder, and returns the examples that it validated on.
func fit[E any](ctx context.Context, t *tuning, j job[E]) (valid []E, err error) {
	record, err := readRecord(t.out)
	if err != nil {
		return nil, err
	}
	t.tokenizer.Date = record.Date
	examples, valid, err := j.split(ctx, t)
	if err != nil {
		return nil, err
	}
	cfg, err := j.configure(t, examples, valid)
	if err != nil {
		return nil, err
	}
	identity, err := identify(t, examples, valid)
	if err != nil {
		return nil, err
	}
	if err := record.claim(t.out, identity); err != nil {
		return nil, err
	}
	if record.Before == "" {
		// Saving the model as it starts shows, before any training, that the folder can take the result.
		if err := j.save(t.out); err != nil {
			return nil, err
		}
		if err := record.write(t.out); err != nil {
			return nil, err
		}
	}
	t.say.Printf("%d rows to train on and %d to validate on; -epochs %d -batch %d -rate %g -length %d",
		len(examples), len(valid), t.Epochs, t.Batch, t.Rate, t.Length)

	board, err := tensorboard.Open(filepath.Join(t.out, "tensorboard"))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, board.Close()) }()
	saveBest := func(e train.Event) error {
		if e.Best == "" {
			return nil
		}
		return j.save(t.out)
	}
	cfg.Observers = []train.Observer{train.Progress(t.say.Writer()), board.Observe, saveBest}
	trainer, err := train.New(cfg)
	if err != nil {
		return nil, err
	}

	if record.Before == "" {
		record.Before, err = validate(ctx, trainer, cfg.Valid)
		if err == nil {
			err = record.write(t.out)
		}
		if err != nil {
			return nil, err
		}
	}
	t.say.Print("before: ", record.Before)
	if _, err := trainer.Fit(ctx); err != nil {
		return nil, err
	}

	// The best weights are saved once more, in case a run was killed just before it would have saved them.
	if err := checkpoint.Load(filepath.Join(cfg.Checkpoints.Dir, "best.safetensors"), t.model.Params()); err != nil {
		return nil, err
	}
	if err := j.save(t.out); err != nil {
		return nil, err
	}
	after, err := validate(ctx, trainer, cfg.Valid)
	if err != nil {
		return nil, err
	}
	t.say.Printf("\nbefore: %s\nafter:  %s\nthe best epoch's result is in %s", record.Before, after, t.out)
	return valid, nil
}

// split returns the examples to train on, and those to validate on.
func (j job[E]) split(ctx context.Context, t *tuning) (examples, valid []E, err error) {
	examples, err = j.encodeAll(ctx, t, t.data)
	switch {
	case err != nil:
		return nil, nil, err
	case t.validData != nil:
		valid, err = j.encodeAll(ctx, t, t.validData)
		return examples, valid, err
	case len(examples) < 2:
		return nil, nil, fmt.Errorf("%s has one usable row, which is too few to hold any out; give more, or -valid", t.data.path)
	}
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(examples), func(a, b int) { examples[a], examples[b] = examples[b], examples[a] })
	held := min(max(len(examples)/10, 2), len(examples)/2, j.heldOut)
	return examples[held:], examples[:held], nil
}

// encodeAll turns rows into examples. It skips and counts those that have no labels.
func (j job[E]) encodeAll(ctx context.Context, t *tuning, d *dataset) ([]E, error) {
	examples := make([]E, 0, len(d.rows))
	firstSkipped := 0
	for _, r := range d.rows {
		example, err := j.encode(r)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, hf.ErrNoLabels):
			firstSkipped = cmp.Or(firstSkipped, r.line)
		case err != nil:
			return nil, d.errorAt(r, err)
		default:
			examples = append(examples, example)
		}
	}
	why := fmt.Sprintf("no labels, since no answer begins within -length %d tokens", t.Length)
	if len(examples) == 0 {
		return nil, fmt.Errorf("%s: all %d rows have %s", d.path, len(d.rows), why)
	}
	if skipped := len(d.rows) - len(examples); skipped > 0 {
		t.say.Printf("%s: skipped %d of %d rows, the first on line %d, that have %s", d.path, skipped, len(d.rows), firstSkipped, why)
	}
	return examples, nil
}

// configure describes the run, and settles its number of epochs.
func (j job[E]) configure(t *tuning, examples, valid []E) (train.Config[float32, []E], error) {
	stepsPerEpoch := (len(examples) + t.Batch - 1) / t.Batch
	t.Epochs = cmp.Or(t.Epochs, min(max(wantedSteps/stepsPerEpoch, 3), 10))
	steps := t.Epochs * stepsPerEpoch
	micro := j.microBatch(t.Batch, examples)
	adam, err := opt.NewAdamW(t.model.Params(), opt.DefaultAdamW())
	return train.Config[float32, []E]{
		Forward:      j.loss,
		Optimizer:    adam,
		Schedule:     opt.Warmup(steps/10, opt.Linear(t.Rate, 0, steps-steps/10)),
		Accumulation: grad.Config{Steps: t.Batch / micro, MaxNorm: 1},
		Train:        train.Shuffled(examples, micro, seed),
		Valid:        train.Slice(slices.Collect(slices.Chunk(valid, micro))),
		Monitor:      j.monitor,
		Epochs:       t.Epochs,
		Seed:         seed,
		Checkpoints:  train.Checkpoints{Dir: filepath.Join(t.out, "checkpoints"), Interval: 10 * time.Minute, Keep: 2},
	}, err
}

// microBatch returns how many examples run at once: the most that divides the batch and fits in microBatchTokens.
func (j job[E]) microBatch(batch int, examples []E) int {
	if j.tokens == nil {
		return batch
	}
	total := 0
	for _, example := range examples {
		total += j.tokens(example)
	}
	size := min(batch, max(1, microBatchTokens/max(1, total/len(examples))))
	for batch%size != 0 {
		size--
	}
	return size
}

func validate[B any](ctx context.Context, trainer *train.Trainer[float32, B], data train.Loader[B]) (string, error) {
	summary, err := trainer.Evaluate(ctx, data)
	result := fmt.Sprintf("validation loss %.4f", summary.ValidLoss)
	if accuracy, measured := summary.ValidMetrics["accuracy"]; measured {
		result += fmt.Sprintf(", accuracy %.4f", accuracy)
	}
	return result, err
}
