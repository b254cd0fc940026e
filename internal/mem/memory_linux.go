package mem

import (
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// All advice here changes only speed and residence, so a refusal is of no concern.

// minAdvisedBytes is two huge pages. A smaller buffer may not hold a whole one.
const minAdvisedBytes = 4 << 20

// hugePagesAllowed is false if the user has told the Go runtime to keep its heap off huge pages.
var hugePagesAllowed = !disablesHugePages(os.Getenv("GODEBUG"))

// disablesHugePages reads GODEBUG as the runtime does: the last number for a setting counts.
func disablesHugePages(godebug string) (disabled bool) {
	for setting := range strings.SplitSeq(godebug, ",") {
		if value, ok := strings.CutPrefix(setting, "disablethp="); ok {
			if n, err := strconv.Atoi(value); err == nil {
				disabled = n != 0
			}
		}
	}
	return disabled
}

// advise applies advice to the pages that lie wholly inside a large buffer.
func advise(data []byte, advice int) {
	if len(data) >= minAdvisedBytes {
		page := os.Getpagesize()
		data = data[-uintptr(unsafe.Pointer(&data[0]))%uintptr(page):]
		_ = unix.Madvise(data[:len(data)/page*page], advice)
	}
}

// adviseHuge asks for huge pages, which spare a pass over a large buffer most of its TLB misses.
func adviseHuge(data []byte) {
	if hugePagesAllowed {
		advise(data, unix.MADV_HUGEPAGE)
	}
}

// collapse is adviseHuge for memory that is in use already. Without
// MADV_COLLAPSE, which came with Linux 6.1, the kernel converts it in the background.
func collapse(data []byte) {
	if hugePagesAllowed {
		advise(data, unix.MADV_HUGEPAGE)
		advise(data, unix.MADV_COLLAPSE)
	}
}

// releaseZeros puts a buffer of zeros on small pages, and returns those that the
// runtime touched in clearing it. They read as zeros again.
func releaseZeros(data []byte) {
	advise(data, unix.MADV_NOHUGEPAGE)
	advise(data, unix.MADV_DONTNEED)
}

// available reports whether the system would grant that much memory.
func available(bytes int) bool {
	trial, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	return err == nil && unix.Munmap(trial) == nil
}
