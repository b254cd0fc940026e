//go:build linux || darwin

package memtest

import (
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Guarded returns at least n zeros that fill whole pages, between two pages that
// fault when touched.
func Guarded[E any](t *testing.T, n int) []E {
	page, size := os.Getpagesize(), int(unsafe.Sizeof(*new(E)))
	bytes := (n*size + page - 1) / page * page
	memory, err := unix.Mmap(-1, 0, bytes+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(memory)) })
	require.NoError(t, unix.Mprotect(memory[page:page+bytes], unix.PROT_READ|unix.PROT_WRITE))
	return unsafe.Slice((*E)(unsafe.Pointer(&memory[page])), bytes/size)
}
