package main

// rowStride is the elements in one iteration of a row routine's main loop. If
// it can, it brings the lanes of a sum back to where they began.
func (r *routine) rowStride() int {
	stride := r.unroll * r.vector()
	if r.hasSum() && lanes%stride == 0 {
		return lanes
	}
	return stride
}

// emitRow emits an unrolled loop, a loop over single vectors, and one vector for the rest.
func (r *routine) emitRow() error {
	m := r.m
	m.enter()
	if err := r.assignRegisters(); err != nil {
		return err
	}
	for reduction, kind := range r.reductions {
		for _, acc := range r.accumulators[reduction] {
			if kind == maximum {
				m.literal(r.identity(kind), acc)
			} else {
				m.clear(acc)
			}
		}
	}
	r.rowLoop(r.stride(), r.unroll)
	if r.stride() > r.vector() {
		r.rowLoop(r.vector(), 1)
	}
	m.unlessDone(func() {
		m.partial(func(e extent) { r.body(section{vectors: 1, extent: e}) })
	})
	r.storeResults()
	m.leave()
	return nil
}

func (r *routine) rowLoop(stride, unroll int) {
	r.m.while(stride, func() {
		for at := 0; at < stride; at += unroll * r.vector() {
			r.body(section{first: at, vectors: unroll})
		}
		r.rotateSums(stride)
		r.m.advance(stride, false)
	})
}

// rotateSums moves each sum's lanes down by some elements, so that the next
// element's lane is the first again. They need not be moved back: to combine
// lanes by halves adds the same pairs under any rotation.
func (r *routine) rotateSums(elements int) {
	by := elements % lanes * 8 / r.isa.bytes
	move := func(dst, src int) { r.m.compute(opMove, 8, dst, src) }
	for reduction, acc := range r.accumulators {
		if by == 0 || r.reductions[reduction] == maximum {
			continue
		}
		// The registers fall into cycles, as many as the largest power of two that divides by.
		for first := range by & -by {
			move(0, acc[first])
			at := first
			for next := (at + by) % len(acc); next != first; next = (at + by) % len(acc) {
				move(acc[at], acc[next])
				at = next
			}
			move(acc[at], 0)
		}
	}
}
