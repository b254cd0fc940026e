//go:build purego || !(amd64 || arm64)

package kernels

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

func detect() []ISA { return []ISA{Go} }

func assembly(int, *asm.Args, unsafe.Pointer) { panic("kernels: this build has no assembly") }
