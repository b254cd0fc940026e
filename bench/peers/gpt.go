package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/examples/gpt/model"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
)

// A step of examples/gpt is a window of micro-batches of gptSequences each.
const gptSequences = 8

// gptRows time one step of the model of examples/gpt under AdamW: the forward and
// backward passes of a window, the clip and the update.
func gptRows(s sizes) []row {
	size := model.Small()
	size.Context /= s.shrink
	title := fmt.Sprintf("step of examples/gpt, %d tokens", workload.MicroBatches*gptSequences*size.Context)
	entrants := func(r row, l *lab) ([]entrant, error) { return gptEntrants(r, l, size) }
	return []row{{work: "gpt", subject: "step", title: title, threads: 1, checkCalls: 2, entrants: entrants}}
}

func gptEntrants(r row, l *lab, size model.Config) (entrants []entrant, err error) {
	rng := rand.New(rand.NewPCG(1, 1))
	text := make([]byte, workload.MicroBatches*gptSequences*(size.Context+1))
	for i := range text {
		text[i] = byte(' ' + rng.IntN(95))
	}
	sequences := slices.Collect(slices.Chunk(text, size.Context+1))

	for _, isa := range vectorSets() {
		job, err := newGPTStep(size, sequences)
		if err != nil {
			return nil, err
		}
		// The model's own products follow GOMAXPROCS, and not the workers of a set.
		side := onCores(isa, r.threads, job.Call)
		outcome := func() (workload.Outcome, error) { return workload.OutcomeOf(job) }
		entrants = append(entrants, entrant{name: gradfoldName(isa), team: gradfoldTeam, side: side, outcome: outcome})
	}

	torches, err := gptTorches(r, l, size, text)
	if err != nil {
		return nil, err
	}
	for _, c := range torches {
		for _, size := range []string{"4", "8", "16", "32"} {
			entrants = append(entrants, c.entrant(l.torchName(c)+", batches of "+size, pytorchTeam, "torch_gpt.Step:"+size))
		}
	}
	return entrants, nil
}

// gptAdamW has no decay, which reference.py would apply to some weights only.
func gptAdamW() opt.AdamWConfig {
	cfg := workload.AdamW()
	cfg.WeightDecay = 0
	return cfg
}

// gptRate is so small that the model does not learn its one window by heart,
// which would leave both sides with subnormal gradients.
const gptRate = 1e-5

func newGPTStep(size model.Config, sequences [][]byte) (job *workload.Job[float32], err error) {
	gpt, err := model.New(size, 1)
	if err != nil {
		return nil, err
	}
	job = &workload.Job[float32]{Params: gpt.Params}
	t := nn.NewTape(gpt.Params)
	window := grad.Config{Steps: workload.MicroBatches, Mode: grad.MeanOfSums, MaxNorm: workload.MaxNorm}
	if job.Accumulator, err = grad.NewAccumulator(job.Params, window); err != nil {
		return nil, err
	}
	if job.Adam, err = opt.NewAdamW(job.Params, gptAdamW()); err != nil {
		return nil, err
	}
	job.Call = func() error {
		for batch := range slices.Chunk(sequences, gptSequences) {
			t.Reset(0)
			loss := gpt.Loss(t, batch)
			grads, err := t.BackwardAndFree(loss) // as the Trainer does
			if err != nil {
				return err
			}
			if err := job.Accumulator.Add(loss.Weight, grads...); err != nil {
				return err
			}
		}
		g, err := job.Accumulator.Take()
		if err != nil {
			return err
		}
		return job.Adam.Step(g, gptRate)
	}
	return job, nil
}

// gptTorches gives each build of PyTorch the example's own script, the first weights and the text.
func gptTorches(r row, l *lab, size model.Config, text []byte) ([]*child, error) {
	root, err := sourceFolder()
	if err != nil {
		return nil, err
	}
	script, err := os.ReadFile(filepath.Join(root, "examples", "gpt", "reference.py"))
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(l.dir, "python", "gpt_reference.py"), script, 0o600); err != nil {
		return nil, err
	}

	gpt, err := model.New(size, 1)
	if err != nil {
		return nil, err
	}
	wide := make([]int64, len(text))
	for i, b := range text {
		wide[i] = int64(b)
	}
	in := inputs{Threads: r.threads, Settings: adamSettings(gptAdamW()), Groups: []group{
		groupOf("text", [][]int{{len(text) / (size.Context + 1), size.Context + 1}}, wide),
		groupOf("heads", [][]int{{1}}, []int64{int64(size.Heads)}),
	}}
	in.Settings.LearningRate = gptRate
	for p := range gpt.Params.All() {
		in.Groups = append(in.Groups, groupOf("weights."+p.Name(), [][]int{p.Shape()}, p.Data()))
	}
	return l.torches(in)
}
