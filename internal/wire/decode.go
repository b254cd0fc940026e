package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
)

// Decode reads what Encode wrote, and passes each entry to visit in new memory.
// No name comes twice and each index is in range, but an index may repeat. It
// stops at the first error, which may follow entries that were sound.
func Decode[A kernels.Float](data []byte, visit func(Entry[A]) error) (Scales, error) {
	body, err := openEnvelope[A](data)
	if err != nil {
		return Scales{}, err
	}
	r, seen := NewReader(body), map[string]bool{}
	scales := readFloats[float64](&r, 2, 1)
	for range r.count() {
		e := readEntry[A](&r)
		if seen[e.Name] {
			r.Fail("%q occurs twice", e.Name)
		}
		seen[e.Name] = true
		if r.err != nil {
			break
		}
		if err := visit(e); err != nil {
			return Scales{}, err
		}
	}
	if r.Close() == nil && (check.Amount("", scales[0]) != nil || check.Amount("", scales[1]) != nil) {
		r.Fail("its scales are %v", scales)
	}
	if r.err != nil {
		return Scales{}, r.err
	}
	return Scales{scales[0], scales[1]}, nil
}

// openEnvelope checks what surrounds the scales and the entries, and returns them.
func openEnvelope[A kernels.Float](data []byte) ([]byte, error) {
	const head, foot = len(magic) + 2, 4
	end := len(data) - foot
	switch {
	case !bytes.HasPrefix(data, []byte(magic)):
		return nil, fmt.Errorf("%w: it starts with %q, not %q", check.ErrEncoding, data[:min(len(data), len(magic))], magic)
	case end < head || checksum(data[:end]) != binary.LittleEndian.Uint32(data[end:]):
		return nil, fmt.Errorf("%w: the checksum of its %d bytes is wrong, so it is damaged or cut short", check.ErrEncoding, len(data))
	case data[head-2] != version:
		return nil, fmt.Errorf("%w: it has format version %d, and this release reads version %d", check.ErrEncoding, data[head-2], version)
	case int(data[head-1]) != kernels.Size[A]():
		return nil, fmt.Errorf("%w: it holds float%d, and the parameters are float%d", check.ErrEncoding, 8*int(data[head-1]), 8*kernels.Size[A]())
	}
	return data[head:end], nil
}

func readEntry[A kernels.Float](r *Reader) (e Entry[A]) {
	e.Name, e.Shape = string(r.take(r.count(), 1)), r.counts()
	size, err := check.Elements(e.Shape)
	if err != nil {
		r.Fail("%q has a shape that is too large", e.Name)
	}
	e.Size, e.Width = size, r.count()
	if e.Width == 0 {
		e.Values = readFloats[A](r, size, 1)
		return e
	}
	e.Index = r.counts()
	e.Values = readFloats[A](r, len(e.Index), e.Width)
	if len(e.Index) == 0 || slices.Max(e.Index) >= kernels.CeilDiv(size, e.Width) {
		r.Fail("the index of %q is empty or out of range", e.Name)
	}
	return e
}

func readFloats[A kernels.Float](r *Reader, runs, width int) []A {
	size := kernels.Size[A]()
	if width > math.MaxInt/size {
		r.Fail("a width of %d is too large", width)
		return nil
	}
	data := r.take(runs, width*size)
	values := make([]A, len(data)/size)
	for i := range values {
		if size == 4 {
			values[i] = A(math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:])))
		} else {
			values[i] = A(math.Float64frombits(binary.LittleEndian.Uint64(data[8*i:])))
		}
	}
	return values
}
