package main

import (
	"math"
	"slices"
)

// What only row formulas are written with.

// takes declares the caller's constants, in the order of the kernel's parameters.
func (f *formula) takes(constants ...string) { f.constants = append(f.constants, constants...) }

// optional declares the next operand as one that may be absent. Use it under f.when(name).
func (f *formula) optional(name string) *operand {
	o := f.contiguous(name)
	o.optional = true
	return o
}

// together keeps some steps next to each other when the formula is unrolled. The
// values that live only among them then need registers for one vector, not for all.
func (f *formula) together(body func() value) value {
	first := len(f.steps)
	v := body()
	f.groups++
	for i := first; i < len(f.steps); i++ {
		f.steps[i].group = f.groups
	}
	return v
}

// reduceMoments gives the sum of v and then the sum of its squares. It widens v once for both.
func (f *formula) reduceMoments(v value) {
	f.reduce(sum, v)
	f.reductions = append(f.reductions, squaresOfPrevious)
}

// prefetch asks for the element's cache line, which a later pass over the row will need.
func (o *operand) prefetch() { o.f.effect(opPrefetch, o.number) }

// prefetchNextRow asks for the element that is a row further on, where the caller most likely goes next.
func (o *operand) prefetchNextRow() { o.f.effect(opPrefetchNextRow, o.number) }

func (f *formula) fractionBits() int { return sized(f.size, 23, 52) }

// bias is what an exponent is stored above.
func (f *formula) bias() float64 { return sized(f.size, 127.0, 1023.0) }

func (f *formula) bitsOf(x float64) uint64 {
	return sized(f.size, uint64(math.Float32bits(float32(x))), math.Float64bits(x))
}

// pattern is a literal that is given by its bits.
func (f *formula) pattern(bits uint64) value { return f.bits(bits, bits) }

func (f *formula) signBit() value { return f.bits(1<<31, 1<<63) }

func (f *formula) largest() float64 { return sized(f.size, math.MaxFloat32, math.MaxFloat64) }

func (v value) and(w value) value     { return v.f.compute(opAnd, 0, v, w) }
func (v value) or(w value) value      { return v.f.compute(opOr, 0, v, w) }
func (v value) xor(w value) value     { return v.f.compute(opXor, 0, v, w) }
func (v value) addBits(w value) value { return v.f.compute(opAddBits, 0, v, w) }

func (v value) plus(x float64) value   { return v.add(v.f.number(x)) }
func (v value) scaled(x float64) value { return v.mul(v.f.number(x)) }

// atLeast and atMost pass a NaN on.
func (v value) atLeast(x float64) value { return v.f.number(x).max(v) }
func (v value) atMost(x float64) value  { return v.f.number(x).min(v) }

// below gives a where v < limit, and b elsewhere, also where v is NaN.
func (v value) below(limit float64, a, b value) value {
	return v.f.compute(opSelect, 0, v, v.f.number(limit), a, b)
}

// again loads once more what v was loaded from. That costs less than a register which keeps it.
func (v value) again() value {
	load := v.f.steps[slices.IndexFunc(v.f.steps, func(s step) bool { return s.dst == v.id })]
	if load.op != opLoad {
		panic("again is used on a value that was not loaded")
	}
	return v.f.operands[load.ref].load()
}

// A word is a 32-bit integer for each element. For float64 it fills both halves
// of the element's lane, so that both types can use the same instructions.
type word struct{ v value }

func (f *formula) wordConstant(name string) word {
	return word{f.compute(opWordConstant, intern(&f.constants, name))}
}

func (f *formula) wordLiteral(bits uint64) word {
	return word{f.compute(opWordLiteral, intern(&f.literals, sized(f.size, bits, bits<<32|bits)))}
}

// index numbers the elements, so that the one after the last would get the constant end.
func (f *formula) index(end string) word {
	lane := word{f.compute(opWordLane, 0)}
	return lane.with(opWordAdd, f.wordConstant(end)).with(opWordSub, word{f.compute(opWordLeft, 0)})
}

func (w word) with(op opcode, other word) word { return word{w.v.f.compute(op, 0, w.v, other.v)} }

// below gives a where w < limit as signed numbers, and b elsewhere.
func (w word) below(limit word, a, b value) value {
	return w.v.f.compute(opWordSelect, 0, w.v, limit.v, a, b)
}

// withoutUnusedLanes returns the formula for a vector that the last elements do
// not fill. In the other lanes, its reductions get a number that changes nothing.
func (f *formula) withoutUnusedLanes() *formula {
	g := *f
	g.steps = nil
	for _, s := range f.steps {
		if s.op != opReduce {
			g.steps = append(g.steps, s)
			continue
		}
		lane, left := word{g.compute(opWordLane, 0)}, word{g.compute(opWordLeft, 0)}
		identity := g.compute(opLiteral, g.identity(f.reductions[s.ref]))
		g.effect(opReduce, s.ref, lane.below(left, value{&g, s.args[0]}, identity))
	}
	return &g
}
