package kernels

import (
	"math"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

// What the generated Go loops in loops.go are built from. Each function does to
// one number what an instruction, or a few, do to a vector.

// operandAt returns an operand of a span. One that the options leave unused
// stands on the first, so that a loop can give all its slices one length and
// needs no bounds checks.
func operandAt(span *asm.Span, number int) unsafe.Pointer {
	if p := span.Operands[number]; p != nil {
		return p
	}
	return span.Operands[0]
}

// lanes is a sum in the order that every vector width can follow: element i is
// added to lane i mod 16, and the lanes are then combined by halves.
type lanes [16]float64

func (l *lanes) sum() float64 {
	quarter := func(i int) float64 { return (l[i] + l[i+8]) + (l[i+4] + l[i+12]) }
	return (quarter(0) + quarter(2)) + (quarter(1) + quarter(3))
}

func squared(x float64) float64 { return float64(x * x) }

// sqrt32 is correctly rounded, because float64 has more than twice the bits.
func sqrt32(x float32) float32 { return float32(math.Sqrt(float64(x))) }
func sqrt64(x float64) float64 { return math.Sqrt(x) }

func and32(x float32, mask uint32) float32 { return math.Float32frombits(math.Float32bits(x) & mask) }
func and64(x float64, mask uint64) float64 { return math.Float64frombits(math.Float64bits(x) & mask) }

// max32, max64, min32 and min64 give b if either number is NaN, as x86 does.

func max32(a, b float32) float32 {
	if a > b {
		return a
	}
	return b
}

func max64(a, b float64) float64 {
	if a > b {
		return a
	}
	return b
}

func min32(a, b float32) float32 {
	if a < b {
		return a
	}
	return b
}

func min64(a, b float64) float64 {
	if a < b {
		return a
	}
	return b
}

// ifLess32 and ifLess64 give x if a < b, and 0 otherwise. They choose between
// integers, which the compiler does without a branch that it could mispredict.

func ifLess32(a, b, x float32) float32 {
	var mask uint32
	if a < b {
		mask = math.MaxUint32
	}
	return and32(x, mask)
}

func ifLess64(a, b, x float64) float64 {
	var mask uint64
	if a < b {
		mask = math.MaxUint64
	}
	return and64(x, mask)
}

// ifAny32 and ifAny64 give x if it has any of the bits, and 0 otherwise.

func ifAny32(x float32, bits uint32) float32 {
	if math.Float32bits(x)&bits == 0 {
		return 0
	}
	return x
}

func ifAny64(x float64, bits uint64) float64 {
	if math.Float64bits(x)&bits == 0 {
		return 0
	}
	return x
}
