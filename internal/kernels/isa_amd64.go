//go:build !purego

package kernels

import (
	"unsafe"

	"github.com/klauspost/cpuid/v2"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

func detect() []ISA { return setsOf(&cpuid.CPU) }

// setsOf relies on cpuid to report a feature only if the operating system also
// saves its registers.
func setsOf(cpu *cpuid.CPUInfo) []ISA {
	switch {
	case !cpu.Supports(cpuid.AVX, cpuid.AVX2):
		return []ISA{Go}
	case !cpu.Supports(cpuid.AVX512F, cpuid.AVX512DQ, cpuid.AVX512VL):
		return []ISA{Go, AVX2}
	default:
		return []ISA{Go, AVX2, AVX512}
	}
}

func assembly(routine int, args *asm.Args, op unsafe.Pointer) {
	if active == AVX512 {
		asm.AVX512(routine, args, op)
	} else {
		asm.AVX2(routine, args, op)
	}
}
