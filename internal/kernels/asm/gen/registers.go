package main

import (
	"fmt"
	"slices"
)

// scratchRegisters is how many vector registers a machine keeps for itself.
const scratchRegisters = 2

// A constant is the opConstant or the opLiteral with a certain number.
type constant struct {
	op  opcode
	ref int
}

// assignRegisters unrolls as far as the registers allow, and gives those that
// are left to constants.
func (r *routine) assignRegisters() error {
	r.unroll = maxUnroll
	for r.unroll*r.vector() > r.stride() || r.registersNeeded() > r.isa.registers {
		if r.unroll == 1 {
			return fmt.Errorf("it keeps too many values alive: it needs %d vector registers, and %s has %d",
				r.registersNeeded(), r.isa.name, r.isa.registers)
		}
		if r.row {
			r.unroll--
		} else {
			r.unroll /= 2
		}
	}
	next := scratchRegisters
	take := func(n int) (registers []int) {
		for ; n > 0; n, next = n-1, next+1 {
			registers = append(registers, next)
		}
		return registers
	}
	for _, kind := range r.reductions {
		r.accumulators = append(r.accumulators, take(r.accumulatorCount(kind)))
	}
	// A constant that finds no register is broadcast from memory at each use.
	r.pinned = map[constant]int{}
	spare := r.isa.registers - r.registersNeeded()
	for _, s := range r.steps {
		c := constant{s.op, s.ref}
		if _, done := r.pinned[c]; !done && s.isConstant() && len(r.pinned) < spare {
			r.pinned[c] = take(1)[0]
			r.broadcast(c, r.pinned[c])
		}
	}
	r.temps = take(r.isa.registers - next)
	return nil
}

func (r *routine) registersNeeded() int {
	main, tail := section{vectors: r.unroll}, section{vectors: 1, extent: masked}
	needed := scratchRegisters + max(pressure(r.schedule(main)), pressure(r.schedule(tail)))
	for _, kind := range r.reductions {
		needed += r.accumulatorCount(kind)
	}
	return needed
}

func (r *routine) broadcast(c constant, dst int) {
	switch {
	case c.op == opLiteral || c.op == opWordLiteral:
		r.m.literal(c.ref, dst)
	case r.row:
		r.m.constant(r.program.offsetConstants()+wordBytes*c.ref, dst)
	default:
		r.m.constant(r.program.constantOffset(c.ref, r.size), dst)
	}
}

// pressure returns the most values that the steps keep alive at once.
func pressure(steps []step) (most int) {
	all := make([]int, len(steps))
	for i := range all {
		all[i] = i
	}
	a := newAllocator(steps, all)
	for i, s := range steps {
		a.read(i)
		if s.dst != noValue {
			most = max(most, a.write(i)+1)
		}
	}
	return most
}

// An allocator gives each value of a formula a register from its first step to
// its last. Formulas only branch forward, so one scan is enough.
type allocator struct {
	steps []step
	last  map[int]int // the last step that mentions a value
	reg   map[int]int
	temps []int
	free  []int
}

func newAllocator(steps []step, temps []int) *allocator {
	a := &allocator{steps: steps, last: map[int]int{}, reg: map[int]int{}, temps: temps, free: slices.Clone(temps)}
	for i, s := range steps {
		for _, v := range append([]int{s.dst}, s.args...) {
			a.last[v] = i
		}
	}
	return a
}

// read returns the registers of a step's arguments, and frees those that die there.
func (a *allocator) read(step int) []int {
	var regs []int
	for _, v := range a.steps[step].args {
		reg := a.reg[v]
		regs = append(regs, reg)
		if a.last[v] == step && slices.Contains(a.temps, reg) && !slices.Contains(a.free, reg) {
			a.free = append(a.free, reg)
		}
	}
	slices.Sort(a.free)
	return regs
}

// write returns the register for a step's result.
func (a *allocator) write(step int) int {
	v := a.steps[step].dst
	if _, ok := a.reg[v]; !ok {
		a.reg[v], a.free = a.free[0], a.free[1:]
	}
	return a.reg[v]
}

// pin says that a step's result is already in reg.
func (a *allocator) pin(step, reg int) { a.reg[a.steps[step].dst] = reg }
