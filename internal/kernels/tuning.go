package kernels

import "github.com/klauspost/cpuid/v2"

// The ways in which processors like their memory. None of this changes a result.

// prefetchStreams says whether consecutive data is prefetched, as indexed runs
// always are. That speeds up a pass over memory on Intel's processors, whose own
// prefetchers stop at each page, and slows it by a fifth on AMD's.
var prefetchStreams = cpuid.CPU.VendorID == cpuid.Intel

// CopyOf returns the faster kernel for a pass that copies n elements. Bypassing
// the cache pays only on AMD's processors, and once little of the copy would
// still be there for the next pass.
func CopyOf[A Float](n int) Kernel {
	if cache := cpuid.CPU.Cache.L3; cpuid.CPU.VendorID == cpuid.AMD && cache > 0 && n > cache/Size[A]() {
		return OpCopyPastCache
	}
	return OpCopy
}
