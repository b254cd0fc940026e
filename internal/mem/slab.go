// Package mem allocates aligned buffers, and tells whether slices overlap.
package mem

import (
	"bytes"
	"fmt"
	"math"
	"slices"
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

	// hugePageBytes is the usual size of a huge page.
	hugePageBytes = 2 << 20

	// heapPageBytes is the unit in which the Go runtime lays out large allocations.
	heapPageBytes = 8 << 10
)

// Aligned returns n zeros that start on a cache line. Many of them lie on huge pages.
func Aligned[E Element](n int) []E {
	data := aligned[E](n)
	UseHugePages(data) // If the runtime had to clear it, it is on small pages already.
	return data
}

// Lazy is Aligned for a buffer of which only a few rows may ever be written. It
// lies on small pages, each of which takes memory only once it is written to.
func Lazy[E Element](n int) []E {
	data := aligned[E](n)
	releaseZeros(Bytes(data))
	return data
}

// UseHugePages moves a buffer from Lazy to huge pages, which makes passes over
// it faster and all of it resident. Call it once, when much of it is in use.
func UseHugePages[E Element](data []E) { useHugePages(Bytes(data[:cap(data)])) }

// UseHugePagesIn is UseHugePages for the elements from first to end. It includes
// the huge page in which they start, so that neighbouring calls leave no gap.
func UseHugePagesIn[E Element](data []E, first, end int) {
	UseHugePages(data[max(0, first-hugePageBytes/sizeOf[E]()):end:end])
}

func aligned[E Element](n int) []E {
	// The runtime's size classes align whole lines by themselves, though it does not promise to.
	if data := make([]E, spaced[E](n)); RangeOf(data).Start%LineBytes == 0 {
		return data[:n:n]
	}
	size := sizeOf[E]()
	data := make([]E, n+LineBytes/size)
	skip := int(-uintptr(unsafe.Pointer(&data[0]))%LineBytes) / size
	return data[skip : skip+n : skip+n]
}

// spaced returns how many elements to allocate for n. The runtime puts large
// buffers end to end, so those whose size is a power of two would share their low
// address bits, which slows a pass over several of them by a third on AMD's Zen 4.
// An odd number of heap pages keeps them out of step.
func spaced[E Element](n int) int {
	if n < soloBytes/sizeOf[E]() {
		return Padded[E](n)
	}
	page := heapPageBytes / sizeOf[E]()
	return ((n+page-1)/page | 1) * page
}

// Bytes views values that hold no pointers in the machine's byte order.
func Bytes[E any](data []E) []byte {
	first := unsafe.SliceData(data)
	return unsafe.Slice((*byte)(unsafe.Pointer(first)), len(data)*int(unsafe.Sizeof(*first)))
}

// Carve returns aligned zeros of each size. The small ones share one slab.
func Carve[E Element](sizes []int) [][]E { return carve(sizes, Aligned[E]) }

// CarveLazy is Carve with [Lazy] for each buffer that is too large for the slab.
func CarveLazy[E Element](sizes []int) [][]E { return carve(sizes, Lazy[E]) }

func carve[E Element](sizes []int, allocateSolo func(n int) []E) [][]E {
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
			buffers[i] = allocateSolo(n)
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
	grown := Aligned[E](roomFor(n, cap(data)))[:n]
	Copy(grown, data)
	return grown
}

// GrownLazy is Grown for a buffer from [Lazy]. Pages of zeros still take no memory afterwards.
func GrownLazy[E Element](data []E, n int) []E {
	if n <= cap(data) {
		return data[:n]
	}
	grown := Lazy[E](roomFor(n, cap(data)))[:n]
	var zeros [512]byte
	to := Bytes(grown)
	for from := range slices.Chunk(Bytes(data), len(zeros)) {
		if !bytes.Equal(from, zeros[:len(from)]) {
			copy(to, from)
		}
		to = to[len(from):]
	}
	return grown
}

func roomFor(n, capacity int) int { return max(n, capacity+capacity/4) }

// Zeros is make for a size that a user chose. The runtime ends the process when
// the system refuses memory, so a large size is asked for beforehand.
func Zeros[E Element](n int) ([]E, error) {
	size := sizeOf[E]()
	if n > (min(math.MaxInt, 1<<46)-2*heapPageBytes)/size || n*size >= 1<<30 && !available(n*size) {
		return nil, fmt.Errorf("%w: %d elements of %d bytes do not fit in memory", check.ErrShape, n, size)
	}
	return Aligned[E](n), nil
}

// Padded returns n rounded up to whole cache lines.
func Padded[E Element](n int) int {
	line := LineBytes / sizeOf[E]()
	return (n + line - 1) / line * line
}
