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

// convert fills the start of dst, as F32 or F64 in this machine's byte order,
// from the little-endian floats of src.
func convert(dst []byte, to safetensors.Dtype, src []byte, from safetensors.Dtype) {
	decode, size := decoders[from], from.Size()
	for i := range len(src) / size {
		if v := decode(src[i*size:]); to == safetensors.F32 {
			binary.NativeEndian.PutUint32(dst[i*4:], math.Float32bits(float32(v)))
		} else {
			binary.NativeEndian.PutUint64(dst[i*8:], math.Float64bits(v))
		}
	}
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
