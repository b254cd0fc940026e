package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/klauspost/cpuid/v2"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// modelShape is the size of a pretrained model.
type modelShape struct{ Vocabulary, Layers, Width, Hidden, Heads, KeyHeads int }

// The published sizes of all-MiniLM-L6-v2 and SmolLM2-135M.
var (
	miniLM  = modelShape{Vocabulary: 30522, Layers: 6, Width: 384, Hidden: 1536, Heads: 12}
	smolLM2 = modelShape{Vocabulary: 49152, Layers: 30, Width: 576, Hidden: 1536, Heads: 9, KeyHeads: 3}
)

// The folders that python/torch_models.py writes, with random weights.
const (
	encoderFolder = "encoder"
	decoderFolder = "decoder"
	narrowFolder  = "decoder-bf16"
	adapterFolder = "adapter"
)

const (
	classes    = 2
	tuningRate = 1e-5 // so small that no side learns its one batch by heart, and meets subnormal gradients
	newTokens  = 32
)

// modelWork is a model and a batch for it.
type modelWork struct {
	Folder, Adapter string
	Recompute       bool
	Batch           []hf.Sequence
}

// randomBatch returns sequences of those lengths, with a class each if labelled is set.
func randomBatch(shape modelShape, labelled bool, lengths ...int) []hf.Sequence {
	const special = 5 // the first ids pad and end a text
	rng, batch := rand.New(rand.NewPCG(1, 2)), make([]hf.Sequence, len(lengths))
	for i, length := range lengths {
		for range length {
			batch[i].IDs = append(batch[i].IDs, special+rng.IntN(shape.Vocabulary-special))
		}
		if labelled {
			batch[i].Labels = []int{i % classes}
		}
	}
	return batch
}

func loraWork(s sizes) modelWork {
	return modelWork{Folder: decoderFolder, Adapter: adapterFolder, Batch: randomBatch(s.decoder, false, 256/s.shrink, 256/s.shrink)}
}

// modelRows time package hf against transformers and PEFT.
func modelRows(s sizes) []row {
	uneven := make([]int, 32)
	for i := range uneven {
		uneven[i] = 8 + (56*i+15)/31 // from 8 to 64, and 36 on average
	}
	encode := func(lengths ...int) modelWork {
		return modelWork{Folder: encoderFolder, Batch: randomBatch(s.encoder, true, lengths...)}
	}
	modelRow := func(subject, title string, w modelWork, entrants func(row, *lab, *hf.Model[float32], modelWork) ([]entrant, error)) row {
		return row{work: "model", subject: subject, title: title, threads: 1, entrants: func(r row, l *lab) ([]entrant, error) {
			if err := l.writeModels(s); err != nil {
				return nil, err
			}
			model, err := w.load(l.dir)
			if err != nil {
				return nil, err
			}
			return entrants(r, l, model, w)
		}}
	}
	lora := modelRow("lora", "LoRA step of SmolLM2-135M, 2 × 256 tokens", loraWork(s), tuningEntrants)
	lora.rounds = 3
	// GoMLX takes about ten seconds for each sequence.
	goMLX := modelRow("gomlx", "step of MiniLM, 1 × 36 tokens", encode(36),
		func(r row, l *lab, model *hf.Model[float32], w modelWork) ([]entrant, error) {
			theirs, err := goMLXEntrant(r, l, s.encoder, w.Batch)
			return []entrant{tuningEntrant(r, l, model, w), theirs}, err
		})
	goMLX.rounds = 2
	prompt := modelWork{Folder: narrowFolder, Batch: randomBatch(s.decoder, false, 16)}
	generate := modelRow("generate", fmt.Sprintf("SmolLM2 generates %d tokens, from BF16", newTokens), prompt, generateEntrants)
	generate.rounds = 3
	return slices.Concat(
		modelRow("encoder", "step of MiniLM, 32 × 8 to 64 tokens", encode(uneven...), tuningEntrants).on(1, 2),
		modelRow("encoder-even", "step of MiniLM, 32 × 36 tokens", encode(slices.Repeat([]int{36}, 32)...), tuningEntrants).on(1, 2),
		lora.on(1, 2),
		[]row{modelRow("embed", "MiniLM embeds 16 tokens", encode(16), embedEntrants), generate, goMLX})
}

// writeModels has transformers write the folders, unless an earlier row has.
func (l *lab) writeModels(s sizes) error {
	if _, err := os.Stat(filepath.Join(l.dir, adapterFolder)); err == nil {
		return nil
	}
	c, err := l.torch(inputs{Threads: 1, Settings: settings{Data: l.dir, Encoder: s.encoder, Decoder: s.decoder}})
	if err != nil {
		return err
	}
	_, err = remote{c, "torch_models.Write"}.Turn(0)
	return err
}

func (w modelWork) load(dir string) (*hf.Model[float32], error) {
	o := hf.Options{Recompute: w.Recompute}
	if w.Adapter != "" {
		o.Adapter = filepath.Join(dir, w.Adapter)
	}
	return hf.Load[float32](filepath.Join(dir, w.Folder), o)
}

func (w modelWork) inputs(dir string, threads int) inputs {
	return inputs{Threads: threads, Settings: settings{Data: dir, Model: w, LearningRate: tuningRate, NewTokens: newTokens}}
}

// torchEntrants returns a class of python/torch_models.py on each build of PyTorch,
// once each has shown that its model computes the values that ours does.
func (w modelWork) torchEntrants(r row, l *lab, class string, ours nn.Value[float32]) (entrants []entrant, children []*child, err error) {
	if err := ours.Tape().Err(); err != nil {
		return nil, nil, err
	}
	if children, err = l.torches(w.inputs(l.dir, r.threads)); err != nil {
		return nil, nil, err
	}
	for _, c := range children {
		e := modelEntrant(l, c, "", pytorchTeam, class)
		theirs, err := remote{c, "torch_models." + class}.outcome()
		if err == nil {
			err = checkEnd(ours.Data(), theirs.Sum[0])
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", e.name, err)
		}
		entrants = append(entrants, e)
	}
	return entrants, children, nil
}

// modelEntrant has no outcome to compare after its calls, as each side draws its own dropout.
func modelEntrant(l *lab, c *child, more string, t team, class string) entrant {
	e := c.entrant(l.torchName(c)+more, t, "torch_models."+class)
	e.outcome = nil
	return e
}

// checkEnd returns an error unless ours ends on the values of theirs, to within rounding.
func checkEnd(ours, theirs []float32) error {
	if len(theirs) == 0 || len(ours) < len(theirs) {
		return fmt.Errorf("it has %d values, and gradfold %d", len(theirs), len(ours))
	}
	tolerance := 1e-3 * float64(max(slices.Max(theirs), -slices.Min(theirs)))
	for i, got := range ours[len(ours)-len(theirs):] {
		if near := math.Abs(float64(got-theirs[i])) <= tolerance; !near {
			return fmt.Errorf("the values differ: number %d is %v, and in gradfold %v", i, theirs[i], got)
		}
	}
	return nil
}

func ourEntrant(r row, call func() error) entrant {
	isa := vectorSets()[0]
	return entrant{name: gradfoldName(isa), team: gradfoldTeam, side: onCores(isa, r.threads, call)}
}

func tuningEntrants(r row, l *lab, model *hf.Model[float32], w modelWork) ([]entrant, error) {
	theirs, children, err := w.torchEntrants(r, l, "Step", model.Logits(nn.NewTape[float32](nil), w.Batch))
	if err != nil {
		return nil, err
	}
	if cpuid.CPU.AnyOf(cpuid.AVX512BF16, cpuid.AMXBF16) {
		theirs = append(theirs, modelEntrant(l, children[0], ", bfloat16 autocast", autocastTeam, "Step:bfloat16"))
	}
	return append([]entrant{tuningEntrant(r, l, model, w)}, theirs...), nil
}

// tuningEntrant holds one Fit, which each call lets take one more step.
func tuningEntrant(r row, l *lab, model *hf.Model[float32], w modelWork) entrant {
	next, stop := iter.Pull2(tuningSteps(model, w.Batch))
	l.cleanups = append(l.cleanups, func() error { stop(); return nil })
	var history lossHistory
	e := ourEntrant(r, func() error {
		loss, err, ok := next()
		if !ok {
			return errors.New("the run has ended")
		}
		history = append(history, loss)
		return err
	})
	e.note = history.note
	return e
}

// tuningSteps trains on one batch for as long as it is asked to, and yields each step's loss.
func tuningSteps(model *hf.Model[float32], batch []hf.Sequence) iter.Seq2[float64, error] {
	return func(yield func(float64, error) bool) {
		adamW, err := opt.NewAdamW(model.Params(), opt.DefaultAdamW())
		if err != nil {
			yield(0, err)
			return
		}
		stopped := false
		trainer, err := train.New(train.Config[float32, []hf.Sequence]{
			Forward: model.Loss, Optimizer: adamW, Schedule: opt.Constant(tuningRate), Accumulation: grad.Config{MaxNorm: 1},
			Train: train.Slice(slices.Repeat([][]hf.Sequence{batch}, 100_000)), Epochs: 1,
			Observers: []train.Observer{func(e train.Event) error {
				if e.Kind == train.StepDone && !yield(e.Loss, nil) {
					stopped = true
					return train.ErrStop
				}
				return nil
			}},
		})
		if err == nil {
			_, err = trainer.Fit(context.Background())
		}
		if err != nil && !stopped {
			yield(0, err)
		}
	}
}

// lossHistory is the losses of a side's steps.
type lossHistory []float64

func (h *lossHistory) note() (string, error) {
	return fmt.Sprintf("loss from %.6f to %.6f", (*h)[0], (*h)[len(*h)-1]), nil
}

func embedEntrants(r row, l *lab, model *hf.Model[float32], w modelWork) ([]entrant, error) {
	t := nn.NewTape[float32](nil)
	theirs, _, err := w.torchEntrants(r, l, "Embed", model.Embed(t, w.Batch))
	ours := ourEntrant(r, func() error {
		t.Reset(0)
		model.Embed(t, w.Batch)
		return t.Err()
	})
	return append([]entrant{ours}, theirs...), err
}

func generateEntrants(r row, l *lab, model *hf.Model[float32], w modelWork) ([]entrant, error) {
	theirs, children, err := w.torchEntrants(r, l, "Generate:float32", model.Logits(nn.NewTape[float32](nil), w.Batch))
	for _, c := range children {
		theirs = append(theirs, modelEntrant(l, c, ", in bfloat16", pytorchTeam, "Generate:bfloat16"))
	}
	ours := ourEntrant(r, func() error {
		n := 0
		for _, err := range model.Generate(context.Background(), w.Batch[0].IDs, hf.GenerateOptions{MaxTokens: newTokens}) {
			if err != nil {
				return err
			}
			n++
		}
		if n != newTokens {
			return fmt.Errorf("the text ended after %d of %d tokens", n, newTokens)
		}
		return nil
	})
	return append([]entrant{ours}, theirs...), err
}
