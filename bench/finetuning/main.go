// Finetuning runs three small jobs on WordNet's nouns, which peer.py repeats in PyTorch from the same start and data.
//
//	go run ./bench/finetuning -job classify -out classify
//	python bench/finetuning/peer.py classify classify
//
// The results and the other commands are in docs/finetuning.md.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// recipe is all that decides a job's result. It is written to recipe.json, for peer.py.
type recipe struct {
	Model        string
	Steps, Batch int
	Rate         float64 // It falls in a line to 0.
	MaxLength    int
	HeldOut      int

	Train, Test []noun

	out string
	run func(*recipe) error
}

const miniLM = "sentence-transformers/all-MiniLM-L6-v2"

var recipes = map[string]*recipe{
	"classify": {Model: miniLM, Steps: 100, Batch: 32, Rate: 2e-4, MaxLength: 24, HeldOut: 2000, run: classify},
	"match":    {Model: miniLM, Steps: 5, Batch: 512, Rate: 1e-4, MaxLength: 24, HeldOut: 1000, run: match},
	"define":   {Model: "HuggingFaceTB/SmolLM2-135M-Instruct", Steps: 100, Batch: 2, Rate: 5e-4, MaxLength: 24, run: define},
}

func main() {
	job := flag.String("job", "", "classify, match or define")
	out := flag.String("out", "", "the folder for the recipe, the models and the checkpoints")
	data := flag.String("data", "/usr/share/wordnet/data.noun", "WordNet's nouns")
	batch := flag.Int("batch", 0, "another size of batch")
	flag.Parse()
	r := recipes[*job]
	if r == nil || *out == "" || *batch < 0 {
		flag.Usage()
		os.Exit(2)
	}
	r.out, r.Batch = *out, cmp.Or(*batch, r.Batch)
	if err := r.start(*data); err != nil {
		log.Fatal(err)
	}
	status, _ := os.ReadFile("/proc/self/status") // Only Linux has it.
	fmt.Printf("%s\n", regexp.MustCompile(`VmHWM.*`).Find(status))
}

func (r *recipe) start(data string) error {
	nouns, err := readNouns(data)
	if err != nil {
		return err
	}
	if need := r.HeldOut + r.Steps*r.Batch; need > len(nouns) {
		return fmt.Errorf("the job needs %d nouns, and %s has %d", need, data, len(nouns))
	}
	r.Test, r.Train = nouns[:r.HeldOut], nouns[r.HeldOut:][:r.Steps*r.Batch]
	if err := r.write("recipe.json", r); err != nil {
		return err
	}
	return r.run(r)
}

func (r *recipe) write(name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return cmp.Or(os.MkdirAll(r.out, 0o777), os.WriteFile(filepath.Join(r.out, name), text, 0o666))
}

func (r *recipe) load(o hf.Options) (*hf.Model[float32], *hf.Tokenizer, error) {
	tokenizer, err := hf.LoadTokenizer(r.Model)
	if err != nil {
		return nil, nil, err
	}
	tokenizer.MaxLength = r.MaxLength
	model, err := hf.Load[float32](r.Model, o)
	return model, tokenizer, err
}

// fit takes a step of AdamW on each batch, in order, and returns the losses of the steps that this call took.
func fit[E any](r *recipe, model *hf.Model[float32], loss func(*nn.Tape[float32], []E) nn.Loss[float32], examples []E, saves train.Checkpoints) ([]float64, error) {
	adam, err := opt.NewAdamW(model.Params(), opt.DefaultAdamW())
	if err != nil {
		return nil, err
	}
	var losses []float64
	trainer, err := train.New(train.Config[float32, []E]{
		Forward: loss, Optimizer: adam, Schedule: opt.Linear(r.Rate, 0, r.Steps), Epochs: 1,
		Train:        train.Slice(slices.Collect(slices.Chunk(examples, r.Batch))),
		Accumulation: grad.Config{Steps: 1, MaxNorm: 1}, Checkpoints: saves,
		Observers: []train.Observer{func(e train.Event) error {
			if e.Kind == train.StepDone {
				losses = append(losses, e.Loss)
			}
			return nil
		}},
	})
	if err != nil {
		return nil, err
	}
	start := time.Now()
	_, err = trainer.Fit(context.Background())
	fmt.Printf("%d steps in %.1f s\n", len(losses), time.Since(start).Seconds())
	return losses, err
}
