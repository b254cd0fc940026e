package modeltest

import (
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
				if p.weights[i] = x.w; x.slack > 0 {
					p.slack[i] += x.slack
				}
			}
		}
	}
}

// ruleSpec pairs a rule's constructor with its model.
type ruleSpec[A grad.Float, C any, O configurable[A, C]] struct {
	construct func(*grad.Params[A], C) (O, error)
	// drawConfig is called again for each SetConfig, and must keep what that cannot change.
	drawConfig func() C
	model      func(C) update
	// unused, if set, lists the state of an element that some settings drop.
	unused func(C) [4]bool
}

type configurable[A grad.Float, C any] interface {
	opt.Optimizer[A]
	SetConfig(C) error
}

func ruleOf[A grad.Float, C any, O configurable[A, C]](construct func(*grad.Params[A], C) (O, error), drawConfig func() C, model func(C) update) ruleSpec[A, C, O] {
	return ruleSpec[A, C, O]{construct: construct, drawConfig: drawConfig, model: model}
}

func (r ruleSpec[A, C, O]) dropping(unused func(C) [4]bool) ruleSpec[A, C, O] {
	r.unused = unused
	return r
}

func (r ruleSpec[A, C, O]) node(s *scenario[A], tensors []*tensor) node[A] {
	var library O
	cfg, states := r.drawConfig(), map[*tensor]*ruleState{}
	s.note("%T %+v on %v", library, cfg, tensors)
	for _, t := range tensors {
		states[t] = new(ruleState)
	}
	s.actions = append(s.actions, action{"SetConfig", 2, func() {
		r.dropUnused(cfg, states)
		cfg = r.drawConfig()
		s.note("    %T %+v", library, cfg)
		s.ok(library.SetConfig(cfg))
		r.dropUnused(cfg, states)
	}})
	return node[A]{
		build: func() opt.Optimizer[A] {
			library = must(r.construct(s.view(tensors), cfg))
			return library
		},
		step: func(g gradient, lr float64) {
			for _, t := range tensors {
				states[t].step(r.model(cfg), t, g[t], lr)
			}
		},
	}
}

func (r ruleSpec[A, C, O]) dropUnused(cfg C, states map[*tensor]*ruleState) {
	if r.unused == nil {
		return
	}
	for array, unused := range r.unused(cfg) {
		for _, state := range states {
			for i := 0; unused && i < len(state.elements); i++ {
				state.elements[i][array] = 0
			}
		}
	}
}
