package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/examples/gpt/model"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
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
		side := rounds.Work{Call: job.Call, Enter: func() func() {
			before, restore := runtime.GOMAXPROCS(r.threads), kernels.Use(isa)
			return func() { restore(); runtime.GOMAXPROCS(before) }
		}}
		outcome := func() (workload.Outcome, error) { return workload.OutcomeOf(job) }
		entrants = append(entrants, entrant{name: gradfoldName(isa), team: gradfoldTeam, side: side, outcome: outcome})
	}

	torches, err := gptTorches(r, l, size, text)
	if err != nil {
		return nil, err
	}
	for _, c := range torches {
		entrants = append(entrants,
			c.entrant(l.torchName(c), pytorchTeam, "torch_gpt.Step"),
			c.entrant(l.torchName(c)+", no micro-batches", pytorchTeam, "torch_gpt.WholeStep"))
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
	job = new(workload.Job[float32])
	if job.Params, err = size.Init(1); err != nil {
		return nil, err
	}
	replica, err := size.Replica(job.Params)
	if err != nil {
		return nil, err
	}
	window := grad.Config{Steps: workload.MicroBatches, Mode: grad.MeanOfSums, MaxNorm: workload.MaxNorm}
	if job.Accumulator, err = grad.NewAccumulator(job.Params, window); err != nil {
		return nil, err
	}
	if job.Adam, err = opt.NewAdamW(job.Params, gptAdamW()); err != nil {
		return nil, err
	}
	job.Call = func() error {
		for batch := range slices.Chunk(sequences, gptSequences) {
			out, err := replica.TrainStep(context.Background(), batch)
			if err != nil {
				return err
			}
			if err := job.Accumulator.Add(out.Weight, out.Grads...); err != nil {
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
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/gradfold/gradfold").Output()
	if err != nil {
		return nil, fmt.Errorf("looking for examples/gpt: %w", err)
	}
	script, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "examples", "gpt", "reference.py"))
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(l.dir, "python", "gpt_reference.py"), script, 0o600); err != nil {
		return nil, err
	}

	ps, err := size.Init(1)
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
	for p := range ps.All() {
		in.Groups = append(in.Groups, groupOf("weights."+p.Name(), [][]int{p.Shape()}, p.Data()))
	}
	return l.torches(in)
}
