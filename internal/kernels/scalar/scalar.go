// Package scalar is what the generated Go loops are built from. Each function
// does to one number what an instruction, or a few, do to a vector.
package scalar

import "math"

// Lanes is a sum in the order that every vector width can follow: element i is
// added to lane i mod 16, and the lanes are then combined by halves.
type Lanes [16]float64

// Sum combines the lanes.
func (l *Lanes) Sum() float64 {
	quarter := func(i int) float64 { return (l[i] + l[i+8]) + (l[i+4] + l[i+12]) }
	return (quarter(0) + quarter(2)) + (quarter(1) + quarter(3))
}

// Squared rounds x², so that it is not fused with an addition.
func Squared(x float64) float64 { return float64(x * x) }

// Sqrt32 is correctly rounded, because float64 has more than twice the bits.
func Sqrt32(x float32) float32 { return float32(math.Sqrt(float64(x))) }

// Sqrt64 is the square root.
func Sqrt64(x float64) float64 { return math.Sqrt(x) }

func and32(x float32, mask uint32) float32 { return math.Float32frombits(math.Float32bits(x) & mask) }
func and64(x float64, mask uint64) float64 { return math.Float64frombits(math.Float64bits(x) & mask) }

// Max32 gives b if either number is NaN, as x86 does.
func Max32(a, b float32) float32 {
	if a > b {
		return a
	}
	return b
}

// Max64 is Max32 for float64.
func Max64(a, b float64) float64 {
	if a > b {
		return a
	}
	return b
}

// Min32 gives b if either number is NaN, as x86 does.
func Min32(a, b float32) float32 {
	if a < b {
		return a
	}
	return b
}

// Min64 is Min32 for float64.
func Min64(a, b float64) float64 {
	if a < b {
		return a
	}
	return b
}

// IfLess32 gives x if a < b, and 0 otherwise. It chooses between integers,
// which the compiler does without a branch that it could mispredict.
func IfLess32(a, b, x float32) float32 {
	var mask uint32
	if a < b {
		mask = math.MaxUint32
	}
	return and32(x, mask)
}

// IfLess64 is IfLess32 for float64.
func IfLess64(a, b, x float64) float64 {
	var mask uint64
	if a < b {
		mask = math.MaxUint64
	}
	return and64(x, mask)
}

// IfAny32 gives x if it has any of the bits, and 0 otherwise.
func IfAny32(x float32, bits uint32) float32 {
	if math.Float32bits(x)&bits == 0 {
		return 0
	}
	return x
}

// IfAny64 is IfAny32 for float64.
func IfAny64(x float64, bits uint64) float64 {
	if math.Float64bits(x)&bits == 0 {
		return 0
	}
	return x
}

// Select32 gives a if the condition holds, and b otherwise. Like IfLess32, it has no branch.
func Select32(condition bool, a, b float32) float32 {
	chosen, other := math.Float32bits(b), math.Float32bits(a)
	if condition {
		chosen = other
	}
	return math.Float32frombits(chosen)
}

// Select64 is Select32 for float64.
func Select64(condition bool, a, b float64) float64 {
	chosen, other := math.Float64bits(b), math.Float64bits(a)
	if condition {
		chosen = other
	}
	return math.Float64frombits(chosen)
}
