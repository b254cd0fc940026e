// Package asm is the generated assembly of package kernels. Its formulas and
// its generator are in the folder gen.
package asm

import "unsafe"

// MaxOperands is the most arrays that a kernel works on.
const MaxOperands = 5

// Span is Width consecutive elements of each operand.
type Span struct {
	Operands [MaxOperands]unsafe.Pointer
	Width    int
}

// Args is the first argument of every routine, and a *kernels.Op the second.
// The generator knows the layout of both.
//
// A routine goes through Runs runs of Width elements; both are at least 1. In a
// packed operand run r starts at element r·Width. In a placed one it starts at
// Index[r]·Width, or at r·Width if Index is nil. With a List, run r is List[r].
type Args struct {
	Span
	List     *Span
	Runs     int
	Index    *int
	Known    int      // entries of Index, at least Runs; the rest are for prefetching
	Out      *float64 // where a reduction puts a run's result
	OutStep  int      // bytes from one result to the next
	Quarter  int      // 0, or Runs/4 if the four quarters of the runs may be read in turn
	Prefetch bool     // whether the main loop asks for memory ahead of its use
}
