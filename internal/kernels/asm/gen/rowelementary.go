package main

import "math"

// Exponentials and logarithms, from which the other row formulas are built.

// A polynomial has its coefficients for float32 and for float64, from the constant term up.
type polynomial struct{ narrow, wide []float64 }

func (p polynomial) of(f *formula) []float64 { return sized(f.size, p.narrow, p.wide) }

// horner evaluates a polynomial at v.
func (v value) horner(c []float64) value {
	last := len(c) - 1
	p := v
	if c[last] != 1 {
		p = v.scaled(c[last])
	}
	for i := last - 1; i > 0; i-- {
		p = p.plus(c[i]).mul(v)
	}
	return p.plus(c[0])
}

// ln2Parts splits ln 2, so that the product of high and any exponent is exact.
func (f *formula) ln2Parts() (high, low float64) {
	const narrow, wide = 0x1.62e4p-1, 0x1.62e42fefap-1
	return sized(f.size, narrow, wide), sized(f.size, math.Ln2-narrow, math.Ln2-wide)
}

// rounder is a number whose last place is 1. To add it rounds to a whole number
// k, and leaves k's biased exponent in the last bits of the sum.
func (f *formula) rounder() float64 { return math.Ldexp(1.5, f.fractionBits()) + f.bias() }

// powerOfTwo turns k + rounder into 2ᵏ. That is 0 for k = −bias, and +Inf for k = bias + 1.
func (v value) powerOfTwo() value { return v.f.compute(opShiftLeft, 0, v) }

// splitPower splits a t from −bias to bias + 1, so that 2ᵗ = 2ʳ·power and |r| <= 1/2.
func splitPower(t value) (r, power value) {
	rounded := t.plus(t.f.rounder())
	r = t.f.together(func() value { return t.sub(rounded.plus(-t.f.rounder())) })
	return r, rounded.powerOfTwo()
}

// exp2Near0 is 2ʳ for |r| <= 1/2.
func exp2Near0(r value) value { return r.horner(append([]float64{1}, exp2Series.of(r.f)...)) }

// exp2 is 2ᵗ for t <= bias + 1, or 0 if that is far enough below the normal numbers.
func exp2(t value) value {
	r, power := splitPower(t.atLeast(-t.f.bias()))
	return exp2Near0(r).mul(power)
}

// splitExponential splits exp(c·x) into (1 + rest)·2ᵏ, and gives k + rounder. The
// factor c is a power of two or its negative, and costs nothing.
func splitExponential(x value, c float64) (rest, rounded value) {
	f := x.f
	high, low := f.ln2Parts()
	rounded = x.scaled(c * math.Log2E).plus(f.rounder())
	r := f.together(func() value {
		k := rounded.plus(-f.rounder())
		return x.sub(k.scaled(high / c)).sub(k.scaled(low / c))
	})
	series, factor := append([]float64{1}, expm1Series.of(f)...), 1.0
	for i := range series {
		factor *= c
		series[i] *= factor
	}
	return r.horner(series).mul(r), rounded
}

// expOfMinus is exp(−x) for x >= −(bias + 1)·ln 2. Near both ends of the normal
// numbers it goes straight to 0 or to +Inf.
func expOfMinus(x value) value {
	rest, rounded := splitExponential(x.atMost(x.f.bias()*math.Ln2), -1)
	return rest.plus(1).mul(rounded.powerOfTwo())
}

// exp covers the whole range, with subnormal results, by applying 2ᵏ as two factors.
func exp(x value) value {
	f := x.f
	lowest, highest := sized(f.size, -104.0, -746.0), sized(f.size, 89.0, 710.0)
	rest, rounded := splitExponential(x.atLeast(lowest).atMost(highest), 1)
	half := rounded.plus(-f.rounder()).scaled(0.5).plus(f.rounder())
	other := rounded.sub(half).plus(f.rounder())
	y := rest.plus(1).mul(half.powerOfTwo())
	// A factor of 0 spares a masked input the underflow, on which many processors are slow.
	return y.mul(other.powerOfTwo().ifLess(f.number(lowest), x.again()))
}

// log1p is ln(1 + x) for x from −1/2 to 1. With s = x/(2 + x) it is 2·atanh(s), and 2s is x − s·x.
func log1p(x value) value {
	f := x.f
	s := x.div(x.plus(2))
	// A tiny s changes nothing, and its powers would be subnormal.
	s = f.together(func() value { return s.ifLess(f.number(sized(f.size, 0x1p-30, 0x1p-60)), s.abs()) })
	square := s.mul(s)
	return x.sub(x.sub(square.horner(atanhSeries.of(f)).mul(square)).mul(s))
}

// logarithm writes x as m·2ᵏ, with m from √½ to √2.
func logarithm(x value) value {
	f := x.f
	width, minNormal := f.fractionBits(), math.Ldexp(1, 1-int(f.bias()))
	whole := math.Ldexp(1, width) // the number whose fraction counts in ones
	normal := x.mul(x.below(minNormal, f.number(whole), f.number(1)))

	// The sum carries into the exponent if the significand is above √2.
	rootHalf := f.bitsOf(math.Sqrt2 / 2)
	carried := normal.addBits(f.pattern(f.bitsOf(1) - rootHalf))
	m := carried.and(f.pattern(1<<width - 1)).addBits(f.pattern(rootHalf))
	y := log1p(m.plus(-1))

	k := f.compute(opShiftRight, 0, carried).or(f.number(whole)).plus(-whole - f.bias())
	x = x.again()
	k = k.sub(f.number(float64(width)).ifLess(x, f.number(minNormal)))
	high, low := f.ln2Parts()
	y = y.add(k.scaled(low)).add(k.scaled(high))

	y = x.below(math.Inf(1), y, x)
	y = x.below(f.minPositive(), f.number(math.Inf(-1)), y)
	return x.below(0, f.bits(0x7fc<<20, 0x7ff8<<48), y) // NaN
}

func (f *formula) minPositive() float64 {
	return sized(f.size, math.SmallestNonzeroFloat32, math.SmallestNonzeroFloat64)
}
