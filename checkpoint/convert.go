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

func isFloat(d safetensors.Dtype) bool { return decoders[d] != nil }

// convert fills the start of dst, in this machine's byte order, from the
// little-endian floats of src. An I64 is right only for a whole number in its range.
func convert(dst []byte, to safetensors.Dtype, src []byte, from safetensors.Dtype) {
	if from == safetensors.BF16 && to == safetensors.F32 { // Most published models need just this.
		for i := range len(src) / 2 {
			binary.NativeEndian.PutUint32(dst[i*4:], uint32(binary.LittleEndian.Uint16(src[i*2:]))<<16)
		}
		return
	}
	decode, size := decoders[from], from.Size()
	for i := range len(src) / size {
		switch v := decode(src[i*size:]); to {
		case safetensors.F32:
			binary.NativeEndian.PutUint32(dst[i*4:], math.Float32bits(float32(v)))
		case safetensors.BF16:
			binary.NativeEndian.PutUint16(dst[i*2:], toBF16(v))
		case safetensors.F16:
			binary.NativeEndian.PutUint16(dst[i*2:], float16.Fromfloat32(roundToOdd(v)).Bits())
		case safetensors.I64:
			binary.NativeEndian.PutUint64(dst[i*8:], uint64(int64(v)))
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
	bits := math.Float32bits(roundToOdd(v))
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// roundToOdd is the first step towards a 16-bit float. Going through the nearest
// float32 would round twice, whereas this keeps, in the last bit, the fact that
// something was cut off.
func roundToOdd(v float64) float32 {
	nearest := float32(v)
	bits := math.Float32bits(nearest)
	if math.Abs(float64(nearest)) > math.Abs(v) {
		bits--
	}
	if float64(nearest) != v {
		bits |= 1
	}
	return math.Float32frombits(bits)
}

// overflowsFrom is halfway from each type's largest number to the next power of two.
var overflowsFrom = map[safetensors.Dtype]float64{
	safetensors.F64:  math.Inf(1),
	safetensors.F32:  0x1.ffffffp127,
	safetensors.BF16: 0x1.ffp127,
	safetensors.F16:  0x1.ffep15,
}

// firstOverflow finds the first finite float in src that would round to an
// infinite one of the type to. The index is -1 if there is none.
func firstOverflow(src []byte, from, to safetensors.Dtype) (index int, value float64) {
	decode, size, limit := decoders[from], from.Size(), overflowsFrom[to]
	for i := range len(src) / size {
		if v := decode(src[i*size:]); math.Abs(v) >= limit && !math.IsInf(v, 0) {
			return i, v
		}
	}
	return -1, 0
}
