//go:build !linux

package mem

// Only Linux takes advice on pages.

func useHugePages([]byte) {}
func releaseZeros([]byte) {}

// available cannot ask the system, and refuses only more than a tebibyte.
func available(bytes int) bool { return int64(bytes) <= 1<<40 }
