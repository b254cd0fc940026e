package main

import (
	"fmt"
	"strings"

	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// rule is an update rule with its default settings.
type rule struct {
	name    string
	build   workload.NewRule[float32]
	rate    float64 // large enough for a wrong step to show
	inTorch bool
}

func defaults[C any, O opt.Optimizer[float32]](build func(*grad.Params[float32], C) (O, error), cfg C) workload.NewRule[float32] {
	return func(ps *grad.Params[float32]) (opt.Optimizer[float32], error) { return build(ps, cfg) }
}

func rules() []rule {
	return []rule{
		{"NAdam", defaults(opt.NewNAdam[float32], opt.DefaultNAdam()), 1e-3, true},
		{"RAdam", defaults(opt.NewRAdam[float32], opt.DefaultRAdam()), 1e-2, true},
		{"Adamax", defaults(opt.NewAdamax[float32], opt.DefaultAdamax()), 1e-3, true},
		{"Adadelta", defaults(opt.NewAdadelta[float32], opt.DefaultAdadelta()), 0.1, true},
		{"Adafactor", defaults(opt.NewAdafactor[float32], opt.DefaultAdafactor()), 2e-4, true}, // the weights grow by this share in each step
		{"LAMB", defaults(opt.NewLAMB[float32], opt.DefaultLAMB()), 2e-4, false},
		{"FTRL", defaults(opt.NewFTRL[float32], opt.DefaultFTRL()), 1e-3, false},
		{"ScheduleFree", defaults(opt.NewScheduleFree[float32], opt.DefaultScheduleFree()), 1e-3, false},
	}
}

func ruleRows(s sizes) (rows []row) {
	for _, r := range rules() {
		step := setRow("rule-"+strings.ToLower(r.name), workload.MLP, r.name+" step", "", r.entrants)
		step.checkCalls = 8 // RAdam's first five steps are simpler than the rest
		rows = append(rows, step)
	}
	side := 768 / s.shrink
	return append(rows, setRow("rule-muon", workload.Set{Name: fmt.Sprintf("%dx%d", side, side), Shapes: [][]int{{side, side}}}, "Muon step", "", muonEntrants))
}

func (r rule) inputs(threads int, set workload.Set, gradient [][]float32) inputs {
	return inputs{threads, settings{Rule: r.name, LearningRate: r.rate}, append(groupsOf("grads", set.Shapes, gradient), weightsOf(set))}
}

func (r rule) step(set workload.Set, gradient [][]float32) newJob {
	return func() (*workload.Job[float32], error) { return workload.NewRuleStep(set, gradient, r.build, r.rate) }
}

// entrants sets a rule beside PyTorch's, or beside our AdamW if PyTorch has none.
func (r rule) entrants(at row, l *lab, set workload.Set) ([]entrant, error) {
	gradient := workload.Repeated[float32](set)[0]
	if !r.inTorch {
		adamW, err := jobEntrant("gradfold's AdamW", ownTeam, vectorSets()[0], at.threads, adamWStep(set, gradient, opt.FullPrecision))
		if err != nil {
			return nil, err
		}
		adamW.outcome = nil
		return withGradfold(at, []entrant{adamW}, r.step(set, gradient))
	}
	torch, err := l.torch(r.inputs(at.threads, set, gradient))
	if err != nil {
		return nil, err
	}
	return withGradfold(at, []entrant{
		torch.entrant("PyTorch", pytorchTeam, "torch_rules.Single"),
		torch.entrant("PyTorch, foreach", pytorchTeam, "torch_rules.Foreach"),
	}, r.step(set, gradient))
}

func muonEntrants(at row, l *lab, set workload.Set) (peers []entrant, err error) {
	muon, gradient := rule{name: "Muon", build: defaults(opt.NewMuon[float32], opt.DefaultMuon()), rate: 0.02}, workload.Repeated[float32](set)[0]
	torches, err := l.torches(muon.inputs(at.threads, set, gradient))
	if err != nil {
		return nil, err
	}
	for _, c := range torches {
		peers = append(peers, c.entrant(l.torchName(c)+", in float32", pytorchTeam, "torch_rules.Muon"))
	}
	return withGradfold(at, peers, muon.step(set, gradient))
}
