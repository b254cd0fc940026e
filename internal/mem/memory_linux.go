package mem

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePageBytes = 2 << 20

// adviseHuge asks for huge pages, which spare a pass over a large buffer most of
// its TLB misses. It is only advice, so a refusal is of no concern.
func adviseHuge(p unsafe.Pointer, bytes int) {
	if bytes >= 2*hugePageBytes {
		skip := int(-uintptr(p) % uintptr(os.Getpagesize()))
		_ = unix.Madvise(unsafe.Slice((*byte)(p), bytes)[skip:], unix.MADV_HUGEPAGE)
	}
}

// available reports whether the system would grant that much memory.
func available(bytes int) bool {
	trial, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	return err == nil && unix.Munmap(trial) == nil
}
