package main

// Offsets in asm.Args, which starts with an asm.Span.
const (
	maxOperands = 5
	argOperands = 0
	argWidth    = 8 * maxOperands
	spanBytes   = argWidth + 8
	argList     = spanBytes
	argRuns     = argList + 8
	argIndex    = argRuns + 8
	argKnown    = argIndex + 8
	argOut      = argKnown + 8
	argOutStep  = argOut + 8
	argQuarter  = argOutStep + 8
	argPrefetch = argQuarter + 8
)

// Offsets in kernels.Op.
const (
	offsetOptions = 0
	offsetK       = 8
)

// isa is an instruction set.
type isa struct {
	name      string
	bytes     int // in a vector
	registers int
}

var (
	avx2   = isa{"AVX2", 32, 16}
	avx512 = isa{"AVX512", 64, 32}
	neon   = isa{"NEON", 16, 32}
)

// An extent is how much of a vector is loaded and stored. Lanes that are not
// loaded hold zero.
type extent int

const (
	whole  extent = iota
	masked        // all elements that are left
	single        // one element
)

// spill stands for an operand on the stack. A sum's last elements are collected
// there, so that they reach their lanes in the same way at every vector width.
const spill = maxOperands

// An address is some bytes past an operand's pointer.
type address struct{ operand, offset int }

// A machine emits one instruction set. Vector registers are numbers, of which
// the machine may use 0 and 1 as scratch.
type machine interface {
	enter()
	leave()
	eachRun(body func())
	while(elements int, body func()) // while that many are left in the run
	unlessDone(body func())
	ifPrefetching(body func())
	partial(body func(extent)) // for what is left, less than a vector
	advance(elements int, spilling bool)
	startSpill()
	skipUnless(option int) (end func())

	prefetch(o *operand, offset int)
	load(operand, offset int, e extent, dst int)
	store(operand, offset int, e extent, src int)
	constant(index, dst int)
	literal(index, dst int)
	clear(dst int)
	compute(op opcode, size, dst int, args ...int)
	computeFrom(op opcode, dst, arg, operand, offset int, e extent) // with a second argument in memory
	widen(src, half, dst int, stored *address)                      // if stored is not nil, src is also there
	finish(src int)                                                 // reduces one register and stores the run's result
}
