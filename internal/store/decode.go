package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
)

// Decode replaces the contents with what Encode wrote. An entry with fewer rows
// than its parameter is taken to be from before it grew, if the parameter has
// been that small in this process or if anyRows is set.
func (g *Gradients[A]) Decode(data []byte, anyRows bool) error {
	if err := g.Made(); err != nil {
		return err
	}
	body, err := openEnvelope[A](data)
	if err != nil {
		return err
	}
	r := &wireReader{rest: body}
	scales := readFloats[float64](r, 2, 1)
	sum, seen := g.Spare(), map[int]bool{}
	defer sum.Unstage()
	for n := r.count(); n > 0 && r.err == nil; n-- {
		name, shape, e := readEntry[A](r)
		if r.err != nil {
			break
		}
		if e.Param, err = g.place(name, shape, anyRows); err != nil {
			return err
		}
		if seen[e.Param] {
			r.fail("%q occurs twice", name)
		}
		if seen[e.Param] = true; g.params.Has(e.Param) {
			e.ClearPadding()
			sum.StageEntry(&e)
		}
	}
	switch {
	case r.err != nil:
	case len(r.rest) > 0:
		r.fail("%d bytes follow the last entry", len(r.rest))
	case check.Amount("", scales[0]) != nil || check.Amount("", scales[1]) != nil:
		r.fail("its scales are %v", scales)
	}
	if r.err != nil {
		return r.err
	}
	if err := g.Set(scales[0]); err != nil {
		return err
	}
	g.unclipped = scales[1]
	return nil
}

// place finds the parameter of an encoded entry.
func (g *Gradients[A]) place(name string, shape []int, anyRows bool) (int, error) {
	param, ok := g.params.set.byName[name]
	if !ok {
		return 0, fmt.Errorf("%w: the encoded gradients are for %q, which is not in the set", check.ErrParam, name)
	}
	b := &g.params.Bindings()[param]
	grown := len(shape) > 0 && shape[0] < b.rows && slices.Equal(shape, b.shapeWith(shape[0])) &&
		(anyRows || shape[0]*b.Row() >= b.def.born)
	if !grown && !b.HasShape(shape) && g.params.Has(param) {
		return 0, fmt.Errorf("%w: %q has the shape %v, got an encoded gradient of the shape %v", check.ErrShape, name, b.Shape(), shape)
	}
	return param, nil
}

// openEnvelope checks what surrounds the scales and the entries, and returns them.
func openEnvelope[A Float](data []byte) ([]byte, error) {
	const head, foot = len(wireMagic) + 2, 4
	end := len(data) - foot
	switch {
	case !bytes.HasPrefix(data, []byte(wireMagic)):
		return nil, fmt.Errorf("%w: it starts with %q, not %q", check.ErrEncoding, data[:min(len(data), len(wireMagic))], wireMagic)
	case end < head || wireChecksum(data[:end]) != binary.LittleEndian.Uint32(data[end:]):
		return nil, fmt.Errorf("%w: the checksum of its %d bytes is wrong, so it is damaged or cut short", check.ErrEncoding, len(data))
	case data[head-2] != wireVersion:
		return nil, fmt.Errorf("%w: it has format version %d, and this release reads version %d", check.ErrEncoding, data[head-2], wireVersion)
	case int(data[head-1]) != kernels.Size[A]():
		return nil, fmt.Errorf("%w: it holds float%d, and the parameters are float%d", check.ErrEncoding, 8*int(data[head-1]), 8*kernels.Size[A]())
	}
	return data[head:end], nil
}

func readEntry[A Float](r *wireReader) (name string, shape []int, e Entry[A]) {
	name, shape = string(r.take(r.count(), 1)), r.counts()
	size, err := check.Elements(shape)
	if err != nil {
		r.fail("%q has a shape that is too large", name)
	}
	if e.Size, e.Width = size, r.count(); !e.Sparse() {
		e.Values = readFloats[A](r, size, 1)
		return name, shape, e
	}
	e.Index = r.counts()
	e.Values = readFloats[A](r, len(e.Index), e.Width)
	if len(e.Index) == 0 || slices.Max(e.Index) >= kernels.CeilDiv(size, e.Width) {
		r.fail("the index of %q is empty or out of range", name)
	}
	return name, shape, e
}

// wireReader allocates only for bytes that are there. After a failure it gives zeros.
type wireReader struct {
	rest []byte
	err  error
}

func (r *wireReader) fail(format string, args ...any) {
	if r.err == nil {
		r.rest, r.err = nil, fmt.Errorf("%w: %s", check.ErrEncoding, fmt.Sprintf(format, args...))
	}
}

// holds reports whether n items of size bytes are left.
func (r *wireReader) holds(n, size int) bool {
	if n > len(r.rest)/size {
		r.fail("it claims %d items where %d bytes are left", n, len(r.rest))
	}
	return r.err == nil
}

func (r *wireReader) take(n, size int) (data []byte) {
	if r.holds(n, size) {
		data, r.rest = r.rest[:n*size], r.rest[n*size:]
	}
	return data
}

func (r *wireReader) count() int {
	n, used := binary.Uvarint(r.rest)
	if used <= 0 || n > math.MaxInt {
		r.fail("a count is missing or too large")
		return 0
	}
	r.rest = r.rest[used:]
	return int(n)
}

func (r *wireReader) counts() []int {
	n := r.count()
	if !r.holds(n, 1) {
		return nil
	}
	counts := make([]int, n)
	for i := range counts {
		counts[i] = r.count()
	}
	return counts
}

func readFloats[A Float](r *wireReader, runs, width int) []A {
	size := kernels.Size[A]()
	if width > math.MaxInt/size {
		r.fail("a width of %d is too large", width)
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
