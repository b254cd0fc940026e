// Package asm is the generated assembly of package kernels. Its formulas and
// its generator are in the folder gen.
package asm

import "unsafe"

// Span is Width consecutive elements of each operand.
type Span struct {
	Operands [MaxOperands]unsafe.Pointer
	Width    int
}

// Args is the first argument of every routine, and a *kernels.Op the second.
// kernels/layout.go asserts that both are laid out as the assembly expects.
//
// A routine goes through Runs runs of Width elements; both are at least 1. In a
// contiguous operand run r starts at element r·Width. In an indexed one it starts at
// Index[r]·Width, or at r·Width if Index is nil. With a List, run r is List[r].
type Args struct {
	Span
	List       *Span
	Runs       int
	Index      *int
	Known      int                // entries of Index, at least Runs; the rest are for prefetching
	Out        *float64           // where the reductions put a run's results
	OutStep    int                // bytes from one run's results to the next's
	Quarter    int                // 0, or Runs/4 if the four quarters of the runs may be read in turn
	NoiseSteps *[MaxStride]uint32 // the multiples of NoiseStep, modulo 2¹⁶
	Prefetch   bool               // whether the main loop asks for memory ahead of its use
}
