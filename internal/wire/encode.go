package wire

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/gradfold/gradfold/internal/kernels"
)

// The encoding of gradients, which docs/sparse.md describes for other readers.
// Numbers are little-endian, and counts are unsigned varints.
//
//	magic, version (1 byte), bytes in an element (1 byte)
//	scale, unclipped scale (float64)
//	number of entries, and for each:
//	    length of the name, name, rank, shape
//	    width, and if it is not 0: number of runs, index
//	    values
//	CRC-32C of all that (4 bytes)
const (
	magic   = "\x89GRADFLD"
	version = 1
)

// Scales are the factor that is pending on all values, and what it would be without clipping.
type Scales struct{ Pending, Unclipped float64 }

// Entry is one parameter's gradient. Its Size is the number of elements in Shape.
type Entry[A kernels.Float] struct {
	kernels.Runs
	Name   string
	Shape  []int
	Values []A
}

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

// Encode returns a gradient as bytes.
func Encode[A kernels.Float](scales Scales, entries []Entry[A]) []byte {
	estimate := 64
	for _, e := range entries {
		estimate += 32 + len(e.Name) + 4*len(e.Index) + len(e.Values)*kernels.Size[A]()
	}
	out := append(make([]byte, 0, estimate), magic...)
	out = append(out, version, byte(kernels.Size[A]()))
	out = appendFloats(out, []float64{scales.Pending, scales.Unclipped})
	out = AppendCounts(out, len(entries))
	for _, e := range entries {
		out = append(AppendCounts(out, len(e.Name)), e.Name...)
		out = AppendCounts(AppendCounts(out, len(e.Shape)), e.Shape...)
		out = AppendCounts(out, e.Width)
		if e.Width > 0 {
			out = AppendCounts(AppendCounts(out, len(e.Index)), e.Index...)
		}
		out = appendFloats(out, e.Values)
	}
	return binary.LittleEndian.AppendUint32(out, checksum(out))
}

func appendFloats[A kernels.Float](out []byte, values []A) []byte {
	for _, x := range values {
		if kernels.Size[A]() == 4 {
			out = binary.LittleEndian.AppendUint32(out, math.Float32bits(float32(x)))
		} else {
			out = binary.LittleEndian.AppendUint64(out, math.Float64bits(float64(x)))
		}
	}
	return out
}
