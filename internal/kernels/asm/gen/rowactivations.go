package main

import "math"

// Activations and their gradients.

func relu(x value) value { return x.atLeast(0) }

// reluBackward passes dy where x is NaN, as PyTorch does.
func reluBackward(dy *operand, x value) value {
	d := dy.load()
	return x.below(x.f.minPositive(), x.f.number(0), d)
}

// normalTail is exp(−a²/2)·weight(a, R), where a = |x| and R = Φ(−a)·exp(a²/2).
// Unlike 1 + erf, it keeps its digits for a large a.
func normalTail(x value, weight func(a, ratio value) value) value {
	f := x.f
	a := x.abs().atMost(math.Sqrt(2 * math.Ln2 * f.bias())) // The exponential is 0 from there on.
	w := weight(a, a.horner(tailNumerator.of(f)).div(a.horner(tailDenominator.of(f))))
	r, power := splitPower(a.mul(a).scaled(-math.Log2E / 2))
	w = w.mul(power)
	return exp2Near0(r).mul(w)
}

// gelu is x·Φ(x), which is max(x, 0) − a·Φ(−a).
func gelu(x value) value {
	tail := normalTail(x, value.mul)
	return relu(x.again()).sub(tail)
}

// geluBackward has the slope Φ(x) + x·φ(x). The slopes at x and at −x add up to 1.
func geluBackward(dy *operand, x value) value {
	f := x.f
	left := normalTail(x, func(a, ratio value) value { return ratio.sub(a.scaled(1 / (math.Sqrt2 * math.SqrtPi))) })
	right := f.number(1).sub(left)
	return x.again().below(0, left, right).mul(dy.load())
}

// oddsAgainst is exp(−x), for any x.
func oddsAgainst(x value) value { return expOfMinus(x.atLeast(-(x.f.bias() + 1) * math.Ln2)) }

// probability is 1/(1 + odds).
func probability(odds value) value {
	denominator := odds.plus(1)
	return odds.f.number(1).div(denominator)
}

// probabilities gives p = 1/(1 + odds), and 1 − p without cancellation. Where p is 0, so is the second.
func probabilities(odds value) (p, complement value) {
	p = probability(odds)
	return p, odds.atMost(odds.f.largest()).mul(p)
}

func sigmoid(x value) value { return probability(oddsAgainst(x)) }

func sigmoidBackward(dy *operand, y value) value { return y.f.number(1).sub(y).mul(y).mul(dy.load()) }

func silu(x value) value { return sigmoid(x).mul(x.again()) }

// siluAndSlope gives y = x·σ(x), and the slope σ(x) + y·(1 − σ(x)).
func siluAndSlope(x value) (y, slope value) {
	p, complement := probabilities(oddsAgainst(x))
	y = p.mul(x.again())
	return y, y.mul(complement).add(p)
}

func siluBackward(dy *operand, x value) value {
	_, slope := siluAndSlope(x)
	return slope.mul(dy.load())
}

func swiGLU(f *formula) {
	dst, gate, up := f.contiguous("dst"), f.contiguous("gate"), f.contiguous("up")
	dst.store(silu(gate.load()).mul(up.load()))
}

// swiGLUBackward has the bits of the gradients of a product and then of silu.
func swiGLUBackward(f *formula) {
	dGate, dUp := f.contiguous("dGate"), f.contiguous("dUp")
	dy, gate, up := f.contiguous("dy"), f.contiguous("gate"), f.contiguous("up")
	y, slope := siluAndSlope(gate.load())
	forGate := slope.mul(dy.load().mul(up.load()))
	forUp := y.mul(dy.load())
	dGate.store(forGate)
	dUp.store(forUp)
}

// GELU's approximation by tanh is x·σ(u), for u = geluLinear·x + geluCubic·x³.
const (
	geluLinear = 2 * math.Sqrt2 / math.SqrtPi
	geluCubic  = 0.044715 * geluLinear
)

// geluTanhOdds is exp(−u).
func geluTanhOdds(x value) value {
	t := x.mul(x).scaled(-geluCubic * math.Log2E).plus(-geluLinear * math.Log2E).mul(x)
	return exp2(t.atMost(x.f.bias() + 1))
}

func geluTanh(x value) value { return probability(geluTanhOdds(x)).mul(x.again()) }

// geluTanhBackward has the slope σ(u)·(1 + (1 − σ(u))·x·du/dx).
func geluTanhBackward(dy *operand, x value) value {
	f := x.f
	p, complement := probabilities(geluTanhOdds(x))
	// Beyond these limits σ(u) is 0 or 1, and x³ could overflow.
	x = x.again().atLeast(-100).atMost(100)
	complement = complement.mul(x)
	inner := f.together(func() value { return x.mul(x).scaled(3 * geluCubic).plus(geluLinear) })
	return inner.mul(complement).plus(1).mul(p).mul(dy.load())
}

// tanh of |x| is −m/(2 + m) for m = exp(−2|x|) − 1, which is computed without cancellation.
func tanh(x value) value {
	f := x.f
	rest, rounded := splitExponential(x.abs().atMost(20), -2) // The result is 1 from there on.
	power := rounded.powerOfTwo()
	m := rest.mul(power).add(power.plus(-1))
	return m.div(m.plus(2)).abs().xor(x.again().and(f.signBit()))
}

func tanhBackward(dy *operand, y value) value {
	return y.f.number(1).sub(y).mul(y.plus(1)).mul(dy.load())
}
