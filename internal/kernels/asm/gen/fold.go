package main

// How a routine reduces a run to one number.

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

func (r *routine) accumulate(at, src int, stored *address) {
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
			m.widen(src, half, x, stored)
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
