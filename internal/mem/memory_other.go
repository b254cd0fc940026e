//go:build !linux

package mem

import "unsafe"

func adviseHuge(unsafe.Pointer, int) {}

// available cannot ask the system, and refuses only more than a tebibyte.
func available(bytes int) bool { return int64(bytes) <= 1<<40 }
