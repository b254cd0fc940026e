//go:build !race

package kernels

import "unsafe"

// RaceEnabled says whether the race detector is built in.
const RaceEnabled = false

// Announce does nothing without the race detector.
func Announce(unsafe.Pointer, int, bool) {}
