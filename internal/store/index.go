package store

import (
	"fmt"
	"math"
	"unsafe"

	"golang.org/x/exp/constraints"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/params"
)

// indexType is the integer type of a gradient's index: twice its bytes, less 1 if
// it is signed. It is 0 for int, which is used as it is.
type indexType uint8

func indexTypeOf[I constraints.Integer]() indexType {
	size := indexType(unsafe.Sizeof(I(0)))
	switch signed := ^I(0) < 0; {
	case !signed:
		return 2 * size
	case unsafe.Sizeof(I(0)) == unsafe.Sizeof(0):
		return 0
	default:
		return 2*size - 1
	}
}

// appendIndex has a function for each indexType but 0, which appends the n integers
// at first as ints. If one does not fit, it fails rather than wrap it around.
var appendIndex = [...]func(out []int, first unsafe.Pointer, n int) ([]int, error){
	1: appendInts[int8], 2: appendInts[uint8],
	3: appendInts[int16], 4: appendInts[uint16],
	7: appendInts[int32], 8: appendInts[uint32],
	15: appendInts[int64], 16: appendInts[uint64],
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
