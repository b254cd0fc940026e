package kernels

import (
	"math"
	"unsafe"

	"golang.org/x/exp/constraints"
)

// Float is an element type.
type Float = constraints.Float

// Size returns the bytes in an A.
func Size[A Float]() int { return int(unsafe.Sizeof(A(0))) }

// Max returns the largest finite A.
func Max[A Float]() float64 {
	if Size[A]() == 4 {
		return math.MaxFloat32
	}
	return math.MaxFloat64
}

// MinNormal returns the smallest positive A that is not subnormal.
func MinNormal[A Float]() float64 {
	if Size[A]() == 4 {
		return 0x1p-126
	}
	return 0x1p-1022
}

// MinPositive returns the smallest A above 0.
func MinPositive[A Float]() float64 {
	if Size[A]() == 4 {
		return math.SmallestNonzeroFloat32
	}
	return math.SmallestNonzeroFloat64
}

// Flush gives 0 for a subnormal x, as the rules do when they store their state.
func Flush[A Float](x A) A {
	if math.Abs(float64(x)) < MinNormal[A]() {
		return 0
	}
	return x
}

// Narrow converts x to an A, and gives the largest finite one for an x beyond it.
func Narrow[A Float](x float64) A {
	if limit := Max[A](); math.Abs(x) > limit {
		return A(math.Copysign(limit, x))
	}
	return A(x)
}
