package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/train"
)

const (
	seed          = 1
	defaultLength = 512
	adapterRate   = 2e-4
)

// A tuning is what every job has.
type tuning struct {
	options
	data, validData *dataset // validData is nil if rows are to be held out
	model           *hf.Model[float32]
	tokenizer       *hf.Tokenizer
	say             *log.Logger
}

// A job says how to learn from rows, each of which becomes an example of the type E.
type job[E any] struct {
	encode  func(row) (E, error)
	loss    func(*nn.Tape[float32], []E) nn.Loss[float32]
	tokens  func(E) int // nil if the loss compares the examples of a batch, which therefore cannot be split
	heldOut int         // the most rows to hold out
	monitor train.Monitor
	save    func(dir string) error
}

func run(ctx context.Context, o options, say *log.Logger) (err error) {
	t := &tuning{options: o, say: say}
	t.data, err = read(o.data, "")
	if err == nil && o.valid != "" {
		t.validData, err = read(o.valid, t.data.format)
	}
	switch {
	case err != nil:
		return err
	case t.data.format == labelled:
		return t.classifier(ctx)
	case t.data.format == pairs:
		return t.embedder(ctx)
	}
	return t.languageModel(ctx)
}

// load loads the model and its tokenizer, and settles what the flags have left open.
func (t *tuning) load(defaults settings, labels []string) (err error) {
	t.Batch, t.Rank = cmp.Or(t.Batch, defaults.Batch), cmp.Or(t.Rank, defaults.Rank)
	if t.Rank > 0 {
		defaults.Rate = adapterRate
	}
	t.Rate = cmp.Or(t.Rate, defaults.Rate)
	t.model, err = hf.Load[float32](t.options.model, hf.Options{
		Labels:    labels,
		LoRA:      hf.LoRA{Rank: t.Rank, Alpha: 2 * float64(t.Rank)},
		Seed:      seed,
		Recompute: t.Length > defaultLength,
	})
	if err != nil {
		return err
	}
	t.tokenizer, err = hf.LoadTokenizer(t.options.model)
	if err != nil {
		return err
	}
	usual := min(defaultLength, cmp.Or(t.tokenizer.MaxLength, defaultLength))
	t.Length = min(cmp.Or(t.Length, usual), t.model.Positions())
	t.tokenizer.MaxLength = t.Length
	return nil
}

func length(s hf.Sequence) int { return len(s.IDs) }

func (t *tuning) classifier(ctx context.Context) error {
	names := t.data.classes()
	if len(names) < 2 {
		return fmt.Errorf("%s has only the label %q, and a classifier needs two", t.data.path, names[0])
	}
	newHead, head := names, "a new head"
	if t.hasClasses(names) {
		newHead, head = nil, "the head that it has"
	}
	if err := t.load(settings{Batch: 16, Rate: 5e-5}, newHead); err != nil {
		return err
	}
	classes := map[string]int{}
	for class, name := range t.model.Labels() {
		classes[name] = class
	}
	t.say.Printf("training a classifier with %d classes, on %s", len(names), head)
	_, err := fit(ctx, t, job[hf.Sequence]{
		encode: func(r row) (hf.Sequence, error) {
			class, known := classes[r.second]
			if !known {
				return hf.Sequence{}, fmt.Errorf("no row of %s has the label %q", t.data.path, r.second)
			}
			s := t.tokenizer.Text(r.first)
			s.Labels = []int{class}
			return s, nil
		},
		loss: t.model.Loss, tokens: length, heldOut: 1000, save: t.model.Save,
		monitor: train.Monitor{Metric: "accuracy", Maximize: true},
	})
	return err
}

// hasClasses reports whether the model is a classifier of just these classes already.
func (t *tuning) hasClasses(names []string) bool {
	stored, err := hf.Load[float32](t.options.model, hf.Options{})
	return err == nil && slices.Equal(slices.Sorted(slices.Values(stored.Labels())), slices.Sorted(slices.Values(names)))
}

func (t *tuning) embedder(ctx context.Context) error {
	if t.Batch == 1 {
		return errors.New("an embedder learns by comparing the rows of a batch, so -batch must be at least 2")
	}
	if err := t.load(settings{Batch: 64, Rate: 2e-5}, nil); err != nil {
		return err
	}
	t.say.Print("training an embedder")
	_, err := fit(ctx, t, job[hf.Pair]{
		encode: func(r row) (hf.Pair, error) {
			pair := hf.Pair{Anchor: t.tokenizer.Text(r.first), Positive: t.tokenizer.Text(r.second)}
			for _, negative := range r.negatives {
				pair.Negatives = append(pair.Negatives, t.tokenizer.Text(negative))
			}
			return pair, nil
		},
		loss: t.model.ContrastiveLoss, heldOut: 1000, save: t.model.Save,
	})
	return err
}

func (t *tuning) languageModel(ctx context.Context) error {
	if err := t.load(settings{Batch: 8, Rank: 8}, nil); err != nil {
		return err
	}
	if !t.model.Generates() {
		return fmt.Errorf("rows with %s train a language model, and %s is not one", t.data.format, t.options.model)
	}
	t.say.Printf("training a language model's adapters, of rank %d", t.Rank)
	valid, err := fit(ctx, t, job[hf.Sequence]{
		encode: func(r row) (hf.Sequence, error) {
			if t.data.format == chats {
				return t.tokenizer.Chat(r.messages)
			}
			return t.tokenizer.Completion(r.first, r.second)
		},
		loss: t.model.Loss, tokens: length, heldOut: 100, save: t.model.SaveAdapter,
	})
	if err != nil {
		return err
	}
	return t.sample(ctx, valid[0])
}

// sample shows how the model goes on from where the labels of s begin, or in plain text from its first few tokens.
func (t *tuning) sample(ctx context.Context, s hf.Sequence) error {
	start := slices.IndexFunc(s.Labels, func(label int) bool { return label != nn.Ignore })
	if t.data.format == plain {
		start = min(len(s.IDs)/2, 16)
	}
	prompt := s.IDs[:max(start, 1)]
	var reply []int
	for token, err := range t.model.Generate(ctx, prompt, hf.GenerateOptions{MaxTokens: 64}) {
		if err != nil {
			return err
		}
		reply = append(reply, token)
	}
	t.say.Printf("\nprompt: %q\nsample: %q", t.tokenizer.Decode(prompt), t.tokenizer.Decode(reply))
	return nil
}
