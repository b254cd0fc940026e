package main

// The rules that descend from Adam.

func adam(state precision) func(*formula) {
	return func(f *formula) {
		g, weights := f.decayed()
		first, second, highest := state(f, "mean"), state(f, "square"), state(f, "maxSquare")
		second.nonNegative, highest.nonNegative = true, true
		v := second.storeFlushed(second.blend("Beta2", "Gain2", g.mul(g)))
		f.when("AMSGrad", func() {
			v.set(v.max(highest.load()))
			highest.store(v)
		})
		root := v.sqrt() // This starts early because it takes longest.
		m := first.blend("Beta1", "Gain1", g).flush()
		step := m.div(f.denominator(root)) // So does this.
		first.store(m)
		weights.shrinkAndDescend(step)
	}
}

// adamVariant is NAdam with the option Nesterov. It is also RAdam, whose first steps
// set WithoutRoot and so divide by Eps alone. As options of adam, these two would
// slow that down.
func adamVariant(f *formula) {
	f.withPlacesOf(adam(fullState))
	g, weights := f.decayed()
	first, second := f.indexed("mean"), f.indexed("square")
	root := second.storeFlushed(second.blend("Beta2", "Gain2", g.mul(g))).sqrt()
	f.when("WithoutRoot", func() { root.set(f.number(0)) })
	step := g.times("Gain1")
	m := first.storeFlushed(first.load().times("Beta1").add(step))
	f.unless("Nesterov", func() { step.set(m) })
	f.when("Nesterov", func() { step.set(step.add(m.times("Lookahead"))) })
	weights.shrinkAndDescend(step.div(f.denominator(root)))
}

// lambNorms gives the squared norms of the weights, and of AdamW's update with
// Decay·w added. It writes nothing.
func lambNorms(f *formula) {
	f.withPlacesOf(adam(fullState))
	g := f.gradient()
	weights, first, second := f.indexed("w"), f.indexed("mean"), f.indexed("square")
	root := second.blend("Beta2", "Gain2", g.mul(g)).flush().sqrt()
	update := first.blend("Beta1", "Gain1", g).flush().div(f.denominator(root)).times("Rate")
	w := weights.load()
	f.reduce(sumOfSquares, w)
	f.reduce(sumOfSquares, update.add(w.times("Decay")))
}

func adamax(f *formula) {
	g, weights := f.decayed()
	first, highest := f.indexed("mean"), f.indexed("highest")
	u := highest.load().times("Beta2").max(g.abs().add(f.k("Eps")))
	highest.store(u)
	weights.descend(first.storeFlushed(first.blend("Beta1", "Gain1", g)).div(u))
}

// scheduleFree keeps lead = z − x, where the weights are y = x + (1−β₁)·lead. So z
// moves by −step and x by Share·(z − x), and y follows both.
func scheduleFree(f *formula) {
	g := f.gradient()
	weights, second, lead := f.indexed("w"), f.indexed("square"), f.indexed("lead")
	root := second.storeFlushed(second.blend("Beta2", "Gain2", g.mul(g))).sqrt()
	step := g.div(f.denominator(root)).times("Rate").add(weights.load().times("Decay"))
	ahead := lead.load().sub(step)
	moved := ahead.times("Share")
	lead.storeFlushed(ahead.sub(moved))
	weights.store(moved.times("Beta1").sub(step.times("Gain1")).add(weights.load()))
}
