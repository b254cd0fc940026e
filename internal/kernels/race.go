//go:build race

package kernels

import (
	"runtime"
	"unsafe"
)

// RaceEnabled says whether the race detector is built in.
const RaceEnabled = true

// Announce tells the race detector what assembly is about to touch.
func Announce(p unsafe.Pointer, bytes int, write bool) {
	// The detector keeps no pointer, but escape analysis cannot see that, and
	// would move every kernel's arguments to the heap. The detour hides p from it.
	address := uintptr(p)
	hidden := *(*unsafe.Pointer)(unsafe.Pointer(&address))
	if write {
		runtime.RaceWriteRange(hidden, bytes)
	} else {
		runtime.RaceReadRange(hidden, bytes)
	}
}
