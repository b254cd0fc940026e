package main

// The rules that descend from Adagrad.

func adagrad(f *formula) {
	g, weights := f.decayed()
	sum := f.indexed("sum")
	s := sum.storeFlushed(sum.load().add(g.mul(g)))
	weights.descend(g.div(f.denominator(s.sqrt())))
}

// rowSquares is the first half of row-wise Adagrad. It reads the weights even
// without decay, which fetches them for the second half.
func rowSquares(f *formula) {
	g := f.gradient()
	f.reduce(sumOfSquares, g.add(f.indexed("w").load().times("Decay")))
}

func adadelta(f *formula) {
	g, weights := f.decayed()
	second, deltas := f.indexed("square"), f.indexed("squareDelta")
	root := second.storeFlushed(second.blend("Rho", "Gain", g.mul(g))).add(f.k("Eps")).sqrt()
	// One root of the quotient would be faster, but the quotient can underflow.
	delta := g.div(root).mul(deltas.load().add(f.k("Eps")).sqrt())
	deltas.storeFlushed(deltas.blend("Rho", "Gain", delta.mul(delta)))
	weights.descend(delta)
}

// ftrl keeps the sum of squares without its initial value, so that a row's state
// is zero until it gets a gradient. Both arrays saturate instead of overflowing.
func ftrl(f *formula) {
	g := f.gradient()
	weights, sum, linear := f.indexed("w"), f.indexed("sum"), f.indexed("linear")
	rootOf := func(s value) value { return s.add(f.k("InitialSum")).sqrt() }
	before := rootOf(sum.load())
	root := rootOf(sum.storeFlushed(sum.load().add(g.mul(g)).min(f.k("MaxSum"))))
	proximal := root.sub(before).mul(weights.load()).times("InverseRate")
	z := linear.load().add(g.add(weights.load().times("Shrinkage")).times("Gain").sub(proximal))
	largest := f.largest()
	z = linear.storeFlushed(z.min(f.number(largest)).max(f.number(-largest)))
	beyond := z.min(f.k("High")).max(f.k("Low")).sub(z)
	weights.store(beyond.times("Rate").div(f.denominator(root)))
}
