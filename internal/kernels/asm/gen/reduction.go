package main

import "slices"

// How a routine reduces a run to its results.

// hasSum reports whether any reduction adds, and so needs fixed lanes.
func (f *formula) hasSum() bool {
	return slices.ContainsFunc(f.reductions, func(kind reduction) bool { return kind != maximum })
}

// sharesWithNext reports whether the next reduction takes the squares of this one's values.
func (f *formula) sharesWithNext(reduction int) bool {
	return reduction+1 < len(f.reductions) && f.reductions[reduction+1] == squaresOfPrevious
}

// tailBufferBytes has room for the lanes of each reduction.
func (f *formula) tailBufferBytes() int {
	if !f.hasSum() {
		return 0
	}
	return len(f.reductions) * lanes * f.size
}

// inTailBuffer returns the place of one of a reduction's lanes.
func (f *formula) inTailBuffer(reduction, lane int, e extent) access {
	return access{&operand{number: tailBuffer, size: f.size}, reduction*lanes + lane, e}
}

// accumulatorCount returns the registers that a reduction keeps during a run.
func (r *routine) accumulatorCount(kind reduction) int {
	if kind == maximum {
		return r.stride() / r.vector()
	}
	return lanes * 8 / r.isa.bytes
}

// accumulate feeds a reduction with the vector that starts at an element of the stride.
func (r *routine) accumulate(reduction, element, src int, stored *access) {
	m, kind, accumulators := r.m, r.reductions[reduction], r.accumulators[reduction]
	if kind == maximum {
		acc := accumulators[element/r.vector()]
		m.compute(opMax, r.size, acc, src, acc)
		return
	}
	for half := range 8 / r.size {
		x := src
		if r.size == 4 {
			x = 0
			m.widen(src, half, x, stored)
		}
		if kind == sumOfSquares {
			m.compute(opMul, 8, 0, x, x)
			x = 0
		}
		at := element%lanes*8/r.isa.bytes + half
		m.compute(opAdd, 8, accumulators[at], accumulators[at], x)
		if r.sharesWithNext(reduction) {
			squares := r.accumulators[reduction+1][at]
			m.compute(opMul, 8, 0, x, x)
			m.compute(opAdd, 8, squares, squares, 0)
		}
	}
}

// storeResults combines the lanes by halves: i with i+8, then i+4, i+2 and i+1.
func (r *routine) storeResults() {
	for reduction, accumulators := range r.accumulators {
		op, size := r.combiner(reduction)
		for half := len(accumulators) / 2; half > 0; half /= 2 {
			for i := range half {
				r.m.compute(op, size, accumulators[i], accumulators[i], accumulators[i+half])
			}
		}
		r.m.storeResult(reduction, accumulators[0])
	}
	if len(r.reductions) > 0 && !r.row {
		r.m.nextResults()
	}
}

// combiner gives the operation that joins two accumulators, and their element size.
func (r *routine) combiner(reduction int) (opcode, int) {
	if r.reductions[reduction] == maximum {
		return opMax, r.size
	}
	return opAdd, 8
}
