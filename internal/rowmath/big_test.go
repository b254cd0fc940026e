package rowmath

import (
	"math"
	"math/big"
)

// A precise is a number with far more digits than a float64. The functions here
// are plain series, and share nothing with the kernels.
type precise struct{ *big.Float }

const precision = 160

func exactly(x float64) precise { return precise{new(big.Float).SetPrec(precision).SetFloat64(x)} }

func (a precise) add(b precise) precise { return precise{new(big.Float).Add(a.Float, b.Float)} }
func (a precise) sub(b precise) precise { return precise{new(big.Float).Sub(a.Float, b.Float)} }
func (a precise) mul(b precise) precise { return precise{new(big.Float).Mul(a.Float, b.Float)} }
func (a precise) div(b precise) precise { return precise{new(big.Float).Quo(a.Float, b.Float)} }
func (a precise) neg() precise          { return precise{new(big.Float).Neg(a.Float)} }
func (a precise) abs() precise          { return precise{new(big.Float).Abs(a.Float)} }
func (a precise) sqrt() precise         { return precise{new(big.Float).Sqrt(a.Float)} }

func (a precise) rounded() float64 {
	x, _ := a.Float64()
	return x
}

var (
	one, two = exactly(1), exactly(2)
	pi       = exactly(math.Pi).add(exactly(math.Pi - 0x1.921fb54442d18p1))
)

// expm1 sums the series of a small part of a, and then doubles that part again and again.
func (a precise) expm1() precise {
	halvings := max(0, a.MantExp(nil)+8)
	part := a.mul(exactly(math.Ldexp(1, -halvings)))
	sum := one
	for n := 12.0; n > 1; n-- {
		sum = sum.mul(part).div(exactly(n)).add(one)
	}
	sum = sum.mul(part)
	for range halvings {
		sum = sum.mul(sum.add(two))
	}
	return sum
}

// exp takes a beyond ±5000 as ±5000, which no element type can tell from it.
func (a precise) exp() precise {
	size := a.abs()
	if size.rounded() > 5000 {
		size = exactly(5000)
	}
	if a.Sign() < 0 {
		return one.div(size.expm1().add(one))
	}
	return size.expm1().add(one)
}

// log takes two steps of Newton's method from package math's result.
func (a precise) log() precise {
	fraction, exponent := math.Frexp(a.rounded())
	y := exactly(math.Log(fraction) + float64(exponent)*math.Ln2)
	for range 2 {
		y = y.add(a.div(y.exp()).sub(one))
	}
	return y
}

// log1p is for a >= 0.
func (a precise) log1p() precise {
	if a.rounded() < 0x1p-70 {
		return a
	}
	return a.add(one).log()
}

func (a precise) sigmoid() precise { return one.div(one.add(a.neg().exp())) }

// density is φ.
func (a precise) density() precise { return a.mul(a).div(two).neg().exp().div(pi.mul(two).sqrt()) }

// normal is Φ: by its series near 0, and by Laplace's continued fraction further out.
func (a precise) normal() precise {
	if a.abs().rounded() < 5 {
		sum, term := a, a
		for n := 3.0; n < 200; n += 2 {
			term = term.mul(a).mul(a).div(exactly(n))
			sum = sum.add(term)
		}
		return sum.mul(a.density()).add(exactly(0.5))
	}
	fraction := a.abs()
	for n := 60.0; n > 0; n-- {
		fraction = a.abs().add(exactly(n).div(fraction))
	}
	if a.Sign() < 0 {
		return a.density().div(fraction)
	}
	return one.sub(a.density().div(fraction))
}
