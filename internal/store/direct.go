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
	onEmpty, onDense kernels.Op[A]
	measure          bool
	batch            sweep.Batch[A]
	places           []int32 // of the cells, in the order of the batch
}

// prepare says what an empty pass will do to the gradients that are appended to it.
func (d *directPass[A]) prepare(factor A, measure bool) {
	d.onEmpty.K[kernels.KScale], d.onDense.K[kernels.KScale] = factor, factor
	d.onEmpty.Kernel, d.onDense.Kernel, d.measure = kernels.OpCopy, kernels.OpAdd, measure
	if measure {
		d.onEmpty.Kernel, d.onDense.Kernel = kernels.OpCopySquares, kernels.OpAddSquares
	}
}

func (d *directPass[A]) opFor(c *cell[A]) *kernels.Op[A] {
	if c.content == dense {
		return &d.onDense
	}
	return &d.onEmpty
}

// append queues a gradient for the start of a cell's buffer. It will overwrite a cell that is not dense.
func (d *directPass[A]) append(place int, c *cell[A], values []A) {
	d.batch.AddDense(d.opFor(c), len(values), values, c.buffer)
	d.places = append(d.places, int32(place))
}

// appendAlike appends the leading gradients that can share a call into assembly
// with the last one, and returns their number. They are usual, lie in foreign, and
// are for cells with the same content, whose places are their indexes less offset.
// This loop is all that a tiny tensor costs, so it makes no calls.
func (d *directPass[A]) appendAlike(grads []RawGrad[A], cells []cell[A], offset int, kind content, foreign mem.Range) int {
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
		if !c.takesDirectly(g) || c.content != kind || g.size > room || g.size > kernels.Block || !foreign.Contains(mem.RangeOf(g.values)) {
			break
		}
		kernels.SetPair(&spans[n], g.values, c.buffer)
		c.planned, added[n], room = plannedDirect, int32(place), room-g.size
	}
	d.batch.Spans().Extend(n, room)
	d.places = places[:len(places)+n]
	return n
}

// run adds the gradients, and leaves the pass empty.
func (d *directPass[A]) run(s *Sum[A]) {
	if len(d.places) == 0 {
		return
	}
	if !d.measure {
		d.onEmpty.Kernel = kernels.CopyOf[A](d.batch.Elements())
	}
	// The cells are marked first, while planning has left them in cache.
	cells := s.cells
	for _, place := range d.places {
		c := &cells[place]
		s.setContent(c, place, dense)
		c.planned, c.measured = unplanned, d.measure
	}
	if d.batch.Run(s.params.Parallelism()); d.measure {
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
