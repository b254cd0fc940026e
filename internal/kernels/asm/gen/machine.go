package main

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
	masked        // all elements that are left, which are fewer than a vector
	single        // one element
)

// tailBuffer is the number of a further operand, which is on the stack. The last
// elements of each sum are collected there, so that they reach their lanes in
// the same way at every vector width.
const tailBuffer = operandLimit

// An access is a vector in memory, some elements past an operand's pointer.
type access struct {
	*operand
	element int
	extent  extent
}

func (a access) offset() int { return a.element * a.size }

// A machine emits one instruction set. Vector registers are numbers, of which
// the machine may use 0 and 1 as scratch.
type machine interface {
	enter()
	leave()
	eachRun(body func())
	while(elements int, body func()) // repeats while that many are left in the run
	unlessDone(body func())
	ifPrefetching(body func())
	partial(body func(extent)) // does what is left, which is less than a vector
	advance(elements int, inTail bool)
	rewindTailBuffer()
	skip(option int, ifSet bool) (end func())

	prefetch(at access, laterRun bool, bytes int) // asks for the element in a later run or row, or else bytes further on
	load(at access, dst int)
	store(at access, src int)
	storePastCache(at access, src int)
	storeRounded(at access, src, noise int)
	noise(o *operand, dst int)
	wordLeft(dst int)
	wordLane(element, dst int)
	constant(offset, dst int)
	literal(index, dst int)
	clear(dst int)
	compute(op opcode, size, dst int, args ...int)
	computeFrom(op opcode, dst, arg int, second access)
	widen(src, half, dst int, stored *access) // if stored is not nil, src is also there
	storeResult(reduction, src int)           // combines the lanes of one register
	nextResults()
}
