//go:build !purego

package kernels

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

// detect has nothing to ask: Go's own runtime needs NEON on arm64.
func detect() []ISA { return []ISA{Go, NEON} }

func assembly(routine int, args *asm.Args, op unsafe.Pointer) { asm.NEON(routine, args, op) }
