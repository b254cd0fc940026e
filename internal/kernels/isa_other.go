//go:build purego || !(amd64 || arm64)

package kernels

import "github.com/gradfold/gradfold/internal/kernels/asm"

func detect() []ISA { return []ISA{Go} }

func assembly(int, *asm.Args) { panic("kernels: this build has no assembly") }
