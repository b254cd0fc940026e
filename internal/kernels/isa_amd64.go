//go:build !purego

package kernels

import (
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

// detect relies on x/sys/cpu to report a feature only if the operating system
// preserves its registers. macOS before 12.2 can corrupt AVX-512's mask registers.
func detect() []ISA {
	switch x86 := &cpu.X86; {
	case !x86.HasAVX || !x86.HasAVX2:
		return []ISA{Go}
	case !x86.HasAVX512F || !x86.HasAVX512DQ || !x86.HasAVX512VL || !x86.HasAVX512BW:
		return []ISA{Go, AVX2}
	default:
		return []ISA{Go, AVX2, AVX512}
	}
}

// HasFMA reports whether the products may use FMA3. A virtual machine may offer
// AVX2 without it, and GODEBUG=cpu.fma=off turns it off.
func HasFMA() bool { return cpu.X86.HasFMA }

func assembly(routine int, args *asm.Args, op unsafe.Pointer) {
	if active == AVX512 {
		asm.AVX512(routine, args, op)
	} else {
		asm.AVX2(routine, args, op)
	}
}
