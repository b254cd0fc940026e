package modeltest

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// moments advances Adam's m and v, with either kind of decay, and returns the gradient too.
func (x *element) moments(beta1, beta2, decay float64, decoupled bool) (g, m, v float64) {
	if g = x.g; decoupled {
		x.w -= x.lr * decay * x.w
	} else {
		g += decay * x.w
	}
	x.state[0] = beta1*x.state[0] + (1-beta1)*g
	x.state[1] = beta2*x.state[1] + (1-beta2)*g*g
	return g, x.state[0], x.state[1]
}

func (x *element) correction(beta float64) float64 { return 1 - math.Pow(beta, x.t) }

func drawNAdam[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleNode(s, tensors, opt.NewNAdam[A], func() opt.NAdamConfig {
		return opt.NAdamConfig{Beta1: s.maybe(0.9), Beta2: 0.95, Eps: eps, WeightDecay: s.maybe(0.1), MomentumDecay: 2, DecoupledWeightDecay: s.oneIn(2)}
	}, func(c opt.NAdamConfig) update {
		mu := func(t float64) float64 { return c.Beta1 * (1 - math.Pow(0.96, t*c.MomentumDecay)/2) }
		return func(p *tensor, e *entry, state [][4]float64, t, lr float64) {
			product, now, next := 1.0, mu(t), mu(t+1)
			for step := 1.0; step <= t; step++ {
				product *= mu(step)
			}
			elementwise(func(x *element) {
				g, m, v := x.moments(c.Beta1, c.Beta2, c.WeightDecay, c.DecoupledWeightDecay)
				m = next*m/(1-product*next) + (1-now)*g/(1-product)
				x.w -= lr * m / (math.Sqrt(v/x.correction(c.Beta2)) + c.Eps)
			})(p, e, state, t, lr)
		}
	})
}

func drawRAdam[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleNode(s, tensors, opt.NewRAdam[A], func() opt.RAdamConfig {
		return opt.RAdamConfig{Beta1: s.maybe(0.9), Beta2: 0.95, Eps: eps, WeightDecay: s.maybe(0.1), DecoupledWeightDecay: s.oneIn(2)}
	}, func(c opt.RAdamConfig) update {
		return elementwise(func(x *element) {
			_, m, v := x.moments(c.Beta1, c.Beta2, c.WeightDecay, c.DecoupledWeightDecay)
			limit, correction := 2/(1-c.Beta2)-1, x.correction(c.Beta2)
			if rho := limit - 2*x.t*(1-correction)/correction; rho > 5 {
				m *= math.Sqrt((rho-4)*(rho-2)*limit/((limit-4)*(limit-2)*rho)) * math.Sqrt(correction) / (math.Sqrt(v) + c.Eps)
			}
			x.w -= x.lr * m / x.correction(c.Beta1)
		})
	})
}

func drawAdamax[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleNode(s, tensors, opt.NewAdamax[A], func() opt.AdamaxConfig {
		return opt.AdamaxConfig{Beta1: s.maybe(0.9), Beta2: 0.95, Eps: eps, WeightDecay: s.maybe(0.1)}
	}, func(c opt.AdamaxConfig) update {
		return elementwise(func(x *element) {
			g, m, _ := x.moments(c.Beta1, c.Beta2, c.WeightDecay, false)
			x.state[2] = max(c.Beta2*x.state[2], math.Abs(g)+c.Eps)
			x.w -= x.lr / x.correction(c.Beta1) * m / x.state[2]
		})
	})
}

func drawAdadelta[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleNode(s, tensors, opt.NewAdadelta[A], func() opt.AdadeltaConfig {
		return opt.AdadeltaConfig{Rho: s.maybe(0.9), Eps: eps, WeightDecay: s.maybe(0.1)}
	}, func(c opt.AdadeltaConfig) update {
		return elementwise(func(x *element) {
			g, _, v := x.moments(0, c.Rho, c.WeightDecay, false)
			delta := g * math.Sqrt((x.state[2]+c.Eps)/(v+c.Eps))
			x.state[2] = c.Rho*x.state[2] + (1-c.Rho)*delta*delta
			x.w -= x.lr * delta
		})
	})
}

func drawFTRL[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleNode(s, tensors, opt.NewFTRL[A], func() opt.FTRLConfig {
		return opt.FTRLConfig{InitialSum: s.maybe(0.5), Beta: 1, L1: s.maybe(0.2), L2: s.maybe(0.3), L2Shrinkage: s.maybe(0.1)}
	}, func(c opt.FTRLConfig) update {
		return elementwise(func(x *element) {
			if x.lr == 0 {
				return
			}
			sum, z := &x.state[0], &x.state[1]
			before := math.Sqrt(c.InitialSum + *sum)
			*sum += x.g * x.g
			root := math.Sqrt(c.InitialSum + *sum)
			*z += x.g + 2*c.L2Shrinkage*x.w - (root-before)/x.lr*x.w
			x.w = -math.Copysign(max(math.Abs(*z)-c.L1, 0), *z) / ((root+c.Beta)/x.lr + 2*c.L2)
		})
	})
}

func drawLAMB[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleNode(s, tensors, opt.NewLAMB[A], func() opt.LAMBConfig {
		return opt.LAMBConfig{Beta1: 0.9, Beta2: 0.95, Eps: eps, WeightDecay: s.maybe(0.1)}
	}, func(c opt.LAMBConfig) update {
		return func(p *tensor, e *entry, state [][4]float64, t, lr float64) {
			var weights, update float64
			elementwise(func(x *element) {
				_, m, v := x.moments(c.Beta1, c.Beta2, 0, false)
				x.state[2] = m/x.correction(c.Beta1)/(math.Sqrt(v/x.correction(c.Beta2))+c.Eps) + c.WeightDecay*x.w
				weights, update = math.Hypot(weights, x.w), math.Hypot(update, x.state[2])
			})(p, e, state, t, lr)
			if weights > 0 && update > 0 {
				lr *= weights / update
			}
			elementwise(func(x *element) { x.w -= lr * x.state[2] })(p, e, state, t, lr)
		}
	})
}

// The model keeps z − x, and so works whatever else has moved the weights.
func drawScheduleFree[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleNode(s, tensors, opt.NewScheduleFree[A], func() opt.ScheduleFreeConfig {
		return opt.ScheduleFreeConfig{Beta1: s.maybe(0.9), Beta2: 0.95, Eps: eps, WeightDecay: s.maybe(0.1)}
	}, func(c opt.ScheduleFreeConfig) update {
		return func(p *tensor, e *entry, state [][4]float64, t, lr float64) {
			all := entry{values: extended(slices.Clone(e.values), p.size()), touched: slices.Repeat([]bool{true}, p.size())}
			elementwise(func(x *element) {
				g, _, v := x.moments(0, c.Beta2, 0, false)
				average := x.w - (1-c.Beta1)*x.state[2]
				z := average + x.state[2] - lr*(g/(math.Sqrt(v/x.correction(c.Beta2))+c.Eps)+c.WeightDecay*x.w)
				average += (z - average) / t
				x.w, x.state[2] = c.Beta1*average+(1-c.Beta1)*z, z-average
			})(p, &all, state, t, lr)
		}
	})
}
