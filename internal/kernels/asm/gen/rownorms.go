package main

// Layer norm and RMS norm.

// The first pass of a norm only reads. It prefetches the destination, so that
// the second does not have to wait for that, and the second prefetches the next row.

func rowOfSquares(f *formula) {
	f.contiguous("later").prefetch()
	f.reduce(sumOfSquares, f.contiguous("x").load())
}

func moments(f *formula) {
	f.contiguous("later").prefetch()
	f.reduceMoments(f.contiguous("x").load())
}

func momentsAbout(f *formula) { f.reduceMoments(f.contiguous("x").load().sub(f.k("Origin"))) }

// A norm is one of the two. Both divide a row by its root mean square.
type norm struct {
	centered bool // whether it first subtracts the mean, and can add a bias
}

var layerNorm, rmsNorm = norm{centered: true}, norm{}

// declare declares the constants that describe the row. The mean is the sum of two.
func (n norm) declare(f *formula) {
	if n.centered {
		f.takes("MeanHigh", "MeanLow")
	}
	f.takes("InverseStd")
}

// normalized is x̂.
func (n norm) normalized(x value) value {
	if n.centered {
		x = x.sub(x.f.k("MeanHigh")).sub(x.f.k("MeanLow"))
	}
	return x.times("InverseStd")
}

// withGain multiplies v by the gain, if there is one.
func withGain(v value, gain *operand) value {
	v.f.when(gain.name, func() { v.set(v.mul(gain.load())) })
	return v
}

func (n norm) forward(f *formula) {
	n.declare(f)
	dst, x, gain := f.contiguous("dst"), f.contiguous("x"), f.optional("gain")
	x.prefetchNextRow()
	y := withGain(n.normalized(x.load()), gain)
	if n.centered {
		bias := f.optional("bias")
		f.when(bias.name, func() { y.set(y.add(bias.load())) })
	}
	dst.store(y)
}

// backwardSums gives Σ g·x̂ and, if the norm is centered, Σ g, where g = dy·gain.
func (n norm) backwardSums(f *formula) {
	n.declare(f)
	f.contiguous("later").prefetch()
	dGain := f.optional("dGain")
	f.when(dGain.name, dGain.prefetch)
	dy, x, gain := f.contiguous("dy"), f.contiguous("x"), f.optional("gain")
	g := withGain(dy.load(), gain)
	f.reduce(sum, n.normalized(x.load()).mul(g))
	if n.centered {
		f.reduce(sum, g)
	}
}

// backward takes the means of those sums' terms, as MeanProduct and MeanGradient.
func (n norm) backward(f *formula) {
	n.declare(f)
	f.takes("MeanProduct")
	dx, dGain := f.contiguous("dx"), f.optional("dGain")
	dy, x, gain := f.contiguous("dy"), f.contiguous("x"), f.optional("gain")
	dy.prefetchNextRow()
	x.prefetchNextRow()
	g := withGain(dy.load(), gain)
	if n.centered {
		g = g.sub(f.k("MeanGradient"))
	}
	unit := n.normalized(x.load())
	g = g.sub(unit.times("MeanProduct")).times("InverseStd")
	f.when(dGain.name, func() { dGain.store(unit.mul(dy.load())) })
	dx.store(g)
}
