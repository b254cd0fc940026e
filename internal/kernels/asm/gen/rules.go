package main

// The formulas of the update rules. Their operands are the gradient, the
// weights, and then the rule's state. adam.go, adagrad.go and adafactor.go have more.

// A precision declares an array of a rule's state.
type precision func(f *formula, name string) *operand

func fullState(f *formula, name string) *operand     { return f.indexed(name) }
func bfloat16State(f *formula, name string) *operand { return f.indexed(name).bfloat16() }

// decayed begins a rule with L2 decay: it gives g + Decay·w, and the weights.
func (f *formula) decayed() (g value, weights *operand) {
	g, weights = f.gradient(), f.indexed("w")
	f.when("L2", func() { g.set(g.add(weights.load().times("Decay"))) })
	return g, weights
}

// descend subtracts Rate·step from o.
func (o *operand) descend(step value) { o.store(o.load().sub(step.times("Rate"))) }

// shrinkAndDescend is descend with decoupled decay: it multiplies o by Shrink first.
func (o *operand) shrinkAndDescend(step value) {
	o.store(o.load().times("Shrink").sub(step.times("Rate")))
}

// blend gives keep·o + gain·x.
func (o *operand) blend(keep, gain string, x value) value {
	return o.load().times(keep).add(x.times(gain))
}

// storeFlushed stores v as optimizer state. It stores and gives 0 for a subnormal v,
// because idle moments decay into subnormals, on which many processors are slow.
func (o *operand) storeFlushed(v value) value {
	v = v.flush()
	o.store(v)
	return v
}

// denominator gives root + Eps, for the root of a stored mean square. With
// the option Floored it gives at least Floor, which makes up for a mean square
// that was stored as 0 where Eps is too small to do so.
func (f *formula) denominator(root value) value {
	d := root.add(f.k("Eps"))
	f.when("Floored", func() { d.set(f.k("Floor").max(d)) })
	return d
}

func sgd(state precision) func(*formula) {
	return func(f *formula) {
		g, weights := f.decayed()
		buffer := state(f, "momentum")
		f.when("Heavy", func() { g.set(buffer.storeFlushed(buffer.blend("Momentum", "Gain", g))) })
		f.when("Nesterov", func() {
			b := buffer.storeFlushed(buffer.blend("Momentum", "Gain", g))
			g.set(g.add(b.times("Momentum")))
		})
		weights.descend(g)
	}
}

func rmsprop(f *formula) {
	g, weights := f.decayed()
	second, first, buffer := f.indexed("square"), f.indexed("mean"), f.indexed("momentum")
	v := second.storeFlushed(second.blend("Alpha", "Gain", g.mul(g)))
	f.when("Centered", func() {
		// This rounds as PyTorch does, since v − m² magnifies the last bit of m.
		m := first.load()
		m = first.storeFlushed(m.add(g.sub(m).times("Gain")))
		v.set(v.sub(m.mul(m)).max(f.number(0)))
	})
	step := g.div(f.denominator(v.sqrt()))
	f.when("Heavy", func() { step.set(buffer.storeFlushed(buffer.load().times("Momentum").add(step))) })
	weights.descend(step)
}

func lion(state precision) func(*formula) {
	return func(f *formula) {
		g := f.gradient()
		weights, first := f.indexed("w"), state(f, "mean")
		m := first.load()
		weights.shrinkAndDescend(m.times("Beta1").add(g.times("Gain1")).sign())
		first.storeFlushed(m.times("Beta2").add(g.times("Gain2")))
	}
}

// dcasgd writes the corrected gradient and leaves the mean square as it is,
// because the step may still be refused. meanSquare advances it afterwards.
func dcasgd(f *formula) {
	g := f.gradient()
	dst, now, then, second := f.contiguous("dst"), f.indexed("w"), f.indexed("pulled"), f.indexed("square")
	square := g.mul(g)
	strength := square.times("Lambda")
	f.when("Adaptive", func() {
		s := second.blend("Alpha", "Gain", square).flush()
		strength.set(strength.div(s.add(f.k("Eps")).sqrt()))
	})
	x := g.add(strength.mul(now.load().sub(then.load())))
	dst.store(x)
	f.reduce(sumOfSquares, x)
}

func meanSquare(f *formula) {
	g := f.gradient()
	f.indexed("w") // A rule's second operand is the weights, even if it leaves them alone.
	second := f.indexed("square")
	second.storeFlushed(second.blend("Alpha", "Gain", g.mul(g)))
}

// ema moves an average of the weights towards them.
func ema(f *formula) {
	weights, average := f.contiguous("w"), f.contiguous("average")
	average.storeFlushed(average.blend("Decay", "Gain", weights.load()))
}
