package hf_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sync"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Tune a language model on conversations by LoRA, and ask it something.
func Example() {
	ctx := context.Background()
	conversations := [][]hf.Message{{{Role: "user", Content: "What is a quoll?"}, {Role: "assistant", Content: "A marsupial."}}}

	const name = "HuggingFaceTB/SmolLM2-135M-Instruct"
	model, err := hf.Load[float32](name, hf.Options{LoRA: hf.LoRA{Rank: 8, Alpha: 16}})
	exitOn(err)
	tokenizer, err := hf.LoadTokenizer(name)
	exitOn(err)
	sequences := make([]hf.Sequence, len(conversations))
	for i, messages := range conversations {
		sequences[i], err = tokenizer.Chat(messages)
		exitOn(err)
	}

	adam, err := opt.NewAdamW(model.Params(), opt.DefaultAdamW())
	exitOn(err)
	trainer, err := train.New(train.Config[float32, []hf.Sequence]{
		Forward: model.Loss, Optimizer: adam, Schedule: opt.Cosine(2e-4, 0, 1000), MaxSteps: 1000,
		Train: train.Shuffled(sequences, 2, 1), Accumulation: grad.Config{Steps: 8, MaxNorm: 1},
		Checkpoints: train.Checkpoints{Dir: "run", Keep: 2},
	})
	exitOn(err)
	_, err = trainer.Fit(ctx)
	exitOn(err)
	exitOn(model.SaveAdapter("adapter"))

	prompt, err := tokenizer.Prompt([]hf.Message{{Role: "user", Content: "What is a quoll?"}})
	exitOn(err)
	var reply []int
	for token, err := range model.Generate(ctx, prompt, hf.GenerateOptions{MaxTokens: 100}) {
		exitOn(err)
		reply = append(reply, token)
	}
	fmt.Println(tokenizer.Decode(reply))
}

// Put a new head on an encoder. It is trained as a language model is, with Loss.
func ExampleModel_Logits() {
	const name = "sentence-transformers/all-MiniLM-L6-v2"
	tokenizer, err := hf.LoadTokenizer(name)
	exitOn(err)

	model, err := hf.Load[float32](name, hf.Options{Labels: []string{"praise", "complaint"}})
	exitOn(err)
	example := tokenizer.Text("It broke on the first day.")
	example.Labels = []int{1}

	tape := nn.NewTape[float32](nil)
	logits := model.Logits(tape, []hf.Sequence{example})
	exitOn(tape.Err())
	fmt.Println(model.Labels()[nn.Argmax(logits, 0)])
}

// Tune an embedder on pairs, and serve it.
func ExampleModel_ContrastiveLoss() {
	rows := []struct{ question, answer string }{{"Where is my parcel?", "Track it here."}, {"Can I pay later?", "We offer instalments."}}

	const name = "sentence-transformers/all-MiniLM-L6-v2"
	model, err := hf.Load[float32](name, hf.Options{})
	exitOn(err)
	tokenizer, err := hf.LoadTokenizer(name)
	exitOn(err)
	var pairs []hf.Pair
	for _, row := range rows {
		pairs = append(pairs, hf.Pair{Anchor: tokenizer.Text(row.question), Positive: tokenizer.Text(row.answer)})
	}

	adam, err := opt.NewAdamW(model.Params(), opt.DefaultAdamW())
	exitOn(err)
	trainer, err := train.New(train.Config[float32, []hf.Pair]{
		Forward: model.ContrastiveLoss, Optimizer: adam, Schedule: opt.Constant(2e-5), Epochs: 1,
		Train: train.Shuffled(pairs, 512, 1),
	})
	exitOn(err)
	_, err = trainer.Fit(context.Background())
	exitOn(err)
	exitOn(model.Save("embedder"))

	tapes := sync.Pool{New: func() any { return nn.NewTape[float32](nil) }}
	embed := func(text string) ([]float32, error) { // for any goroutine
		tape := tapes.Get().(*nn.Tape[float32])
		defer tapes.Put(tape)
		tape.Reset(0)
		embedding := model.Embed(tape, []hf.Sequence{tokenizer.Text(text)})
		return slices.Clone(embedding.Data()), tape.Err() // Data is the tape's own memory.
	}
	fmt.Println(embed("My order is late."))
}
