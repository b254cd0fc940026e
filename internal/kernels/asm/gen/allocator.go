package main

import "slices"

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
		if len(a.free) == 0 {
			panic("the formula needs more registers than there are")
		}
		a.reg[v], a.free = a.free[0], a.free[1:]
	}
	return a.reg[v]
}

// pin says that a step's result is already in reg.
func (a *allocator) pin(step, reg int) { a.reg[a.steps[step].dst] = reg }
