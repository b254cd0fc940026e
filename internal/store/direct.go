package store

import (
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/sweep"
)

// directPass adds dense gradients of one micro-batch, each to a different cell,
// in one sweep. Neighbouring small tensors share a call into assembly.
type directPass[A Float] struct {
	weighted, summed directOps[A]
	measure          bool
	batch            sweep.Batch[A]
	places           []int32 // of the cells, in the order of the batch
}

// directOps is what a direct pass does with the gradients that share a factor.
type directOps[A Float] struct{ onEmpty, onDense kernels.Op[A] }

func (o *directOps[A]) prepare(factor A, measure bool) {
	o.onEmpty.K[kernels.KScale], o.onDense.K[kernels.KScale] = factor, factor
	o.onEmpty.Kernel, o.onDense.Kernel = kernels.OpCopy, kernels.OpAdd
	if measure {
		o.onEmpty.Kernel, o.onDense.Kernel = kernels.OpCopySquares, kernels.OpAddSquares
	}
}

// prepare says what an empty pass will do to the gradients that are appended to it.
func (d *directPass[A]) prepare(factor, summedFactor A, measure bool) {
	d.weighted.prepare(factor, measure)
	d.summed.prepare(summedFactor, measure)
	d.measure = measure
}

// hasFactor reports whether the pass can multiply a gradient by factor.
func (d *directPass[A]) hasFactor(factor A) bool {
	return factor == d.weighted.onDense.K[kernels.KScale] || factor == d.summed.onDense.K[kernels.KScale]
}

// append queues a gradient for the start of a cell's buffer. It will overwrite a cell that is not dense.
func (d *directPass[A]) append(place int, c *cell[A], values []A, summed bool) {
	ops := &d.weighted
	if summed {
		ops = &d.summed
	}
	op := &ops.onEmpty
	if c.content == dense {
		op = &ops.onDense
	}
	d.batch.AddDense(op, len(values), values, c.buffer)
	d.places = append(d.places, int32(place))
}

// appendAlike appends the leading gradients that can share a call into assembly
// with the last one, and returns their number. They can take the pass, lie in callerRange,
// and are for cells with the same content, whose places are their indexes less offset.
// This loop is all that a tiny tensor costs, so it makes no calls.
func (d *directPass[A]) appendAlike(grads []RawGrad, cells []cell[A], offset int, kind content, summed bool, callerRange mem.Range) int {
	spans, room := d.batch.Spans().Room()
	spans = spans[:min(len(spans), len(grads))]
	places := slices.Grow(d.places, len(spans))
	added := places[len(places) : len(places)+len(spans)]
	grads = grads[:len(spans)]
	n := 0
	for ; n < len(spans); n++ {
		g := &grads[n]
		place := int(g.param) - offset
		if uint(place) >= uint(len(cells)) {
			break
		}
		c := &cells[place]
		if g.Summed != summed || c.content != kind || !c.takesDirectly(g) {
			break
		}
		values := mem.Typed[A](g.values)
		if uint(len(values)-1) >= uint(min(room, kernels.Block)) || !callerRange.Contains(mem.RangeOf(values)) {
			break
		}
		kernels.SetPair(&spans[n], values, c.buffer)
		c.planned, added[n], room = plannedDirect, int32(place), room-len(values)
	}
	d.batch.Spans().Extend(n, room)
	d.places = places[:len(places)+n]
	return n
}

// run adds the gradients, and leaves the pass empty.
func (d *directPass[A]) run(s *sum[A]) {
	if len(d.places) == 0 {
		return
	}
	if !d.measure {
		kernel := kernels.CopyOf[A](d.batch.Elements())
		d.weighted.onEmpty.Kernel, d.summed.onEmpty.Kernel = kernel, kernel
	}
	// The cells are marked first, while planning has left them in cache.
	cells := s.cells
	for _, place := range d.places {
		c := &cells[place]
		s.setContent(c, place, dense)
		c.planned, c.measured = unplanned, d.measure
	}
	d.batch.Run(s.params.Parallelism())
	if d.measure {
		results := d.batch.Results()
		for _, place := range d.places {
			cells[place].squares = results.Next(len(cells[place].buffer))
		}
	}
	d.batch.Reset()
	d.places = d.places[:0]
}

// discard empties a pass that has not run.
func (d *directPass[A]) discard(cells []cell[A]) {
	if len(d.places) == 0 {
		return
	}
	for _, place := range d.places {
		cells[place].planned = unplanned
	}
	d.batch.Reset()
	d.places = d.places[:0]
}
