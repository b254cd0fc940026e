package main

import "slices"

// schedule returns the formula's steps as the routine emits them for a section.
func (r *routine) schedule(sec section) []step {
	f := r.formula
	if f.row && sec.extent != whole {
		f = f.withoutUnusedLanes()
	}
	return f.unrolled(f.withMemoryOperands(), sec.vectors)
}

// withMemoryOperands leaves a load to the step that needs it, if there is only
// one and its arguments commute. That saves a register, and on x86 an instruction.
func (f *formula) withMemoryOperands() []step {
	steps := slices.Clone(f.steps)
	for i, load := range slices.Backward(steps) {
		if load.op != opLoad || f.operands[load.ref].isBFloat16() {
			continue
		}
		later := steps[i+1:]
		mentions := func(s step) bool { return s.dst == load.dst || slices.Contains(s.args, load.dst) }
		at := slices.IndexFunc(later, func(s step) bool { return mentions(s) || s.isStore() })
		if at < 0 || slices.ContainsFunc(later[at+1:], mentions) {
			continue
		}
		user := &later[at]
		if !slices.Contains([]opcode{opAdd, opMul, opAnd}, user.op) || user.fromMemory || user.args[0] == user.args[1] {
			continue
		}
		user.args = slices.DeleteFunc(slices.Clone(user.args), func(v int) bool { return v == load.dst })
		user.ref, user.fromMemory = load.ref, true
		steps = slices.Delete(steps, i, i+1)
	}
	return steps
}

// unrolled returns the steps for n neighbouring vectors, each step or group done for all
// of them before the next. They share their constants and their tests of the
// options, and the processor finds n independent chains close together.
func (f *formula) unrolled(single []step, n int) []step {
	shared := map[int]bool{noValue: true}
	rename := func(v, vector int) int {
		if shared[v] {
			return v
		}
		return v + vector*f.values
	}
	var steps, group []step
	for i, s := range single {
		if s.isConstant() || s.isBranch() || s.op == opNoise || s.op == opWordLeft {
			shared[s.dst] = true
			steps = append(steps, s)
		} else {
			group = append(group, s)
		}
		if s.group != 0 && i+1 < len(single) && single[i+1].group == s.group {
			continue
		}
		for vector := range n {
			for _, own := range group {
				own.dst, own.args, own.vector = rename(own.dst, vector), slices.Clone(own.args), vector
				for i, v := range own.args {
					own.args[i] = rename(v, vector)
				}
				steps = append(steps, own)
			}
		}
		group = nil
	}
	return steps
}
