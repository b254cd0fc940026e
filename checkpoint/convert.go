package checkpoint

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"github.com/gradfold/gradfold/internal/safetensors"
)

// decoders read one little-endian float. A float64 holds each kind exactly, so
// a conversion rounds at most once.
var decoders = map[safetensors.Dtype]func([]byte) float64{
	safetensors.F64: decodeF64,
	safetensors.F32: func(b []byte) float64 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	},
	safetensors.F16: func(b []byte) float64 {
		return float64(float16.Frombits(binary.LittleEndian.Uint16(b)).Float32())
	},
	safetensors.BF16: func(b []byte) float64 { // the upper half of a float32
		return float64(math.Float32frombits(uint32(binary.LittleEndian.Uint16(b)) << 16))
	},
}

func decodeF64(b []byte) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(b)) }

func convertible(from, to safetensors.Dtype) bool {
	return decoders[from] != nil && decoders[to] != nil
}

// convert fills the start of dst, as F64, F32 or BF16 in this machine's byte
// order, from the little-endian floats of src.
func convert(dst []byte, to safetensors.Dtype, src []byte, from safetensors.Dtype) {
	decode, size := decoders[from], from.Size()
	for i := range len(src) / size {
		switch v := decode(src[i*size:]); to {
		case safetensors.F32:
			binary.NativeEndian.PutUint32(dst[i*4:], math.Float32bits(float32(v)))
		case safetensors.BF16:
			binary.NativeEndian.PutUint16(dst[i*2:], toBF16(v))
		default:
			binary.NativeEndian.PutUint64(dst[i*8:], math.Float64bits(v))
		}
	}
}

// toBF16 rounds to the nearest bfloat16, and to the even one at a tie. A finite
// value beyond the largest bfloat16 becomes that one.
func toBF16(v float64) uint16 {
	const largest, quietNaN = 0x1.fep127, 0x7fc0
	if math.IsNaN(v) {
		return quietNaN
	}
	if !math.IsInf(v, 0) {
		v = max(-largest, min(v, largest))
	}
	// Going through the nearest float32 would round twice. Rounding to odd
	// instead keeps, in the last bit, the fact that something was cut off.
	nearest := float32(v)
	bits := math.Float32bits(nearest)
	if math.Abs(float64(nearest)) > math.Abs(v) {
		bits--
	}
	if float64(nearest) != v {
		bits |= 1
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// firstOverflow finds the first finite F64 that would round to an infinite
// float32. The index is -1 if there is none.
func firstOverflow(src []byte) (index int, value float64) {
	const limit = 0x1.ffffffp127 // halfway from the largest float32 to 2¹²⁸
	for i := range len(src) / 8 {
		if v := decodeF64(src[i*8:]); math.Abs(v) >= limit && !math.IsInf(v, 0) {
			return i, v
		}
	}
	return -1, 0
}
