package modeltest

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// rules lists a function for every update rule, which draws its settings.
func rules[A grad.Float]() []drawNode[A] {
	return []drawNode[A]{
		drawSGD[A], drawAdam[A], drawAdamW[A], drawNAdam[A], drawRAdam[A], drawAdamax[A], drawAdadelta[A], drawRMSprop[A],
		drawLion[A], drawFTRL[A], drawAdagrad[A], drawLAMB[A], drawAdafactor[A], drawMuon[A], drawScheduleFree[A],
	}
}

// eps is large, so that rounding in a gradient near zero cannot decide a step.
const eps = 0.01

// ruleState is what the model of a rule keeps for one parameter. It starts as zeros.
type ruleState struct {
	t        float64 // the step that is being taken, from 1
	elements [][4]float64
	scalars  [3]float64
}

// update is the model of a rule. It applies one entry.
type update func(p *tensor, e *entry, state *ruleState, lr float64)

func (state *ruleState) step(u update, p *tensor, e *entry, lr float64) {
	if e != nil {
		state.t++
		state.elements = extended(state.elements, p.size())
		u(p, e, state, lr)
	}
}

// element is what an element-wise rule sees of one weight in one step.
type element struct {
	w, g, lr, t float64
	state       *[4]float64
	slack       float64 // how far beyond rounding the library's w may differ
}

// elementwise applies a formula to each touched element.
func elementwise(formula func(x *element)) update {
	return func(p *tensor, e *entry, state *ruleState, lr float64) {
		var x element
		for i, g := range e.values {
			if e.touched[i] {
				x = element{w: p.weights[i], g: g, lr: lr, t: state.t, state: &state.elements[i]}
				formula(&x)
				p.weights[i] = x.w
				if x.slack > 0 {
					p.slack[i] += x.slack
				}
			}
		}
	}
}

// ruleSpec pairs a rule with its model. It knows nothing of the rule's types, so that
// its methods are not compiled again for each rule.
type ruleSpec[A grad.Float] struct {
	// drawConfig draws the settings that the other functions use, and describes them.
	drawConfig func() string
	construct  func(*grad.Params[A]) opt.Optimizer[A]
	setConfig  func() error
	model      func() update
	// unused lists the state of an element that the settings drop.
	unused func() [4]bool
}

type configurable[A grad.Float, C any] interface {
	opt.Optimizer[A]
	SetConfig(C) error
}

// ruleOf calls drawConfig again for each SetConfig, so it must keep what that cannot change.
// Unused is for a rule in which some settings drop state.
func ruleOf[A grad.Float, C any, O configurable[A, C]](construct func(*grad.Params[A], C) (O, error), drawConfig func() C, model func(C) update, unused ...func(C) [4]bool) *ruleSpec[A] {
	var cfg C
	var library O
	return &ruleSpec[A]{
		drawConfig: func() string {
			cfg = drawConfig()
			return fmt.Sprintf("%T %+v", library, cfg)
		},
		construct: func(ps *grad.Params[A]) opt.Optimizer[A] {
			library = must(construct(ps, cfg))
			return library
		},
		setConfig: func() error { return library.SetConfig(cfg) },
		model:     func() update { return model(cfg) },
		unused: func() (none [4]bool) {
			if len(unused) == 0 {
				return none
			}
			return unused[0](cfg)
		},
	}
}

func (r *ruleSpec[A]) node(s *scenario[A], tensors []*tensor) node[A] {
	s.note("%s on %v", r.drawConfig(), tensors)
	states := map[*tensor]*ruleState{}
	for _, t := range tensors {
		states[t] = new(ruleState)
	}
	s.actions = append(s.actions, action{"SetConfig", 2, func() {
		dropUnused(r.unused(), states)
		s.note("    %s", r.drawConfig())
		s.ok(r.setConfig())
		dropUnused(r.unused(), states)
	}})
	return node[A]{
		build: func() opt.Optimizer[A] { return r.construct(s.view(tensors)) },
		step: func(g gradient, lr float64) {
			for _, t := range tensors {
				states[t].step(r.model(), t, g[t], lr)
			}
		},
	}
}

func dropUnused(arrays [4]bool, states map[*tensor]*ruleState) {
	for array, unused := range arrays {
		for _, state := range states {
			for i := 0; unused && i < len(state.elements); i++ {
				state.elements[i][array] = 0
			}
		}
	}
}
