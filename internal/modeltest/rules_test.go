package modeltest

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// eps is large, so that rounding in a gradient near zero cannot decide a step.
const eps = 0.01

// element is what an element-wise rule sees of one weight in one step.
type element struct {
	w, g, lr float64
	t        float64     // the parameter's step, from 1
	state    *[4]float64 // zero at first
	slack    float64     // how far beyond rounding the library's w may differ
}

// update is the model of a rule. It applies one entry in a parameter's step t.
type update func(p *tensor, e *entry, state [][4]float64, t, lr float64)

// elementwise applies a formula to each touched element.
func elementwise(formula func(x *element)) update {
	return func(p *tensor, e *entry, state [][4]float64, t, lr float64) {
		var x element
		for i, g := range e.values {
			if e.touched[i] {
				x = element{w: p.weights[i], g: g, lr: lr, t: t, state: &state[i]}
				formula(&x)
				if p.weights[i] = x.w; x.slack > 0 {
					p.slack[i] += x.slack
				}
			}
		}
	}
}

// rules lists a function for every update rule but Adafactor and Muon, which draws its settings.
func rules[A grad.Float]() []drawNode[A] {
	return []drawNode[A]{
		drawSGD[A], drawAdam[A], drawAdamW[A], drawAdagrad[A], drawRMSprop[A], drawLion[A],
		drawNAdam[A], drawRAdam[A], drawAdamax[A], drawAdadelta[A], drawFTRL[A], drawLAMB[A], drawScheduleFree[A],
	}
}

// ruleNode pairs a rule's constructor with its model.
func ruleNode[A grad.Float, C any, O opt.Optimizer[A]](
	s *scenario[A], tensors []*tensor, construct func(*grad.Params[A], C) (O, error), drawConfig func() C, model func(C) update,
) node[A] {
	cfg := drawConfig()
	s.note("%T%+v on %v", cfg, cfg, tensors)
	states, steps := map[*tensor][][4]float64{}, map[*tensor]float64{}
	return node[A]{
		build: func() opt.Optimizer[A] { return must(construct(s.view(tensors), cfg)) },
		step: func(g gradient, lr float64) {
			for _, p := range tensors {
				if e := g[p]; e != nil {
					steps[p]++
					states[p] = extended(states[p], p.size())
					model(cfg)(p, e, states[p], steps[p], lr)
				}
			}
		},
	}
}

func drawSGD[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleNode(s, tensors, opt.NewSGD[A], func() opt.SGDConfig {
		c := opt.SGDConfig{Momentum: s.maybe(0.8), Dampening: s.maybe(0.3), WeightDecay: s.maybe(0.1)}
		c.Nesterov = c.Momentum > 0 && c.Dampening == 0 && s.oneIn(2)
		return c
	}, func(c opt.SGDConfig) update {
		return elementwise(func(x *element) {
			g, buffer := x.g+c.WeightDecay*x.w, &x.state[0]
			if c.Momentum == 0 {
				x.w -= x.lr * g
				return
			}
			if *buffer = c.Momentum**buffer + (1-c.Dampening)*g; x.t == 1 {
				*buffer = g
			}
			if c.Nesterov {
				x.w -= x.lr * (g + c.Momentum**buffer)
			} else {
				x.w -= x.lr * *buffer
			}
		})
	})
}

func (r random) adamConfig() opt.AdamConfig {
	return opt.AdamConfig{Beta1: r.maybe(0.9), Beta2: 0.95, Eps: eps, WeightDecay: r.maybe(0.1), AMSGrad: r.oneIn(3)}
}

func drawAdam[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleNode(s, tensors, opt.NewAdam[A], s.adamConfig, func(c opt.AdamConfig) update { return adam(c, c.WeightDecay, 0) })
}

func drawAdamW[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleNode(s, tensors, opt.NewAdamW[A],
		func() opt.AdamWConfig { return opt.AdamWConfig(s.adamConfig()) },
		func(c opt.AdamWConfig) update { return adam(opt.AdamConfig(c), 0, c.WeightDecay) })
}

func adam(c opt.AdamConfig, l2, decoupled float64) update {
	return func(p *tensor, e *entry, state [][4]float64, t, lr float64) {
		correction1, correction2 := 1-math.Pow(c.Beta1, t), 1-math.Pow(c.Beta2, t)
		elementwise(func(x *element) {
			g, m, v, divisor := x.g+l2*x.w, &x.state[0], &x.state[1], &x.state[2]
			*m = c.Beta1**m + (1-c.Beta1)*g
			*v = c.Beta2**v + (1-c.Beta2)*g*g
			if !c.AMSGrad || *v > *divisor {
				*divisor = *v
			}
			x.w -= lr*decoupled*x.w + lr*(*m/correction1)/(math.Sqrt(*divisor/correction2)+c.Eps)
		})(p, e, state, t, lr)
	}
}

func drawAdagrad[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleNode(s, tensors, opt.NewAdagrad[A], func() opt.AdagradConfig {
		return opt.AdagradConfig{Eps: eps, LRDecay: s.maybe(0.1), WeightDecay: s.maybe(0.1), InitialSum: s.maybe(0.5), RowWise: s.oneIn(2)}
	}, func(c opt.AdagradConfig) update {
		return func(p *tensor, e *entry, state [][4]float64, t, lr float64) {
			width := 1 // so many elements share a sum
			if c.RowWise {
				width = p.rowSize()
			}
			for start := 0; start < len(e.values); start += width {
				if !slices.Contains(e.touched[start:start+width], true) {
					continue
				}
				weights, values, sum := p.weights[start:start+width], e.values[start:], &state[start][0]
				for i, w := range weights {
					g := values[i] + c.WeightDecay*w
					*sum += g * g / float64(width)
				}
				for i, w := range weights {
					weights[i] -= lr / (1 + (t-1)*c.LRDecay) * (values[i] + c.WeightDecay*w) / (math.Sqrt(c.InitialSum+*sum) + c.Eps)
				}
			}
		}
	})
}

func drawRMSprop[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleNode(s, tensors, opt.NewRMSprop[A], func() opt.RMSpropConfig {
		return opt.RMSpropConfig{Alpha: 0.9, Eps: eps, Momentum: s.maybe(0.5), WeightDecay: s.maybe(0.1), Centered: s.oneIn(2)}
	}, func(c opt.RMSpropConfig) update {
		return elementwise(func(x *element) {
			g, v, m, buffer := x.g+c.WeightDecay*x.w, &x.state[0], &x.state[1], &x.state[2]
			*v = c.Alpha**v + (1-c.Alpha)*g*g
			if c.Centered {
				*m = c.Alpha**m + (1-c.Alpha)*g
			}
			*buffer = c.Momentum**buffer + g/(math.Sqrt(*v-*m**m)+c.Eps)
			x.w -= x.lr * *buffer
		})
	})
}

func drawLion[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleNode(s, tensors, opt.NewLion[A], func() opt.LionConfig {
		return opt.LionConfig{Beta1: 0.9, Beta2: 0.8, WeightDecay: s.maybe(0.1)}
	}, func(c opt.LionConfig) update {
		return elementwise(func(x *element) {
			m := &x.state[0]
			x.w -= x.lr * c.WeightDecay * x.w
			if direction := c.Beta1**m + (1-c.Beta1)*x.g; direction != 0 {
				x.w -= math.Copysign(x.lr, direction)
				if s.near(direction, 0, 1) {
					x.slack = 2 * x.lr // Rounding decides the sign.
				}
			}
			*m = c.Beta2**m + (1-c.Beta2)*x.g
		})
	})
}
