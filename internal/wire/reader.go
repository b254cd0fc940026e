// Package wire is the byte formats that gradients travel in: varints, and the
// encoding behind Gradients.MarshalBinary. It knows nothing of parameter sets.
package wire

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/gradfold/gradfold/internal/check"
)

// AppendCounts appends numbers that are not negative, as unsigned varints.
func AppendCounts(out []byte, counts ...int) []byte {
	for _, n := range counts {
		out = binary.AppendUvarint(out, uint64(n))
	}
	return out
}

// Reader reads bytes that may be damaged, and allocates only for those that are
// there. It keeps its first failure, after which it has no bytes left.
type Reader struct {
	rest []byte
	err  error
}

// NewReader returns a reader of data.
func NewReader(data []byte) Reader { return Reader{rest: data} }

// Len returns the bytes that are left.
func (r *Reader) Len() int { return len(r.rest) }

// Close fails if bytes are left, and returns the first failure, which is a [check.ErrEncoding].
func (r *Reader) Close() error {
	if len(r.rest) > 0 {
		r.Fail("%d bytes follow the last entry", len(r.rest))
	}
	return r.err
}

// Fail records a failure, unless there has been one.
func (r *Reader) Fail(format string, args ...any) {
	if r.err == nil {
		r.rest, r.err = nil, fmt.Errorf("%w: %s", check.ErrEncoding, fmt.Sprintf(format, args...))
	}
}

// CountIn returns a varint from least to most, or fails and returns least.
func (r *Reader) CountIn(least, most int) int {
	n, used := binary.Uvarint(r.rest)
	if used <= 0 || most < least || n < uint64(least) || n > uint64(most) {
		r.Fail("a count is missing or out of range")
		return least
	}
	r.rest = r.rest[used:]
	return int(n)
}

func (r *Reader) count() int { return r.CountIn(0, math.MaxInt) }

// counts reads a length and then as many varints.
func (r *Reader) counts() []int {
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

// holds fails unless n items of size bytes are left.
func (r *Reader) holds(n, size int) bool {
	if n > len(r.rest)/size {
		r.Fail("it claims %d items where %d bytes are left", n, len(r.rest))
	}
	return r.err == nil
}

func (r *Reader) take(n, size int) (data []byte) {
	if r.holds(n, size) {
		data, r.rest = r.rest[:n*size], r.rest[n*size:]
	}
	return data
}
