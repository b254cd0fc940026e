package main

import "math"

// Softmax and the cross-entropies.

// exponentials stores and adds up 2^(Rate·(x − Peak)).
func exponentials(f *formula) {
	f.takes("Peak", "Rate")
	dst, x := f.contiguous("dst"), f.contiguous("x")
	x.prefetchNextRow()
	e := exp2(x.load().sub(f.k("Peak")).times("Rate"))
	dst.store(e)
	f.reduce(sum, e)
}

// expBelowPeak is exp(x − Peak).
func expBelowPeak(x value) value { return exp2(x.sub(x.f.k("Peak")).scaled(math.Log2E)) }

func sumOfExponentials(f *formula) {
	x := f.contiguous("x")
	x.prefetchNextRow()
	f.reduce(sum, expBelowPeak(x.load()))
}

// scaleFlushed takes an element as 0 unless it is above Floor, so that no product is subnormal.
func scaleFlushed(f *formula) {
	f.takes("Factor", "Floor")
	operand := f.contiguous("x")
	x := operand.load()
	operand.store(x.ifLess(f.k("Floor"), x).times("Factor"))
}

// softmaxDot is the first pass of softmaxBackward, whose destination it prefetches.
func softmaxDot(f *formula) {
	f.contiguous("later").prefetch()
	dot(f)
}

func softmaxBackward(f *formula) {
	f.takes("Dot", "Scale")
	dx, dy, y := f.contiguous("dx"), f.contiguous("dy"), f.contiguous("y")
	dy.prefetchNextRow()
	dx.store(dy.load().sub(f.k("Dot")).mul(y.load()).times("Scale"))
}

func logSoftmax(f *formula) {
	f.takes("Peak", "LogSum")
	dst, x := f.contiguous("dst"), f.contiguous("x")
	dst.store(x.load().sub(f.k("Peak")).sub(f.k("LogSum")))
}

func logSoftmaxBackward(f *formula) {
	dx, dy, y := f.contiguous("dx"), f.contiguous("dy"), f.contiguous("y")
	share := exp2(y.load().scaled(math.Log2E)).times("Sum")
	dx.store(dy.load().sub(share))
}

func scaledExp(f *formula) {
	f.takes("Peak", "Factor", "Offset", "Floor")
	dst, x := f.contiguous("dst"), f.contiguous("x")
	e := expBelowPeak(x.load())
	e = f.compute(opSelect, 0, e, f.k("Floor"), f.number(0), e) // so that no product is subnormal
	dst.store(e.times("Factor").add(f.k("Offset")))
}

// binaryCrossEntropy is ln(1 + exp(−|x|)) + w·|x|, where w is the target's weight on the less likely class.
func binaryCrossEntropy(f *formula) {
	dst, logits, targets := f.contiguous("dst"), f.contiguous("logits"), f.contiguous("targets")
	least := log1p(expOfMinus(logits.load().abs()))
	x, t := logits.load(), targets.load()
	w := x.below(0, t, f.number(1).sub(t))
	// Where w is 0, an infinite logit must not make the product NaN.
	size := x.abs().ifLess(f.number(0), w.abs())
	dst.store(size.mul(w).add(least))
}

func binaryCrossEntropyBackward(f *formula) {
	dLogits, dy, logits, targets := f.contiguous("dLogits"), f.contiguous("dy"), f.contiguous("logits"), f.contiguous("targets")
	dLogits.store(sigmoid(logits.load()).sub(targets.load()).mul(dy.load()))
}
