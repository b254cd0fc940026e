package store

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

const (
	lineBytes = 64

	// soloBytes is the size from which a buffer is allocated alone, so that it
	// is freed when its parameter outgrows it.
	soloBytes = 4 << 20
)

// Aligned returns n zeros that start on a cache line.
func Aligned[A Float](n int) []A {
	size := kernels.Size[A]()
	data := make([]A, n+lineBytes/size)
	skip := int(-uintptr(unsafe.Pointer(&data[0]))%lineBytes) / size
	data = data[skip : skip+n : skip+n]
	adviseHuge(unsafe.Pointer(unsafe.SliceData(data)), n*size)
	return data
}

// Carve returns aligned zeros of each size. The small ones share one slab.
func Carve[A Float](sizes []int) [][]A {
	solo := soloBytes / kernels.Size[A]()
	total := 0
	for _, n := range sizes {
		if n < solo {
			total += Padded[A](n)
		}
	}
	slab, buffers := Aligned[A](total), make([][]A, len(sizes))
	for i, n := range sizes {
		if n >= solo {
			buffers[i] = Aligned[A](n)
		} else {
			buffers[i], slab = slab[:n:n], slab[Padded[A](n):]
		}
	}
	return buffers
}

// Grown returns data at length n, keeping what it holds. It leaves room to
// spare when it must move data, so that growing step by step costs linear time.
func Grown[A Float](data []A, n int) []A {
	if n <= cap(data) {
		return data[:n]
	}
	grown := Aligned[A](max(n, cap(data)+cap(data)/4))[:n]
	copy(grown, data)
	return grown
}

// Zeros is make for a size that a user chose. The runtime ends the process when
// the system refuses memory, so a large size is asked for beforehand.
func Zeros[A Float](n int) ([]A, error) {
	size := kernels.Size[A]()
	if n > min(math.MaxInt, 1<<46)/size-lineBytes || n*size >= 1<<30 && !available(n*size) {
		return nil, fmt.Errorf("%w: %d elements of %d bytes do not fit in memory", ErrShape, n, size)
	}
	return Aligned[A](n), nil
}

// Padded returns n rounded up to whole cache lines.
func Padded[A Float](n int) int {
	line := lineBytes / kernels.Size[A]()
	return kernels.CeilDiv(n, line) * line
}
