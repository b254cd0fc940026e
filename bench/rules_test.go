package bench_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// newRule builds an update rule.
type newRule func(ps *grad.Params[float32]) (opt.Optimizer[float32], error)

func configured[C any, O opt.Optimizer[float32]](build func(*grad.Params[float32], C) (O, error), cfg C) newRule {
	return func(ps *grad.Params[float32]) (opt.Optimizer[float32], error) { return build(ps, cfg) }
}

// stepOf returns a rule's step on one thread.
func stepOf(b *testing.B, name string, set workload.Set, build newRule) contestant {
	const rate = 1e-5 // Adafactor's weights grow exponentially under a constant gradient.
	ps, err := workload.NewParams(set, workload.Weights[float32](set))
	require.NoError(b, err)
	o, err := build(ps)
	require.NoError(b, err)
	g := grad.NewGradients(ps)
	require.NoError(b, g.Set(workload.Grads(ps, workload.Gradients[float32](set)[0])...))
	job := &workload.Job[float32]{Params: ps, Gradients: g, Call: func() error { return o.Step(g, rate) }}
	return oneThread(name, job, set.Elements())
}

// BenchmarkRules times each rule's step, at its defaults, beside AdamW's.
func BenchmarkRules(b *testing.B) {
	mlp := workload.MLP
	convolution := workload.Set{Name: "convolution", Shapes: [][]int{{128, 128, 3, 3}, {256, 128, 1, 1}}}
	adafactor, muon := configured(opt.NewAdafactor[float32], opt.DefaultAdafactor()), configured(opt.NewMuon[float32], opt.DefaultMuon())
	for _, c := range []struct {
		name  string
		set   workload.Set
		build newRule
		moves int // the reads and writes of each element
	}{
		{"nadam", mlp, configured(opt.NewNAdam[float32], opt.DefaultNAdam()), 7},
		{"radam", mlp, configured(opt.NewRAdam[float32], opt.DefaultRAdam()), 7},
		{"adamax", mlp, configured(opt.NewAdamax[float32], opt.DefaultAdamax()), 7},
		{"adadelta", mlp, configured(opt.NewAdadelta[float32], opt.DefaultAdadelta()), 7},
		{"ftrl", mlp, configured(opt.NewFTRL[float32], opt.DefaultFTRL()), 7},
		{"schedulefree", mlp, configured(opt.NewScheduleFree[float32], opt.DefaultScheduleFree()), 7},
		{"lamb", mlp, configured(opt.NewLAMB[float32], opt.DefaultLAMB()), 11},
		{"adafactor", mlp, adafactor, 6},
		{"adafactor", convolution, adafactor, 6},
		{"muon", workload.Set{Name: "768x768", Shapes: [][]int{{768, 768}}}, muon, 5},
		{"muon", workload.Set{Name: "256x1024", Shapes: [][]int{{256, 1024}}}, muon, 5},
		{"muon", workload.Set{Name: "1024x256", Shapes: [][]int{{1024, 256}}}, muon, 5},
	} {
		b.Run(c.name+"/"+c.set.Name, func(b *testing.B) {
			duel{
				subject:  stepOf(b, c.name, c.set, c.build),
				baseline: stepOf(b, "adamw", c.set, configured(opt.NewAdamW[float32], opt.DefaultAdamW())),
				bytes:    4 * c.moves,
			}.run(b)
		})
	}
}
