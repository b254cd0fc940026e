package hf

import (
	"io"
	"slices"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/gradfold/gradfold/grad"
)

// weightWriter streams weights a band of rows at a time, in the same memory for all of them.
type weightWriter[A grad.Float] struct{ band, change []A }

const bandRows = 64

// write writes a weight's values in little-endian order. If merged is not nil, what that adapter has learnt is added to them.
func (ww *weightWriter[A]) write(out io.Writer, w *weight[A], merged *adapter[A]) error {
	rows, cols := w.size()
	for first := 0; first < rows; first += bandRows {
		n := min(rows-first, bandRows) * cols
		ww.band = slices.Grow(ww.band[:0], n)[:n]
		w.copyRows(ww.band, first)
		if merged != nil {
			ww.change = slices.Grow(ww.change[:0], n)[:n]
			if err := merged.addTo(ww.band, first, ww.change); err != nil {
				return err
			}
		}
		if _, err := out.Write(littleEndian(ww.band)); err != nil {
			return err
		}
	}
	return nil
}

// littleEndian turns values into their bytes in a file, in place.
func littleEndian[A grad.Float](values []A) []byte {
	size := int(unsafe.Sizeof(A(0)))
	data := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*size)
	if cpu.IsBigEndian {
		for element := range slices.Chunk(data, size) {
			slices.Reverse(element)
		}
	}
	return data
}
