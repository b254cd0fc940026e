package main

import "slices"

// assignRegisters does as many vectors abreast as fit, and gives what is left to constants.
func (r *routine) assignRegisters() {
	next := 2
	take := func() int { next++; return next - 1 }

	r.together = maxAbreast
	for r.together*r.vector() > r.stride() || next+r.accumulators()+pressure(r.schedule(r.together)) > r.isa.registers {
		r.together /= 2
	}
	minTemps := pressure(r.schedule(r.together))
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

// pressure returns the most values that the steps keep alive at once.
func pressure(steps []step) (most int) {
	all := make([]int, len(steps))
	for i := range all {
		all[i] = i
	}
	a := newAllocator(steps, all)
	for i, s := range steps {
		if a.read(i); s.dst >= 0 {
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
		if len(a.free) == 0 {
			panic("the formula needs more registers than there are")
		}
		a.reg[v], a.free = a.free[0], a.free[1:]
	}
	return a.reg[v]
}

// pin says that a step's result is already in reg.
func (a *allocator) pin(step, reg int) { a.reg[a.steps[step].dst] = reg }
