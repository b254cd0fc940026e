package modeltest

import (
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

func (r random) precision() opt.Precision {
	return pick(r, opt.FullPrecision, opt.FullPrecision, opt.BFloat16)
}

// momentError bounds how far random rounding has moved a moment that keeps that
// share of itself and has just had a term added. It uses the element's last state.
func (x *element) momentError(p opt.Precision, keep, term float64) float64 {
	if p == opt.FullPrecision {
		return 0
	}
	magnitude := &x.state[3]
	*magnitude = keep**magnitude + math.Abs(term)
	return 0.05 * *magnitude
}

func drawSGD[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	moments := s.precision()
	return ruleOf(opt.NewSGD[A], func() opt.SGDConfig {
		c := opt.SGDConfig{Momentum: s.maybe(0.8), Dampening: s.maybe(0.3), WeightDecay: s.maybe(0.1), Moments: moments}
		c.Nesterov = c.Momentum > 0 && c.Dampening == 0 && s.oneIn(2)
		return c
	}, func(c opt.SGDConfig) update {
		return elementwise(func(x *element) {
			g, buffer := x.g+c.WeightDecay*x.w, &x.state[0]
			if c.Momentum == 0 {
				x.w -= x.lr * g
				return
			}
			*buffer = c.Momentum**buffer + (1-c.Dampening)*g
			if x.t == 1 {
				*buffer = g
			}
			x.slack = x.lr * x.momentError(moments, c.Momentum, g)
			if c.Nesterov {
				x.w -= x.lr * (g + c.Momentum**buffer)
			} else {
				x.w -= x.lr * *buffer
			}
		})
	}, func(c opt.SGDConfig) [4]bool { return [4]bool{c.Momentum == 0} }).node(s, tensors)
}

func (r random) adamConfig() opt.AdamConfig {
	return opt.AdamConfig{Beta1: r.maybe(0.9), Beta2: pick(r, 0.8, 0.95), Eps: eps, WeightDecay: r.maybe(0.1), AMSGrad: r.oneIn(3)}
}

// adamMoments applies the decay and updates m and v. It returns them with the gradient
// that they got, and a bound on the error of m.
func (x *element) adamMoments(c opt.AdamConfig, decoupled bool) (g, m, v, mError float64) {
	g = x.g
	if decoupled {
		x.w -= x.lr * c.WeightDecay * x.w
	} else {
		g += c.WeightDecay * x.w
	}
	x.state[0] = c.Beta1*x.state[0] + (1-c.Beta1)*g
	x.state[1] = c.Beta2*x.state[1] + (1-c.Beta2)*g*g
	return g, x.state[0], x.state[1], x.momentError(c.Moments, c.Beta1, (1-c.Beta1)*g)
}

// corrected gives a formula 1 − Beta1ᵗ and 1 − Beta2ᵗ.
func corrected(beta1, beta2 float64, formula func(x *element, correction1, correction2 float64)) update {
	return func(p *tensor, e *entry, state *ruleState, lr float64) {
		correction1, correction2 := 1-math.Pow(beta1, state.t), 1-math.Pow(beta2, state.t)
		elementwise(func(x *element) { formula(x, correction1, correction2) })(p, e, state, lr)
	}
}

func adam(c opt.AdamConfig, decoupled bool) update {
	return corrected(c.Beta1, c.Beta2, func(x *element, correction1, correction2 float64) {
		_, m, v, mError := x.adamMoments(c, decoupled)
		if c.AMSGrad {
			v = max(v, x.state[2])
			x.state[2] = v
		}
		rate := x.lr / correction1 / (math.Sqrt(v/correction2) + c.Eps)
		x.w, x.slack = x.w-rate*m, rate*mError
	})
}

// adamConfigs returns a function that draws configs of one precision.
func (s *scenario[A]) adamConfigs() func() opt.AdamConfig {
	moments := s.precision()
	return func() opt.AdamConfig {
		c := s.adamConfig()
		c.Moments = moments
		return c
	}
}

func withoutAMSGrad(c opt.AdamConfig) [4]bool { return [4]bool{2: !c.AMSGrad} }

func newAdamW[A grad.Float](ps *grad.Params[A], c opt.AdamConfig) (*opt.Adam[A], error) {
	return opt.NewAdamW(ps, opt.AdamWConfig(c))
}

func drawAdam[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleOf(opt.NewAdam[A], s.adamConfigs(), func(c opt.AdamConfig) update { return adam(c, false) }, withoutAMSGrad).node(s, tensors)
}

func drawAdamW[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleOf(newAdamW[A], s.adamConfigs(), func(c opt.AdamConfig) update { return adam(c, true) }, withoutAMSGrad).node(s, tensors)
}

func drawNAdam[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleOf(opt.NewNAdam[A], func() opt.NAdamConfig {
		return opt.NAdamConfig{
			Beta1: pick(s.random, 0.7, 0.9), Beta2: pick(s.random, 0.8, 0.95), Eps: eps, WeightDecay: s.maybe(0.1),
			MomentumDecay: s.maybe(0.5), DecoupledWeightDecay: s.oneIn(2),
		}
	}, func(c opt.NAdamConfig) update {
		mu := func(t float64) float64 { return c.Beta1 * (1 - math.Pow(0.96, t*c.MomentumDecay)/2) }
		shared := opt.AdamConfig{Beta1: c.Beta1, Beta2: c.Beta2, WeightDecay: c.WeightDecay}
		return func(p *tensor, e *entry, state *ruleState, lr float64) {
			now, next, product := mu(state.t), mu(state.t+1), &state.scalars[0]
			*product *= now
			if state.t == 1 {
				*product = now
			}
			corrected(0, c.Beta2, func(x *element, _, correction2 float64) {
				g, m, v, _ := x.adamMoments(shared, c.DecoupledWeightDecay)
				rate, ofM, ofG := lr/(math.Sqrt(v/correction2)+c.Eps), next/(1-*product*next), (1-now)/(1-*product)
				x.w -= rate * (ofM*m + ofG*g)
			})(p, e, state, lr)
		}
	}).node(s, tensors)
}

func drawRAdam[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleOf(opt.NewRAdam[A], func() opt.RAdamConfig {
		return opt.RAdamConfig{
			Beta1: s.maybe(0.9), Beta2: pick(s.random, 0.8, 0.95), Eps: eps, WeightDecay: s.maybe(0.1),
			DecoupledWeightDecay: s.oneIn(2),
		}
	}, func(c opt.RAdamConfig) update {
		shared := opt.AdamConfig{Beta1: c.Beta1, Beta2: c.Beta2, WeightDecay: c.WeightDecay}
		return corrected(c.Beta1, c.Beta2, func(x *element, correction1, correction2 float64) {
			_, m, v, _ := x.adamMoments(shared, c.DecoupledWeightDecay)
			rate, limit := x.lr/correction1, 2/(1-c.Beta2)-1
			if rho := limit - 2*x.t*(1-correction2)/correction2; rho > 5 {
				rate *= math.Sqrt((rho-4)*(rho-2)*limit/((limit-4)*(limit-2)*rho)*correction2) / (math.Sqrt(v) + c.Eps)
			}
			x.w -= rate * m
		})
	}).node(s, tensors)
}

func drawAdamax[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleOf(opt.NewAdamax[A], func() opt.AdamaxConfig {
		return opt.AdamaxConfig{Beta1: s.maybe(0.9), Beta2: 0.95, Eps: eps, WeightDecay: s.maybe(0.1)}
	}, func(c opt.AdamaxConfig) update {
		return corrected(c.Beta1, 0, func(x *element, correction, _ float64) {
			g, m, u := x.g+c.WeightDecay*x.w, &x.state[0], &x.state[1]
			*m = c.Beta1**m + (1-c.Beta1)*g
			*u = max(c.Beta2**u, math.Abs(g)+c.Eps)
			x.w -= x.lr / correction * *m / *u
		})
	}).node(s, tensors)
}

func drawAdadelta[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleOf(opt.NewAdadelta[A], func() opt.AdadeltaConfig {
		return opt.AdadeltaConfig{Rho: pick(s.random, 0.5, 0.9), Eps: eps, WeightDecay: s.maybe(0.1)}
	}, func(c opt.AdadeltaConfig) update {
		return elementwise(func(x *element) {
			g, v, a := x.g+c.WeightDecay*x.w, &x.state[0], &x.state[1]
			*v = c.Rho**v + (1-c.Rho)*g*g
			delta := g * math.Sqrt((*a+c.Eps)/(*v+c.Eps))
			*a = c.Rho**a + (1-c.Rho)*delta*delta
			x.w -= x.lr * delta
		})
	}).node(s, tensors)
}

func drawRMSprop[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleOf(opt.NewRMSprop[A], func() opt.RMSpropConfig {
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
	}, func(c opt.RMSpropConfig) [4]bool { return [4]bool{1: !c.Centered, 2: c.Momentum == 0} }).node(s, tensors)
}

func drawLion[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	moments := s.precision()
	return ruleOf(opt.NewLion[A], func() opt.LionConfig {
		return opt.LionConfig{Beta1: 0.9, Beta2: pick(s.random, 0.6, 0.8), WeightDecay: s.maybe(0.1), Moments: moments}
	}, func(c opt.LionConfig) update {
		return elementwise(func(x *element) {
			m := &x.state[0]
			x.w -= x.lr * c.WeightDecay * x.w
			mError := x.momentError(moments, c.Beta2, (1-c.Beta2)*x.g)
			if direction := c.Beta1**m + (1-c.Beta1)*x.g; *m != 0 || x.g != 0 {
				x.w -= math.Copysign(x.lr, direction)
				if math.Abs(direction) < s.tolerance+mError {
					x.slack = 2 * x.lr // Rounding decides the sign.
				}
			}
			*m = c.Beta2**m + (1-c.Beta2)*x.g
		})
	}).node(s, tensors)
}

func drawFTRL[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleOf(opt.NewFTRL[A], func() opt.FTRLConfig {
		return opt.FTRLConfig{InitialSum: pick(s.random, 0.1, 0.5), Beta: s.maybe(1), L1: s.maybe(0.5), L2: s.maybe(2), L2Shrinkage: s.maybe(0.1)}
	}, func(c opt.FTRLConfig) update {
		var highest float64
		step := elementwise(func(x *element) {
			if x.lr == 0 {
				return
			}
			squares, z := &x.state[0], &x.state[1]
			before := math.Sqrt(c.InitialSum + *squares)
			*squares += x.g * x.g
			root := math.Sqrt(c.InitialSum + *squares)
			*z += x.lr/highest*(x.g+2*c.L2Shrinkage*x.w) - (root-before)/highest*x.w
			x.w = -math.Copysign(max(math.Abs(*z)-c.L1, 0), *z) / ((root+c.Beta)/highest + 2*c.L2)
		})
		return func(p *tensor, e *entry, state *ruleState, lr float64) {
			highest = max(state.scalars[0], lr)
			state.scalars[0] = highest
			step(p, e, state, lr)
		}
	}).node(s, tensors)
}
