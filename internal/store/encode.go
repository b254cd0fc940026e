package store

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/gradfold/gradfold/internal/kernels"
)

// The encoding of Gradients, which docs/sparse.md describes for other readers.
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
	wireMagic   = "\x89GRADFLD"
	wireVersion = 1
)

func wireChecksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

// Encode returns the contents as bytes.
func (g *Gradients[A]) Encode() ([]byte, error) {
	if err := g.Usable(); err != nil {
		return nil, err
	}
	bindings, estimate := g.params.Bindings(), 64
	for _, e := range g.entries {
		estimate += 32 + len(bindings[e.Param].Name()) + 4*len(e.Index) + len(e.Values)*kernels.Size[A]()
	}
	out := append(make([]byte, 0, estimate), wireMagic...)
	out = append(out, wireVersion, byte(kernels.Size[A]()))
	out = appendFloats(out, []float64{g.scale, g.unclipped})
	out = appendCounts(out, len(g.entries))
	for _, e := range g.entries {
		b := &bindings[e.Param]
		shape := b.Shape()
		if e.Size != b.Size {
			shape = b.shapeWith(e.Size / b.Row())
		}
		out = append(appendCounts(out, len(b.Name())), b.Name()...)
		out = appendCounts(appendCounts(out, len(shape)), shape...)
		if out = appendCounts(out, e.Width); e.Sparse() {
			out = appendCounts(appendCounts(out, len(e.Index)), e.Index...)
		}
		out = appendFloats(out, e.Values)
	}
	return binary.LittleEndian.AppendUint32(out, wireChecksum(out)), nil
}

func appendCounts(out []byte, counts ...int) []byte {
	for _, n := range counts {
		out = binary.AppendUvarint(out, uint64(n))
	}
	return out
}

func appendFloats[A Float](out []byte, values []A) []byte {
	for _, x := range values {
		if kernels.Size[A]() == 4 {
			out = binary.LittleEndian.AppendUint32(out, math.Float32bits(float32(x)))
		} else {
			out = binary.LittleEndian.AppendUint64(out, math.Float64bits(float64(x)))
		}
	}
	return out
}
