package mem

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// All advice here changes only speed and residence, so a refusal is of no concern.

// minAdvisedBytes is two huge pages. A smaller buffer may not hold a whole one.
const minAdvisedBytes = 2 * hugePageBytes

// hugePagesAllowed is false if the user has told the Go runtime or the system to use no huge pages.
var hugePagesAllowed = sync.OnceValue(func() bool {
	return !disablesHugePages(os.Getenv("GODEBUG")) && systemAllowsHugePages(os.DirFS("/sys/kernel/mm/transparent_hugepage"))
})

// systemAllowsHugePages reads the kernel's settings, which MADV_COLLAPSE ignores. The
// setting for the size of page comes before the general one, and one that cannot be read forbids.
func systemAllowsHugePages(settings fs.FS) bool {
	read := func(name string) string {
		text, _ := fs.ReadFile(settings, name)
		return string(text)
	}
	size, _ := strconv.Atoi(strings.TrimSpace(read("hpage_pmd_size")))
	enabled := read(fmt.Sprintf("hugepages-%dkB/enabled", size>>10))
	if enabled == "" || strings.Contains(enabled, "[inherit]") {
		enabled = read("enabled")
	}
	return enabled != "" && !strings.Contains(enabled, "[never]")
}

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

// useHugePages asks for huge pages, which spare a pass over a large buffer most of
// its TLB misses. MADV_COLLAPSE converts those that are in use already. Before it came
// with Linux 6.1, the kernel did that in the background.
func useHugePages(data []byte) {
	if len(data) >= minAdvisedBytes && hugePagesAllowed() {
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
