package main

import "slices"

// abreast returns the steps for n neighbouring vectors, each step done for all
// of them before the next. They share their constants and their tests of the
// options, and the processor finds n independent chains close together.
func (f *formula) abreast(n int) []step {
	shared := map[int]bool{-1: true}
	rename := func(v, vector int) int {
		if shared[v] {
			return v
		}
		return v + vector*f.values
	}
	var steps []step
	for _, s := range f.steps {
		if s.isConstant() || s.op == opWhen || s.op == opEnd {
			shared[s.dst], steps = true, append(steps, s)
			continue
		}
		for vector := range n {
			own := step{op: s.op, dst: rename(s.dst, vector), args: slices.Clone(s.args), ref: s.ref, vector: vector}
			for i, v := range own.args {
				own.args[i] = rename(v, vector)
			}
			steps = append(steps, own)
		}
	}
	return steps
}
