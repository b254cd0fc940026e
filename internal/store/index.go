package store

import (
	"fmt"
	"math"
	"unsafe"

	"golang.org/x/exp/constraints"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/params"
)

// indexType is the integer type of a gradient's index: its bytes, negated if it
// is signed. It is 0 for int, which is used as it is.
type indexType int8

func indexTypeOf[I constraints.Integer]() indexType {
	size := indexType(unsafe.Sizeof(I(0)))
	switch signed := ^I(0) < 0; {
	case !signed:
		return size
	case unsafe.Sizeof(I(0)) == unsafe.Sizeof(0):
		return 0
	default:
		return -size
	}
}

// appendIndex appends the n integers at first as ints. If one does not fit, it
// fails rather than wrap it around.
func appendIndex(out []int, t indexType, first unsafe.Pointer, n int) ([]int, error) {
	switch t {
	case 1:
		return appendInts[uint8](out, first, n)
	case -1:
		return appendInts[int8](out, first, n)
	case 2:
		return appendInts[uint16](out, first, n)
	case -2:
		return appendInts[int16](out, first, n)
	case 4:
		return appendInts[uint32](out, first, n)
	case -4:
		return appendInts[int32](out, first, n)
	case 8:
		return appendInts[uint64](out, first, n)
	default:
		return appendInts[int64](out, first, n)
	}
}

func appendInts[I constraints.Integer](out []int, first unsafe.Pointer, n int) ([]int, error) {
	for at, i := range unsafe.Slice((*I)(first), n) {
		if uint64(i) > math.MaxInt { // which a negative one is too
			return out, fmt.Errorf("the index %d at position %d", i, at)
		}
		out = append(out, int(i))
	}
	return out, nil
}

func errIndex(b *params.Binding, count int, unit string, got error) error {
	return fmt.Errorf("%w: %q has %d %ss, got %w", check.ErrShape, b.Name(), count, unit, got)
}
