package main

import (
	"fmt"
	"slices"
	"strings"
)

// Offsets in asm.Args.
const (
	maxOperands = 5
	argOperands = 0
	argWidth    = 8 * maxOperands
	argRuns     = argWidth + 8
	argIndex    = argRuns + 8
	argKnown    = argIndex + 8
	argOut      = argKnown + 8
	argOutStep  = argOut + 8
	argPrefetch = argOutStep + 8
)

// Offsets in kernels.Op.
const (
	offsetOptions = 0
	offsetK       = 8
)

const (
	lanes      = 16   // float64 accumulators in a sum; element i goes to lane i mod 16
	line       = 64   // bytes in a cache line
	runsAhead  = 8    // how far ahead indexed runs are prefetched
	bytesAhead = 2048 // and consecutive data
	maxAbreast = 4    // vectors; enough to keep the divider busy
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
	widen(src, half, dst int)
	finish(src int) // reduces one register and stores the run's result
}

// A routine is one formula for one element size and instruction set. It holds
// what all machines share: the loops, and the use of vector registers.
type routine struct {
	*formula
	isa  isa
	size int // bytes in an element
	m    machine

	together int            // vectors that the main loop does abreast
	folds    []int          // accumulators
	pinned   map[[2]int]int // constants that stay in a register
	temps    []int
}

func routines(fs []*formula, set isa) []*routine {
	var all []*routine
	for _, f := range fs {
		all = append(all, &routine{formula: f, isa: set, size: 4}, &routine{formula: f, isa: set, size: 8})
	}
	return all
}

func (r *routine) symbol() string {
	return fmt.Sprintf("%s%sF%d", strings.ToLower(r.isa.name), r.name, 8*r.size)
}

func (r *routine) bits(l literal) uint64 {
	if r.size == 4 {
		return l.narrow
	}
	return l.wide
}

// vector is the elements in a register, and stride those in one turn of the main loop.
func (r *routine) vector() int { return r.isa.bytes / r.size }

func (r *routine) stride() int {
	if r.fold.adds() {
		return lanes
	}
	return max(line/r.size, r.together*r.vector())
}

func (r *routine) emit(m machine) {
	r.m = m
	m.enter()
	r.assignRegisters()
	m.eachRun(func() {
		for _, acc := range r.folds {
			m.clear(acc)
		}
		m.ifPrefetching(func() { r.loop(true) })
		r.loop(false)
		m.unlessDone(r.tail)
		r.finish()
	})
	m.leave()
}

func (r *routine) loop(prefetch bool) {
	r.m.while(r.stride(), func() {
		for at := 0; at < r.stride(); at += r.together * r.vector() {
			r.body(turn{first: at, vectors: r.together, prefetch: prefetch})
		}
		r.m.advance(r.stride(), false)
	})
}

func (r *routine) accumulators() int {
	switch {
	case r.fold.adds():
		return lanes * 8 / r.isa.bytes
	case r.fold == foldMax:
		return r.stride() / r.vector()
	default:
		return 0
	}
}

func (r *routine) assignRegisters() {
	next := 2
	take := func() int { next++; return next - 1 }

	r.together = maxAbreast
	for r.together*r.vector() > r.stride() || next+r.accumulators()+pressure(r.abreast(r.together)) > r.isa.registers {
		r.together /= 2
	}
	minTemps := pressure(r.abreast(r.together))
	for range r.accumulators() {
		r.folds = append(r.folds, take())
	}
	// Constants that find no register are broadcast from memory at each use.
	r.pinned = map[[2]int]int{}
	for _, s := range r.steps {
		key := [2]int{int(s.op), s.ref}
		if _, done := r.pinned[key]; !done && s.isConstant() && next < r.isa.registers-minTemps {
			r.pinned[key] = take()
			r.broadcast(s, r.pinned[key])
		}
	}
	for next < r.isa.registers {
		r.temps = append(r.temps, take())
	}
}

func (r *routine) broadcast(s step, dst int) {
	if s.op == opConstant {
		r.m.constant(s.ref, dst)
	} else {
		r.m.literal(s.ref, dst)
	}
}

func (r *routine) tail() {
	m, spilling := r.m, r.fold.adds()
	eachSpilled := func(f func(at int)) {
		for at := 0; spilling && at < lanes; at += r.vector() {
			f(at)
		}
	}
	if spilling {
		m.startSpill()
		m.clear(0)
	}
	eachSpilled(func(at int) { m.store(spill, at*r.size, whole, 0) })
	if r.stride() > r.vector() {
		m.while(r.vector(), func() {
			r.body(turn{vectors: 1, spilling: spilling, prefetch: true})
			m.advance(r.vector(), spilling)
		})
	}
	m.partial(func(e extent) { r.body(turn{vectors: 1, extent: e, spilling: spilling, prefetch: true}) })
	if spilling {
		m.startSpill()
	}
	eachSpilled(func(at int) {
		m.load(spill, at*r.size, whole, r.temps[0])
		r.accumulate(at, r.temps[0])
	})
}

// A turn is one copy of the formula in a routine's code.
type turn struct {
	first    int // the element at which it starts
	vectors  int // that it does abreast
	extent   extent
	spilling bool
	prefetch bool
}

func (r *routine) body(t turn) {
	m, steps, e := r.m, r.abreast(t.vectors), t.extent
	regs := newAllocator(steps, r.temps)
	var end func()
	for i, s := range steps {
		args, at := regs.read(i), t.first+s.vector*r.vector()
		offset := at * r.size
		prefetch := t.prefetch && offset%line == 0
		switch s.op {
		case opLoad:
			if prefetch {
				m.prefetch(r.operands[s.ref], offset)
			}
			m.load(s.ref, offset, e, regs.write(i))
		case opStore:
			if o := r.operands[s.ref]; prefetch && !o.loaded {
				m.prefetch(o, offset)
			}
			m.store(s.ref, offset, e, args[0])
		case opConstant, opLiteral:
			if reg, ok := r.pinned[[2]int{int(s.op), s.ref}]; ok {
				regs.pin(i, reg)
			} else {
				r.broadcast(s, regs.write(i))
			}
		case opWhen:
			end = m.skipUnless(s.ref)
		case opEnd:
			end()
		case opFold:
			if t.spilling {
				m.store(spill, 0, e, args[0])
			} else {
				r.accumulate(at, args[0])
			}
		default:
			m.compute(s.op, r.size, regs.write(i), args...)
		}
	}
}

func (r *routine) accumulate(at, src int) {
	m := r.m
	if r.fold == foldMax {
		acc := r.folds[at/r.vector()]
		m.compute(opMax, r.size, acc, src, acc)
		return
	}
	for half := range 8 / r.size {
		x := src
		if r.size == 4 {
			x = 0
			m.widen(src, half, x)
		}
		if r.fold == foldSquares {
			m.compute(opMul, 8, 0, x, x)
			x = 0
		}
		acc := r.folds[at*8/r.isa.bytes+half]
		m.compute(opAdd, 8, acc, acc, x)
	}
}

// finish combines the lanes by halves: i with i+8, then i+4, i+2 and i+1.
func (r *routine) finish() {
	if r.fold == noFold {
		return
	}
	op, size := r.combiner()
	for half := len(r.folds) / 2; half > 0; half /= 2 {
		for i := range half {
			r.m.compute(op, size, r.folds[i], r.folds[i], r.folds[i+half])
		}
	}
	r.m.finish(r.folds[0])
}

// combiner gives the operation that joins two accumulators, and their element size.
func (r *routine) combiner() (opcode, int) {
	if r.fold == foldMax {
		return opMax, r.size
	}
	return opAdd, 8
}

func (f *formula) hasPlaced() bool {
	return slices.ContainsFunc(f.operands, func(o *operand) bool { return o.placed })
}
