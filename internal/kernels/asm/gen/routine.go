package main

import (
	"fmt"
	"maps"
	"slices"
)

const (
	lanes      = 16   // float64 accumulators in a sum; element i goes to lane i mod 16
	lineBytes  = 64   // in a cache line
	runsAhead  = 8    // how far ahead indexed runs are prefetched
	bytesAhead = 2048 // how far ahead consecutive data is
	maxUnroll  = 4    // vectors; enough to keep the divider busy
)

// A routine is one formula for one instruction set. It holds what all machines
// share: the loops, and the use of vector registers.
type routine struct {
	*formula
	program *program
	isa     isa
	m       machine
	labels  int

	unroll       int              // vectors that the main loop works on at once
	accumulators [][]int          // registers, for each reduction
	pinned       map[constant]int // registers that hold a constant throughout
	temps        []int            // the other registers
}

// emit writes every routine for an instruction set.
func (p *program) emit(set isa, newMachine func(*routine) machine) error {
	for _, f := range p.formulas {
		r := &routine{formula: f, program: p, isa: set}
		r.m = newMachine(r)
		emit := r.emit
		if f.row {
			emit = r.emitRow
		}
		if err := emit(); err != nil {
			return f.refuse(err)
		}
	}
	return nil
}

func (r *routine) label(name string) string {
	r.labels++
	return fmt.Sprint(name, r.labels)
}

// vector is the elements in a register.
func (r *routine) vector() int { return r.isa.bytes / r.size }

// stride is the elements in one iteration of the main loop.
func (r *routine) stride() int {
	if r.row {
		return r.rowStride()
	}
	if r.hasSum() {
		return lanes
	}
	return max(lineBytes/r.size, r.unroll*r.vector())
}

func (r *routine) emit() error {
	m := r.m
	m.enter()
	if err := r.assignRegisters(); err != nil {
		return err
	}
	m.eachRun(func() {
		for _, acc := range slices.Concat(r.accumulators...) {
			m.clear(acc)
		}
		if r.has(opStoreRounded) {
			// Rounding gives the processor so much to do that it does not reach the next loads early by itself.
			r.mainLoop(true)
		} else {
			m.ifPrefetching(func() { r.mainLoop(true) })
			r.mainLoop(false)
		}
		m.unlessDone(r.tail)
		r.storeResults()
	})
	m.leave()
	return nil
}

func (r *routine) mainLoop(prefetch bool) {
	r.m.while(r.stride(), func() {
		for at := 0; at < r.stride(); at += r.unroll * r.vector() {
			r.body(section{first: at, vectors: r.unroll, prefetch: prefetch})
		}
		r.m.advance(r.stride(), false)
	})
}

// tail does the elements that do not fill a stride.
func (r *routine) tail() {
	m, buffered := r.m, r.hasSum()
	eachBuffered := func(f func(reduction, lane int)) {
		for reduction, kind := range r.reductions {
			for lane := 0; kind != maximum && lane < lanes; lane += r.vector() {
				f(reduction, lane)
			}
		}
	}
	if buffered {
		m.rewindTailBuffer()
		m.clear(0)
	}
	eachBuffered(func(reduction, lane int) { m.store(r.inTailBuffer(reduction, lane, whole), 0) })
	if r.stride() > r.vector() {
		m.while(r.vector(), func() {
			r.body(section{vectors: 1, inTail: true, prefetch: true})
			m.advance(r.vector(), buffered)
		})
	}
	m.partial(func(e extent) { r.body(section{vectors: 1, extent: e, inTail: true, prefetch: true}) })
	if buffered {
		m.rewindTailBuffer()
	}
	eachBuffered(func(reduction, lane int) {
		m.load(r.inTailBuffer(reduction, lane, whole), r.temps[0])
		r.accumulate(reduction, lane, r.temps[0], nil)
	})
}

// A section is one copy of the formula in a routine's code.
type section struct {
	first    int // the element at which it starts
	vectors  int // that it works on at once
	extent   extent
	inTail   bool
	prefetch bool
}

func (r *routine) body(sec section) {
	m, steps := r.m, r.schedule(sec)
	regs := newAllocator(steps, r.temps)
	stored := map[int]*access{} // the values of which memory is known to hold a copy
	var end func()
	for i, s := range steps {
		args, at := regs.read(i), access{element: sec.first + s.vector*r.vector(), extent: sec.extent}
		if s.op == opLoad || s.isStore() || s.fromMemory {
			at.operand = r.operands[s.ref]
			if sec.prefetch && at.offset()%lineBytes == 0 && (!s.isStore() || !at.loaded) {
				m.prefetch(at, at.indexed, bytesAhead)
			}
		}
		maps.DeleteFunc(stored, func(v int, copied *access) bool {
			return v == s.dst || s.isBranch() || s.isStore() && *copied == at
		})
		if s.fromMemory {
			m.computeFrom(s.op, regs.write(i), args[0], at)
			continue
		}
		switch s.op {
		case opLoad:
			m.load(at, regs.write(i))
			if r.row && sec.extent == whole {
				stored[s.dst] = &at
			}
		case opPrefetch, opPrefetchNextRow:
			at.operand = r.operands[s.ref]
			if at.offset()%lineBytes == 0 {
				m.prefetch(at, s.op == opPrefetchNextRow, 0)
			}
		case opStore:
			m.store(at, args[0])
			stored[s.args[0]] = &at
		case opStorePastCache:
			m.storePastCache(at, args[0])
		case opStoreRounded:
			m.storeRounded(at, args[0], args[1])
		case opNoise:
			m.noise(r.operands[s.ref], regs.write(i))
		case opConstant, opLiteral, opWordConstant, opWordLiteral:
			if reg, ok := r.pinned[constant{s.op, s.ref}]; ok {
				regs.pin(i, reg)
			} else {
				r.broadcast(constant{s.op, s.ref}, regs.write(i))
			}
		case opWordLeft:
			m.wordLeft(regs.write(i))
		case opWordLane:
			m.wordLane(at.element, regs.write(i))
		case opWhen, opUnless:
			end = m.skip(s.ref, s.op == opUnless)
		case opEnd:
			end()
		case opReduce:
			if sec.inTail && r.reductions[s.ref] != maximum {
				m.store(r.inTailBuffer(s.ref, 0, sec.extent), args[0])
			} else {
				r.accumulate(s.ref, at.element, args[0], stored[s.args[0]])
			}
		default:
			m.compute(s.op, r.size, regs.write(i), args...)
		}
	}
}

func (f *formula) hasIndexed() bool {
	return slices.ContainsFunc(f.operands, func(o *operand) bool { return o.indexed })
}
