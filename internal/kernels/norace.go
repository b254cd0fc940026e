//go:build !race

package kernels

import "unsafe"

const raceEnabled = false

func announce(unsafe.Pointer, int, bool) {}
