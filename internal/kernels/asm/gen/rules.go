package main

// The formulas of the update rules. Their operands are the gradient, the
// weights, and then the rule's state.

// decayed begins a rule with L2 decay: it gives g + Decay·w, and the weights.
func (f *formula) decayed() (g value, weights *operand) {
	g, weights = f.gradient(), f.placed("w")
	f.when("L2", func() { g.set(g.add(weights.load().times("Decay"))) })
	return g, weights
}

// descend subtracts Rate·step from o.
func (o *operand) descend(step value) { o.store(o.load().sub(step.times("Rate"))) }

// blend gives keep·o + gain·x.
func (o *operand) blend(keep, gain string, x value) value {
	return o.load().times(keep).add(x.times(gain))
}

// remember stores v as optimizer state, and gives what was stored.
func (o *operand) remember(v value) value {
	v = v.flush()
	o.store(v)
	return v
}

func sgd(f *formula) {
	g, weights := f.decayed()
	buffer := f.placed("momentum")
	f.when("Heavy", func() { g.set(buffer.remember(buffer.blend("Momentum", "Gain", g))) })
	f.when("Nesterov", func() {
		b := buffer.remember(buffer.blend("Momentum", "Gain", g))
		g.set(g.add(b.times("Momentum")))
	})
	weights.descend(g)
}

func adam(f *formula) {
	g, weights := f.decayed()
	first, second, highest := f.placed("mean"), f.placed("square"), f.placed("maxSquare")
	v := second.remember(second.blend("Beta2", "Gain2", g.mul(g)))
	f.when("AMSGrad", func() {
		v.set(v.max(highest.load()))
		highest.store(v)
	})
	root := v.sqrt() // first, since it takes longest
	m := first.remember(first.blend("Beta1", "Gain1", g))
	step := m.div(root.add(f.k("Eps")))
	weights.store(weights.load().times("Shrink").sub(step.times("Rate")))
}

func adagrad(f *formula) {
	g, weights := f.decayed()
	sum := f.placed("sum")
	s := sum.remember(sum.load().add(g.mul(g)))
	weights.descend(g.div(s.sqrt().add(f.k("Eps"))))
}

// rowSquares is the first half of row-wise Adagrad. It reads the weights even
// without decay, which fetches them for the second half.
func rowSquares(f *formula) {
	g := f.gradient()
	f.reduce(foldSquares, g.add(f.placed("w").load().times("Decay")))
}

func rmsprop(f *formula) {
	g, weights := f.decayed()
	second, first, buffer := f.placed("square"), f.placed("mean"), f.placed("momentum")
	v := second.remember(second.blend("Alpha", "Gain", g.mul(g)))
	f.when("Centered", func() {
		// Written as PyTorch rounds it, since v − m² magnifies the last bit of m.
		m := first.load()
		m = first.remember(m.add(g.sub(m).times("Gain")))
		v.set(v.sub(m.mul(m)).max(f.literal(zero)))
	})
	step := g.div(v.sqrt().add(f.k("Eps")))
	f.when("Heavy", func() { step.set(buffer.remember(buffer.load().times("Momentum").add(step))) })
	weights.descend(step)
}

func lion(f *formula) {
	g := f.gradient()
	weights, first := f.placed("w"), f.placed("mean")
	m := first.load()
	direction := m.times("Beta1").add(g.times("Gain1")).sign()
	weights.store(weights.load().times("Shrink").sub(direction.times("Rate")))
	first.remember(m.times("Beta2").add(g.times("Gain2")))
}

// dcasgd writes the corrected gradient and leaves the mean square as it is,
// because the step may still be refused. meanSquare advances it afterwards.
func dcasgd(f *formula) {
	g := f.gradient()
	dst, now, then, second := f.packed("dst"), f.placed("w"), f.placed("pulled"), f.placed("square")
	square := g.mul(g)
	strength := square.times("Lambda")
	f.when("Adaptive", func() {
		s := second.blend("Alpha", "Gain", square).flush()
		strength.set(strength.div(s.add(f.k("Eps")).sqrt()))
	})
	x := g.add(strength.mul(now.load().sub(then.load())))
	dst.store(x)
	f.reduce(foldSquares, x)
}

func meanSquare(f *formula) {
	g := f.gradient()
	f.placed("w") // unused, but with it the kernel runs as a rule
	second := f.placed("square")
	second.remember(second.blend("Alpha", "Gain", g.mul(g)))
}
