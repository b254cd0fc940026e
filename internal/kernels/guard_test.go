//go:build linux || darwin

package kernels

import (
	"math/rand/v2"
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

// guarded returns one page between two that fault when touched.
func guarded[E any](t *testing.T) []E {
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 3*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(memory)) })
	require.NoError(t, unix.Mprotect(memory[page:2*page], unix.PROT_READ|unix.PROT_WRITE))
	var e E
	return unsafe.Slice((*E)(unsafe.Pointer(&memory[page])), page/int(unsafe.Sizeof(e)))
}

func TestNoKernelTouchesMemoryBesideItsSlices(t *testing.T) {
	forBothTypes(t, besideGuardPages[float32], besideGuardPages[float64])
}

func besideGuardPages[A Float](t *testing.T) {
	var pages [asm.MaxOperands][]A
	for i := range pages {
		pages[i] = guarded[A](t)
	}
	atStart := func(operand, n int) (around, data []A) { return pages[operand][:n], pages[operand][:n] }
	atEnd := func(operand, n int) (around, data []A) {
		data = pages[operand][len(pages[operand])-n:]
		return data, data
	}
	index := guarded[int](t)
	index = index[len(index)-12:]
	eachOp(t, func(t *testing.T, op *Op[A], rng *rand.Rand) {
		for _, n := range lengths() {
			if n <= 300 {
				trial[A]{op, Runs{Size: n}, ordinary[A], atStart, nil}.check(t, rng)
				trial[A]{op, Runs{Size: n}, ordinary[A], atEnd, nil}.check(t, rng)
			}
		}
		copy(index, rng.Perm(len(index)))
		trial[A]{op, Runs{19 * len(index), 19, index}, ordinary[A], atEnd, nil}.check(t, rng)
	})
}
