//go:build race

package kernels

import (
	"runtime"
	"unsafe"
)

const raceEnabled = true

// announce tells the race detector what assembly is about to touch.
func announce(p unsafe.Pointer, bytes int, write bool) {
	if write {
		runtime.RaceWriteRange(p, bytes)
	} else {
		runtime.RaceReadRange(p, bytes)
	}
}
