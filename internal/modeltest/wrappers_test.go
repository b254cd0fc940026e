package modeltest

import (
	"maps"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// node is one optimizer of a tree. Its closures hold the model's state.
type node[A grad.Float] struct {
	// build makes the library's optimizer, anew for each resume.
	build func() opt.Optimizer[A]
	// step moves the model's weights, and leaves g as it is.
	step func(g gradient, lr float64)
	// averages has an entry for each tensor that opt.AveragerOf reaches. Its function
	// returns the weights for evaluation.
	averages map[*tensor]func() []float64
}

// drawNode draws an optimizer for some tensors, inside depth wrappers. It may add
// actions of its own to the scenario.
type drawNode[A grad.Float] func(s *scenario[A], tensors []*tensor, depth int) node[A]

// wrappers lists a function for every wrapper.
func wrappers[A grad.Float]() []drawNode[A] {
	return []drawNode[A]{drawJoin[A], drawScaleLR[A], drawSparse[A], drawDelayed[A], drawEMA[A], drawGroups[A], drawUsersWrapper[A]}
}

func (s *scenario[A]) drawTree(tensors []*tensor, depth int) node[A] {
	if s.IntN(4) <= depth {
		return pick(s.random, rules[A]()...)(s, tensors, depth)
	}
	return pick(s.random, wrappers[A]()...)(s, tensors, depth)
}

func drawJoin[A grad.Float](s *scenario[A], tensors []*tensor, depth int) node[A] {
	groups := make([][]*tensor, 1+s.IntN(3))
	for _, t := range tensors {
		i := s.IntN(len(groups))
		groups[i] = append(groups[i], t)
	}
	s.note("Join of %d:", len(groups))
	var parts []node[A]
	for _, group := range groups {
		parts = append(parts, s.drawTree(group, depth+1))
	}
	return joinNodes(parts...)
}

func joinNodes[A grad.Float](parts ...node[A]) node[A] {
	averages := map[*tensor]func() []float64{}
	for _, part := range parts {
		maps.Copy(averages, part.averages)
	}
	return node[A]{
		averages: averages,
		build: func() opt.Optimizer[A] {
			var built []opt.Optimizer[A]
			for _, part := range parts {
				built = append(built, part.build())
			}
			return must(opt.Join(built...))
		},
		step: func(g gradient, lr float64) {
			for _, part := range parts {
				part.step(g, lr)
			}
		},
	}
}

func drawScaleLR[A grad.Float](s *scenario[A], tensors []*tensor, depth int) node[A] {
	factor := pick(s.random, 0.3, 1.5)
	s.note("ScaleLR by %v of:", factor)
	inner := s.drawTree(tensors, depth+1)
	return node[A]{
		averages: inner.averages,
		build:    func() opt.Optimizer[A] { return must(opt.ScaleLR(inner.build(), factor)) },
		step:     func(g gradient, lr float64) { inner.step(g, lr*factor) },
	}
}

func drawGroups[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	groups, models, cfg := map[string]opt.Group{}, map[*tensor]*ruleState{}, s.adamConfig()
	for i, t := range tensors {
		groups[t.name], models[t] = opt.Group{LRFactor: pick(s.random, 0.3, 1), WeightDecay: s.maybe(0.2)}, new(ruleState)
		if i > 0 && s.IntN(3) == 0 {
			groups[t.name] = opt.Group{}
		}
	}
	s.note("Groups %v of AdamW %+v", groups, cfg)
	withDecay := func(decay float64) opt.AdamConfig {
		c := cfg
		c.WeightDecay = decay
		return c
	}
	return node[A]{
		build: func() opt.Optimizer[A] {
			return must(opt.Groups(s.view(tensors),
				func(p grad.Param[A, grad.Dyn]) opt.Group { return groups[p.Name()] },
				func(view *grad.Params[A], decay float64) (*opt.Adam[A], error) {
					return newAdamW(view, withDecay(decay))
				}))
		},
		step: func(g gradient, lr float64) {
			for _, t := range tensors {
				group := groups[t.name]
				models[t].step(adam(withDecay(group.WeightDecay), true), t, g[t], lr*group.LRFactor)
			}
		},
	}
}

// usersWrapper hides the type of the optimizer inside it.
type usersWrapper[A grad.Float] struct{ opt.Optimizer[A] }

func drawUsersWrapper[A grad.Float](s *scenario[A], tensors []*tensor, depth int) node[A] {
	s.note("a user's wrapper of:")
	inner := s.drawTree(tensors, depth+1)
	return node[A]{build: func() opt.Optimizer[A] { return usersWrapper[A]{inner.build()} }, step: inner.step}
}
