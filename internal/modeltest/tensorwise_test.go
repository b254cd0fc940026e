package modeltest

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// These are the rules in which one element's step depends on others.

// touchedRows returns where those rows of a width start of which any element is touched.
func (e *entry) touchedRows(width int) (starts []int) {
	for start := 0; start < len(e.values); start += width {
		if slices.Contains(e.touched[start:start+width], true) {
			starts = append(starts, start)
		}
	}
	return starts
}

func drawAdagrad[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	initialSum, rowWise := s.maybe(0.5), s.oneIn(2)
	return ruleOf(opt.NewAdagrad[A], func() opt.AdagradConfig {
		return opt.AdagradConfig{Eps: eps, LRDecay: s.maybe(0.1), WeightDecay: s.maybe(0.1), InitialSum: initialSum, RowWise: rowWise}
	}, func(c opt.AdagradConfig) update {
		return func(p *tensor, e *entry, state *ruleState, lr float64) {
			width := 1 // So many elements share a sum.
			if c.RowWise {
				width = p.rowSize()
			}
			for _, start := range e.touchedRows(width) {
				weights, values, sum := p.weights[start:start+width], e.values[start:], &state.elements[start][0]
				for i, w := range weights {
					g := values[i] + c.WeightDecay*w
					*sum += g * g / float64(width)
				}
				for i, w := range weights {
					weights[i] -= lr / (1 + (state.t-1)*c.LRDecay) * (values[i] + c.WeightDecay*w) / (math.Sqrt(c.InitialSum+*sum) + c.Eps)
				}
			}
		}
	}).node(s, tensors)
}

func drawLAMB[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleOf(opt.NewLAMB[A], func() opt.LAMBConfig {
		return opt.LAMBConfig{Beta1: s.maybe(0.9), Beta2: 0.95, Eps: eps, WeightDecay: s.maybe(0.1)}
	}, func(c opt.LAMBConfig) update {
		return func(p *tensor, e *entry, state *ruleState, lr float64) {
			var weightSquares, updateSquares float64
			corrected(c.Beta1, c.Beta2, func(x *element, correction1, correction2 float64) {
				_, m, v, _ := x.adamMoments(opt.AdamConfig{Beta1: c.Beta1, Beta2: c.Beta2}, false)
				u := m/correction1/(math.Sqrt(v/correction2)+c.Eps) + c.WeightDecay*x.w
				weightSquares, updateSquares, x.state[2] = weightSquares+x.w*x.w, updateSquares+u*u, u
			})(p, e, state, lr)
			if weightSquares > 0 && updateSquares > 0 {
				lr *= math.Sqrt(weightSquares / updateSquares)
			}
			elementwise(func(x *element) {
				x.w -= lr * x.state[2]
				if lr > 1 {
					x.slack = lr * s.tolerance // The ratio magnifies the rounding of a small update.
				}
			})(p, e, state, lr)
		}
	}).node(s, tensors)
}

func drawAdafactor[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	return ruleOf(opt.NewAdafactor[A], func() opt.AdafactorConfig {
		return opt.AdafactorConfig{Beta2Decay: pick(s.random, -0.8, -0.3), Eps1: eps, Eps2: pick(s.random, 1e-3, 2), D: pick(s.random, 1.0, 2), WeightDecay: s.maybe(0.1)}
	}, func(c opt.AdafactorConfig) update {
		return func(p *tensor, e *entry, state *ruleState, lr float64) {
			rows, width := e.touchedRows(p.rowSize()), p.rowSize()
			variances := adafactorVariances(p, e, state, rows, math.Pow(state.t, c.Beta2Decay))
			var weightSquares, updateSquares float64
			for _, start := range rows {
				for i := start; i < start+width; i++ {
					u := e.values[i] / max(math.Sqrt(variances[i]), c.Eps1)
					weightSquares, updateSquares = weightSquares+p.weights[i]*p.weights[i], updateSquares+u*u
				}
			}
			n := float64(len(rows) * width)
			rate := min(lr, 1/math.Sqrt(state.t)) * max(c.Eps2, math.Sqrt(weightSquares/n)) / max(1, math.Sqrt(updateSquares/n)/c.D)
			for _, start := range rows {
				for i := start; i < start+width; i++ {
					p.weights[i] -= lr*c.WeightDecay*p.weights[i] + rate*e.values[i]/max(math.Sqrt(variances[i]), c.Eps1)
				}
			}
		}
	}).node(s, tensors)
}

// adafactorVariances updates the averages of the touched rows, and returns each element's estimate.
func adafactorVariances(p *tensor, e *entry, state *ruleState, rows []int, gain float64) []float64 {
	variances := make([]float64, len(e.values))
	// A line's average is kept with its first element, and a column's with its element in the first line.
	matrix := func(first int, lines []int, cols int) {
		var meanOfLines float64
		for j := range cols {
			state.elements[first+j][1] *= 1 - gain
		}
		for _, line := range lines {
			state.elements[line][0] *= 1 - gain
			for j, g := range e.values[line : line+cols] {
				state.elements[line][0] += gain * g * g / float64(cols)
				state.elements[first+j][1] += gain * g * g / float64(len(lines))
			}
			meanOfLines += state.elements[line][0] / float64(len(lines))
		}
		for _, line := range lines {
			for j := range cols {
				variances[line+j] = state.elements[line][0] * state.elements[first+j][1] / max(meanOfLines, eps)
			}
		}
	}
	switch {
	case len(rows) == 0:
	case len(p.shape) < 2:
		for _, i := range rows {
			state.elements[i][0] += gain * (e.values[i]*e.values[i] - state.elements[i][0])
			variances[i] = state.elements[i][0]
		}
	case len(p.shape) == 2:
		matrix(0, rows, p.shape[1])
	default:
		for _, start := range rows {
			var lines []int
			for line := range p.shape[1] {
				lines = append(lines, start+line*p.shape[2])
			}
			matrix(start, lines, p.shape[2])
		}
	}
	return variances
}

// withZeros returns an entry in which all of a parameter is touched.
func (e *entry) withZeros(p *tensor) *entry {
	return &entry{values: extended(slices.Clone(e.values), p.size()), touched: slices.Repeat([]bool{true}, p.size())}
}

// drawMuon joins Muon on the matrices with AdamW on the rest.
func drawMuon[A grad.Float](s *scenario[A], tensors []*tensor, depth int) node[A] {
	matrices := slices.DeleteFunc(slices.Clone(tensors), func(t *tensor) bool { return len(t.shape) < 2 })
	others := slices.DeleteFunc(slices.Clone(tensors), func(t *tensor) bool { return len(t.shape) >= 2 })
	return joinNodes(drawAdamW(s, others, depth), ruleOf(opt.NewMuon[A], func() opt.MuonConfig {
		c := opt.DefaultMuon()
		// Each further iteration would magnify the rounding of small singular values.
		c.Momentum, c.Nesterov, c.WeightDecay, c.Eps, c.NSSteps = s.maybe(0.8), s.oneIn(2), s.maybe(0.1), eps, 1+s.IntN(2)
		return c
	}, muon).node(s, matrices))
}

func muon(c opt.MuonConfig) update {
	return func(p *tensor, e *entry, state *ruleState, lr float64) {
		rows, cols, squares := p.shape[0], p.rowSize(), 0.0
		x := dense{rows, cols, e.withZeros(p).values}
		for i, g := range x.values {
			m := &state.elements[i][0]
			*m = c.Momentum**m + (1-c.Momentum)*g
			x.values[i] = *m
			if c.Nesterov {
				x.values[i] = c.Momentum**m + (1-c.Momentum)*g
			}
			squares += x.values[i] * x.values[i]
		}
		for i := range x.values {
			x.values[i] /= max(math.Sqrt(squares), c.Eps)
		}
		for range c.NSSteps {
			gram := x.transposed().times(x)
			cubed := x.times(gram)
			for i, fifth := range cubed.times(gram).values {
				x.values[i] = c.NSCoefficients[0]*x.values[i] + c.NSCoefficients[1]*cubed.values[i] + c.NSCoefficients[2]*fifth
			}
		}
		for i, step := range x.values {
			p.weights[i] -= lr*c.WeightDecay*p.weights[i] + lr*math.Sqrt(max(1, float64(rows)/float64(cols)))*step
		}
	}
}

// The model of ScheduleFree keeps z − x, so that it can take over the library's y.
func drawScheduleFree[A grad.Float](s *scenario[A], tensors []*tensor, _ int) node[A] {
	lrPower, stepPower, states := s.maybe(2), s.maybe(0.5), map[*tensor]*ruleState{}
	n := ruleOf(opt.NewScheduleFree[A], func() opt.ScheduleFreeConfig {
		return opt.ScheduleFreeConfig{
			Beta1: pick(s.random, 0.5, 0.9), Beta2: 0.95, Eps: eps, WeightDecay: s.maybe(0.1), WeightLRPower: lrPower, WeightStepPower: stepPower,
		}
	}, func(c opt.ScheduleFreeConfig) update {
		return func(p *tensor, e *entry, state *ruleState, lr float64) {
			states[p] = state
			highestRate, weightSum, lastBeta1 := &state.scalars[0], &state.scalars[1], &state.scalars[2]
			*highestRate = max(*highestRate, lr)
			weight := math.Pow(*highestRate, lrPower) * math.Pow(state.t, stepPower)
			*weightSum += weight
			corrected(0, c.Beta2, func(el *element, _, correction float64) {
				v, lead := &el.state[0], &el.state[1]
				*v = c.Beta2**v + (1-c.Beta2)*el.g*el.g
				x := el.w - (1-*lastBeta1)**lead
				z := x + *lead
				z -= lr * (el.g/(math.Sqrt(*v/correction)+c.Eps) + c.WeightDecay*(c.Beta1*x+(1-c.Beta1)*z))
				if weight > 0 {
					x += weight / *weightSum * (z - x)
				}
				el.w, *lead = c.Beta1*x+(1-c.Beta1)*z, z-x
			})(p, e.withZeros(p), state, lr)
			*lastBeta1 = c.Beta1
		}
	}).node(s, tensors)
	n.averages = map[*tensor]func() []float64{}
	for _, t := range tensors {
		n.averages[t] = func() []float64 {
			x := slices.Clone(t.weights)
			if state := states[t]; state != nil {
				for i, element := range state.elements {
					x[i] -= (1 - state.scalars[2]) * element[1]
				}
			}
			return x
		}
	}
	return n
}
