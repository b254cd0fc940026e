package checkpoint

import (
	"fmt"
	"unsafe"

	"github.com/gradfold/gradfold/state"
)

// transposes reports whether the options ask for item to be transposed, and that
// changes anything. As in PyTorch's Tensor.t, it leaves scalars and vectors alone.
func transposes(asked func(name string) bool, item state.Item) (bool, error) {
	if asked == nil || !asked(item.Name) {
		return false, nil
	}
	if len(item.Shape) > 2 {
		return false, fmt.Errorf("%q has the shape %v, and only a matrix can be transposed", item.Name, item.Shape)
	}
	return len(item.Shape) == 2, nil
}

type direction bool

const (
	toChunk   direction = false
	fromChunk direction = true
)

// copyTransposed copies between a matrix and a chunk of its transpose, which
// begins at the transpose's element number first.
func copyTransposed(matrix state.Item, chunk []byte, first int, d direction) {
	rows, cols := matrix.Shape[0], matrix.Shape[1]
	switch matrix.Type.Size() {
	case 1:
		copyElements(matrix.Data, rows, cols, chunk, first, d)
	case 2:
		copyElements(as[uint16](matrix.Data), rows, cols, as[uint16](chunk), first, d)
	case 4:
		copyElements(as[uint32](matrix.Data), rows, cols, as[uint32](chunk), first, d)
	default:
		copyElements(as[uint64](matrix.Data), rows, cols, as[uint64](chunk), first, d)
	}
}

type word interface {
	uint8 | uint16 | uint32 | uint64
}

// copyElements goes along the matrix's rows, and jumps about only in the chunk, which is in the cache.
func copyElements[W word](matrix []W, rows, cols int, chunk []W, first int, d direction) {
	for start := range min(rows, len(chunk)) {
		row, col := (first+start)%rows, (first+start)/rows
		for i, at := start, row*cols+col; i < len(chunk); i, at = i+rows, at+1 {
			if d == fromChunk {
				matrix[at] = chunk[i]
			} else {
				chunk[i] = matrix[at]
			}
		}
	}
}

func as[W word](data []byte) []W {
	return unsafe.Slice((*W)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(W(0))))
}
