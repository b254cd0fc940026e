package main

// The formulas that move, scale and measure gradients.

func scaledCopy(withSquares bool) func(*formula) {
	return func(f *formula) {
		src, dst := f.packed("src"), f.placed("dst")
		x := src.load().times("Scale")
		dst.store(x)
		if withSquares {
			f.reduce(foldSquares, x)
		}
	}
}

// copyPastCache spares the read that an ordinary store makes of what it overwrites.
func copyPastCache(f *formula) {
	scaledCopy(false)(f)
	f.pastCache = true
}

func scaledAdd(withSquares bool) func(*formula) {
	return func(f *formula) {
		src, dst := f.packed("src"), f.placed("dst")
		x := src.load().times("Scale").add(dst.load())
		dst.store(x)
		if withSquares {
			f.reduce(foldSquares, x)
		}
	}
}

// gradient is the first operand under its pending scale, which comes as two
// factors if it lies outside the range of the element type.
func (f *formula) gradient() value {
	g := f.packed("g").load().times("Scale")
	f.when("Boosted", func() { g.set(g.times("Boost")) })
	return g
}

func scale(f *formula) {
	g := f.gradient()
	dst, plus := f.packed("dst"), f.packed("plus")
	f.when("Plus", func() { g.set(g.add(plus.load())) })
	dst.store(g)
}

func fill(f *formula) { f.packed("dst").store(f.k("Scale")) }

func squares(f *formula) { f.reduce(foldSquares, f.packed("src").load().times("Scale")) }

func total(f *formula) { f.reduce(foldSum, f.packed("src").load().times("Scale")) }

func peak(f *formula) { f.reduce(foldMax, f.packed("src").load().mask(magnitudeBits)) }

// exponent is the finite check: without its fraction, a NaN is an infinity.
func exponent(f *formula) { f.reduce(foldMax, f.packed("src").load().mask(exponentBits)) }
