package store

import (
	"slices"

	"github.com/gradfold/gradfold/internal/mem"
)

// Options are those of one call of [Add].
type Options struct {
	// Several must be set if the plan may get more than one micro-batch.
	Several bool
	// RefuseNonFinite has the plan read each gradient, and fail on a NaN or an infinity.
	RefuseNonFinite bool

	// If this is not nil, a dense gradient that is its parameter's only one is
	// borrowed rather than added, unless it lies here or in a parameter.
	borrowUnlessIn *mem.Ranges
}

// Add adds the gradients that describe puts in the plan: all of them, or none if
// it fails or panics. The result has the bits of adding the micro-batches in turn.
func Add(s Sum, o Options, describe func(Plan) error) error {
	if typed, ok := s.(*sum[float32]); ok {
		return typed.add(o, describe)
	}
	return s.(*sum[float64]).add(o, describe)
}

func (s *sum[A]) add(o Options, describe func(Plan) error) error {
	p := &s.plan
	p.options = o
	defer p.reset()
	if err := describe(Plan{p}); err != nil {
		return err
	}
	if o.borrowUnlessIn != nil {
		s.borrow(p)
	}
	allocated := s.allocate(p)

	// A change of units ends a pass, since it touches every sum.
	for first, end := 0, 0; first < len(p.batches); first = end {
		probe := p.batches[first].Probe
		for end = first + 1; end < len(p.batches) && !p.batches[end].Rescale; end++ {
			probe = probe || p.batches[end].Probe
		}
		if w := &p.batches[first]; w.Rescale {
			s.scaleEntries(s.allEntries(), w.Ratio)
		}
		if probe && s.probed == nil {
			s.probed = make([]float64, len(s.cells))
		}
		if o.Several {
			s.addSeveral(p, int32(end), end == len(p.batches) && p.batches[end-1].Measure)
		} else {
			s.addOne(p)
		}
		if probe {
			s.finishProbe()
		}
	}

	if allocated && p.allowsDirect() && len(p.terms) > manyTerms+len(p.products) {
		// Free the terms: once buffers exist, most gradients take the direct pass.
		// The reset comes first, because it needs the chains to find the marked cells.
		p.reset()
		p.terms, p.chains = nil, nil
	}
	return nil
}

// manyTerms is the length from which a list of terms is worth freeing.
const manyTerms = 64

// addOne adds a plan of one micro-batch.
func (s *sum[A]) addOne(p *plan[A]) {
	// The gradients that are in the direct pass already came before any term of
	// their cells. It then serves the terms that are dense and alone.
	p.direct.run(s)
	for i := range p.chains {
		if ch := &p.chains[i]; ch.first == ch.last {
			if t, c := &p.terms[ch.first], &s.cells[ch.place]; t.plain() && c.fits(t.Size) && p.direct.hasFactor(t.factor) {
				p.direct.append(int(ch.place), c, t.Values, t.factor != A(p.batches[0].Factor))
				ch.first = noTerm
			}
		}
	}
	p.direct.run(s)
	for i := range p.chains {
		if ch := &p.chains[i]; ch.first != noTerm {
			s.addNextBatch(p, ch, p.batches[0].Measure)
		}
	}
	if p.batches[0].Probe {
		for _, place := range s.used {
			s.recordProbe(place)
		}
	}
}

// addSeveral adds what is left of the micro-batches before end.
func (s *sum[A]) addSeveral(p *plan[A], end int32, measure bool) {
	for i := range p.chains {
		ch := &p.chains[i]
		if ch.first != noTerm {
			p.fused.take(ch, end)
		}
		for ch.first != noTerm && p.terms[ch.first].batch < end {
			probe := p.batches[p.terms[ch.first].batch].Probe
			s.addNextBatch(p, ch, measure)
			if probe {
				s.recordProbe(ch.place)
			}
		}
	}
	p.fused.run(measure)
}

// addNextBatch takes the terms of one micro-batch off a chain and adds them one
// by one. Dense ones come first, so that a tied embedding needs no sparse sum.
func (s *sum[A]) addNextBatch(p *plan[A], ch *chain, measure bool) {
	first, batch := ch.first, p.terms[ch.first].batch
	for _, wantSparse := range [...]bool{false, true} {
		for ch.first = first; ch.first != noTerm && p.terms[ch.first].batch == batch; ch.first = p.terms[ch.first].next {
			switch t := &p.terms[ch.first]; {
			case t.Sparse() != wantSparse:
			case t.computed():
				s.addProduct(ch.place, t, measure && t.next == noTerm || p.batches[batch].Probe)
			default:
				s.addEntry(ch.place, &t.Entry, t.factor)
			}
		}
	}
}

// allocate gives a buffer to the cells that get their first dense gradient, and
// reports whether there were any.
func (s *sum[A]) allocate(p *plan[A]) bool {
	var places []int32
	var sizes []int
	for _, ch := range p.chains {
		if cap(s.cells[ch.place].buffer) > 0 {
			continue
		}
		size := 0
		for at := ch.first; at != noTerm; at = p.terms[at].next {
			if t := &p.terms[at]; !t.Sparse() {
				size = max(size, t.Size)
			}
		}
		if size > 0 {
			places, sizes = append(places, ch.place), append(sizes, size)
		}
	}
	if sizes == nil {
		return false
	}
	for i, buffer := range mem.Carve[A](sizes) {
		s.setBuffer(&s.cells[places[i]], buffer)
	}
	return true
}

// borrow makes dense gradients entries of an empty sum, without a copy. It leaves
// those that must be added up, and those that a step or another sum would overwrite.
func (s *sum[A]) borrow(p *plan[A]) {
	for i := range p.chains {
		ch := &p.chains[i]
		t := &p.terms[ch.first]
		if t.next != noTerm || !t.plain() {
			continue
		}
		if at := mem.RangeOf(t.Values); !s.params.Overlaps(at) && !p.options.borrowUnlessIn.Overlaps(at) {
			s.borrowed, ch.first = append(s.borrowed, t.Entry), noTerm
		}
	}
	if len(s.borrowed) > 1 {
		slices.SortFunc(s.borrowed, func(a, b Entry[A]) int { return a.Param - b.Param })
	}
}
