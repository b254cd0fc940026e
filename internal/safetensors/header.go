// Package safetensors reads and writes the safetensors container as a stream:
// no tensor is ever held in memory here.
//
// A file is a header's length in 8 little-endian bytes, that header in JSON,
// and the tensors' little-endian data with no hole and no overlap.
package safetensors

import (
	"math"
	"slices"
)

const (
	maxHeader   = 100_000_000 // the format's own limit, in bytes
	maxAxes     = 1024        // our limit for one tensor, far beyond NumPy's 64
	lengthSize  = 8
	metadataKey = "__metadata__"
)

// Dtype is an element type, as a header spells it.
type Dtype string

// The types that checkpoints use or convert.
const (
	F64  Dtype = "F64"
	F32  Dtype = "F32"
	F16  Dtype = "F16"
	BF16 Dtype = "BF16"
	I64  Dtype = "I64"
	I32  Dtype = "I32"
	U64  Dtype = "U64"
	U8   Dtype = "U8"
)

// Size returns the bytes in one element. It is 0 for a type that is packed
// below a byte or is newer than this code, whose tensors can only be skipped.
func (d Dtype) Size() int {
	switch d {
	case F64, I64, U64, "C64":
		return 8
	case F32, I32, "U32":
		return 4
	case F16, BF16, "I16", "U16":
		return 2
	case U8, "I8", "BOOL", "F8_E4M3", "F8_E5M2", "F8_E8M0":
		return 1
	default:
		return 0
	}
}

// Tensor is one entry of a header.
type Tensor struct {
	Name  string
	Dtype Dtype
	Shape []int64

	// Begin and End bound the tensor's bytes, counted from the header's end.
	Begin, End int64
}

// Len returns the bytes that the tensor takes in the file.
func (t Tensor) Len() int64 { return t.End - t.Begin }

// impliedLen returns the bytes that the shape and a known dtype call for.
func (t Tensor) impliedLen() (n int64, ok bool) {
	if slices.ContainsFunc(t.Shape, func(d int64) bool { return d < 0 }) {
		return 0, false
	}
	if slices.Contains(t.Shape, 0) {
		return 0, true
	}
	n = int64(t.Dtype.Size())
	for _, d := range t.Shape {
		if n > math.MaxInt64/d {
			return 0, false
		}
		n *= d
	}
	return n, true
}

// Header describes a file. Tensors are in the order of their data.
type Header struct {
	Metadata map[string]string
	Tensors  []Tensor
}
