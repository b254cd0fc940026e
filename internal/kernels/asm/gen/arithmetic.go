package main

import "fmt"

// The formulas that move, scale and measure gradients.

func scaledCopy(withSquares bool) func(*formula) {
	return func(f *formula) {
		src, dst := f.contiguous("src"), f.indexed("dst")
		x := src.load().times("Scale")
		dst.store(x)
		if withSquares {
			f.reduce(sumOfSquares, x)
		}
	}
}

func copyPastCache(f *formula) {
	src, dst := f.contiguous("src"), f.indexed("dst")
	dst.storePastCache(src.load().times("Scale"))
}

func scaledAdd(withSquares bool) func(*formula) {
	return func(f *formula) {
		src, dst := f.contiguous("src"), f.indexed("dst")
		x := src.load().times("Scale").add(dst.load())
		dst.store(x)
		if withSquares {
			f.reduce(sumOfSquares, x)
		}
	}
}

// addMany adds two to four sources in one pass, with the bits of adding them in
// turn. Its results are the squares of the sum, and with the option Partial the
// squares of what the sum was after the first source.
func addMany(withSquares bool) func(*formula) {
	return func(f *formula) {
		term := func(i int) value { return f.operands[i].load().times(fmt.Sprint("Scale", i)) }
		for i := range 4 {
			f.contiguous(fmt.Sprint("src", i))
		}
		dst := f.indexed("dst")
		first := f.operands[0].load().times("Scale")
		f.unless("Overwrite", func() { first.set(first.add(dst.load())) })
		x := term(1).add(first)
		f.when("Third", func() { x.set(term(2).add(x)) })
		f.when("Fourth", func() { x.set(term(3).add(x)) })
		f.when("PastCache", func() { dst.storePastCache(x) })
		f.unless("PastCache", func() { dst.store(x) })
		if withSquares {
			f.reduce(sumOfSquares, x)
			f.when("Partial", func() { f.reduce(sumOfSquares, first) })
		}
	}
}

// gradient is the first operand under its pending scale, which comes as two
// factors if it lies outside the range of the element type.
func (f *formula) gradient() value {
	g := f.contiguous("g").load().times("Scale")
	f.when("Boosted", func() { g.set(g.times("Boost")) })
	return g
}

func scale(f *formula) {
	g := f.gradient()
	dst, plus := f.contiguous("dst"), f.contiguous("plus")
	f.when("Plus", func() { g.set(g.add(plus.load())) })
	dst.store(g)
}

// clamp scales a gradient, and holds each element between Low and High.
func clamp(f *formula) {
	x := f.gradient().min(f.k("High")).max(f.k("Low"))
	f.contiguous("dst").store(x)
	f.reduce(sumOfSquares, x)
}

func fill(f *formula) { f.contiguous("dst").store(f.k("Scale")) }

func squares(f *formula) { f.reduce(sumOfSquares, f.contiguous("src").load().times("Scale")) }

func total(f *formula) { f.reduce(sum, f.contiguous("src").load().times("Scale")) }

func peak(f *formula) { f.reduce(maximum, f.contiguous("src").load().abs()) }

// exponent is the finite check: without its fraction, a NaN is an infinity.
func exponent(f *formula) { f.reduce(maximum, f.contiguous("src").load().exponent()) }
