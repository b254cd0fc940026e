package main

import (
	"fmt"
	"slices"
	"strings"
)

const (
	lanes      = 16   // float64 accumulators in a sum; element i goes to lane i mod 16
	line       = 64   // bytes in a cache line
	runsAhead  = 8    // how far ahead indexed runs are prefetched
	bytesAhead = 2048 // and consecutive data
	maxAbreast = 4    // vectors; enough to keep the divider busy
)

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
		r.accumulate(at, r.temps[0], nil)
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
	m, steps, e := r.m, r.schedule(t.vectors), t.extent
	regs := newAllocator(steps, r.temps)
	stored := map[int]*address{} // by value; no formula changes one between storing and folding it
	var end func()
	for i, s := range steps {
		args, at := regs.read(i), t.first+s.vector*r.vector()
		offset := at * r.size
		prefetch := t.prefetch && offset%line == 0
		if prefetch && (s.op == opLoad || s.fromMemory) {
			m.prefetch(r.operands[s.ref], offset)
		}
		if s.fromMemory {
			m.computeFrom(s.op, regs.write(i), args[0], s.ref, offset, e)
			continue
		}
		switch s.op {
		case opLoad:
			m.load(s.ref, offset, e, regs.write(i))
		case opStore:
			if o := r.operands[s.ref]; prefetch && !o.loaded {
				m.prefetch(o, offset)
			}
			m.store(s.ref, offset, e, args[0])
			stored[s.args[0]] = &address{s.ref, offset}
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
				r.accumulate(at, args[0], stored[s.args[0]])
			}
		default:
			m.compute(s.op, r.size, regs.write(i), args...)
		}
	}
}

func (f *formula) hasPlaced() bool {
	return slices.ContainsFunc(f.operands, func(o *operand) bool { return o.placed })
}
