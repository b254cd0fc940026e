package gemm

import (
	"math"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

// Format is how the elements of a [Packed] matrix are stored.
type Format uint8

// The formats. All but the last are IEEE 754's.
const (
	FormatFloat32 Format = iota
	FormatFloat64
	FormatFloat16
	FormatBFloat16 // the upper half of a float32
)

// formatOf returns the format of As.
func formatOf[A Float]() Format {
	if kernels.Size[A]() == 4 {
		return FormatFloat32
	}
	return FormatFloat64
}

var formatSizes = [...]int{FormatFloat32: 4, FormatFloat64: 8, FormatFloat16: 2, FormatBFloat16: 2}

// size returns the bytes in an element.
func (f Format) size() int {
	return formatSizes[f]
}

// widenFloat16 returns the value of a half-precision number, which is exact.
func widenFloat16(h uint16) float32 {
	sign, magnitude := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	switch {
	case magnitude >= 0x7c00: // infinity or NaN
		return math.Float32frombits(sign | 0x7f800000 | magnitude<<13)
	case magnitude >= 0x0400:
		return math.Float32frombits(sign | (magnitude<<13 + (127-15)<<23))
	default: // subnormal
		return math.Float32frombits(sign | math.Float32bits(float32(magnitude)*0x1p-24))
	}
}

// convertRun converts n elements of a format to As. The steps are in elements.
func convertRun[A Float](to *A, toStep int, from unsafe.Pointer, fromStep int, f Format, n int) {
	if f == formatOf[A]() && toStep == 1 && fromStep == 1 {
		copy(unsafe.Slice(to, n), unsafe.Slice((*A)(from), n))
		return
	}
	switch f {
	case FormatFloat32:
		for i := range n {
			*advance(to, i*toStep) = A(*advance((*float32)(from), i*fromStep))
		}
	case FormatFloat64:
		for i := range n {
			*advance(to, i*toStep) = A(*advance((*float64)(from), i*fromStep))
		}
	case FormatFloat16:
		for i := range n {
			*advance(to, i*toStep) = A(widenFloat16(*advance((*uint16)(from), i*fromStep)))
		}
	case FormatBFloat16:
		for i := range n {
			*advance(to, i*toStep) = A(math.Float32frombits(uint32(*advance((*uint16)(from), i*fromStep)) << 16))
		}
	}
}
