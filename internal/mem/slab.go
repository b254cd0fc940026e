// Package mem allocates aligned buffers, and tells whether slices overlap.
package mem

import (
	"fmt"
	"math"
	"unsafe"

	"golang.org/x/exp/constraints"

	"github.com/gradfold/gradfold/internal/check"
)

// Element is a number that a buffer can hold.
type Element interface {
	constraints.Integer | constraints.Float
}

func sizeOf[E Element]() int { return int(unsafe.Sizeof(E(0))) }

const (
	// LineBytes is the size of a cache line.
	LineBytes = 64

	// soloBytes is the size from which a buffer is allocated alone, so that it
	// is freed when its parameter outgrows it.
	soloBytes = 4 << 20
)

// Aligned returns n zeros that start on a cache line.
func Aligned[E Element](n int) []E {
	size := sizeOf[E]()
	data := make([]E, n+LineBytes/size)
	skip := int(-uintptr(unsafe.Pointer(&data[0]))%LineBytes) / size
	data = data[skip : skip+n : skip+n]
	adviseHuge(unsafe.Pointer(unsafe.SliceData(data)), n*size)
	return data
}

// Carve returns aligned zeros of each size. The small ones share one slab.
func Carve[E Element](sizes []int) [][]E {
	solo := soloBytes / sizeOf[E]()
	total := 0
	for _, n := range sizes {
		if n < solo {
			total += Padded[E](n)
		}
	}
	slab, buffers := Aligned[E](total), make([][]E, len(sizes))
	for i, n := range sizes {
		if n >= solo {
			buffers[i] = Aligned[E](n)
		} else {
			buffers[i], slab = slab[:n:n], slab[Padded[E](n):]
		}
	}
	return buffers
}

// Grown returns data at length n, keeping what it holds. It leaves room to
// spare when it must move data, so that growing step by step costs linear time.
func Grown[E Element](data []E, n int) []E {
	if n <= cap(data) {
		return data[:n]
	}
	grown := Aligned[E](max(n, cap(data)+cap(data)/4))[:n]
	copy(grown, data)
	return grown
}

// Zeros is make for a size that a user chose. The runtime ends the process when
// the system refuses memory, so a large size is asked for beforehand.
func Zeros[E Element](n int) ([]E, error) {
	size := sizeOf[E]()
	if n > min(math.MaxInt, 1<<46)/size-LineBytes || n*size >= 1<<30 && !available(n*size) {
		return nil, fmt.Errorf("%w: %d elements of %d bytes do not fit in memory", check.ErrShape, n, size)
	}
	return Aligned[E](n), nil
}

// Padded returns n rounded up to whole cache lines.
func Padded[E Element](n int) int {
	line := LineBytes / sizeOf[E]()
	return (n + line - 1) / line * line
}
