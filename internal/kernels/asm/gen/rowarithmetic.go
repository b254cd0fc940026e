package main

// The shapes that many row formulas share, and the formulas that are plain arithmetic.

func ofOne(function func(x value) value) func(*formula) {
	return func(f *formula) {
		dst, x := f.contiguous("dst"), f.contiguous("x")
		dst.store(function(x.load()))
	}
}

func ofTwo(function func(a, b value) value) func(*formula) {
	return func(f *formula) {
		dst, a, b := f.contiguous("dst"), f.contiguous("a"), f.contiguous("b")
		dst.store(function(a.load(), b.load()))
	}
}

func withConstant(function func(x, c value) value) func(*formula) {
	return ofOne(func(x value) value { return function(x, x.f.k("Constant")) })
}

// backward gives the gradient of a function's input. Saved names its input x or its output y.
func backward(saved string, gradient func(dy *operand, saved value) value) func(*formula) {
	return func(f *formula) {
		dx, dy, from := f.contiguous("dx"), f.contiguous("dy"), f.contiguous(saved)
		dx.store(gradient(dy, from.load()))
	}
}

func reduced(kind reduction) func(*formula) {
	return func(f *formula) { f.reduce(kind, f.contiguous("x").load()) }
}

func dot(f *formula) { f.reduce(sum, f.contiguous("a").load().mul(f.contiguous("b").load())) }

// maxOrNaN joins the bits of both orders. They agree unless a number is NaN, and then one of them is NaN.
func maxOrNaN(a, b value) value { return a.max(b).or(b.max(a)) }

func sqrtBackward(dy *operand, y value) value { return dy.load().div(y.add(y)) }

// rotate turns each pair (a, b) by an angle, forward if Direction is 1 and back if it is −1.
func rotate(f *formula) {
	dstA, dstB := f.contiguous("dstA"), f.contiguous("dstB")
	a, b, cos, sin := f.contiguous("a"), f.contiguous("b"), f.contiguous("cos"), f.contiguous("sin")
	s := sin.load().times("Direction")
	first := f.together(func() value { return a.load().mul(cos.load()).sub(s.mul(b.load())) })
	second := f.together(func() value { return b.load().mul(cos.load()).add(s.mul(a.load())) })
	dstA.store(first)
	dstB.store(second)
}

// dropout keeps an element if the hash of its index is below Limit. One half of
// the key is in End, and the other enters between the rounds of the hash, so
// that two keys' masks are not shifts of each other. The factors are 2³² over the
// golden ratio, and those of MurmurHash3's finalizer.
func dropout(f *formula) {
	f.takes("Factor", "End", "Key", "Limit")
	dst, x := f.contiguous("dst"), f.contiguous("x")
	fold := func(w word) word { return w.with(opWordXor, word{f.compute(opWordHigh, 0, w.v)}) }
	hash := f.index("End").with(opWordMul, f.wordLiteral(0x9e3779b1))
	hash = fold(hash).with(opWordXor, f.wordConstant("Key")).with(opWordMul, f.wordLiteral(0x85ebca6b))
	hash = fold(hash).with(opWordMul, f.wordLiteral(0xc2b2ae35))
	kept := x.load().times("Factor")
	dst.store(hash.below(f.wordConstant("Limit"), kept, f.number(0)))
}
