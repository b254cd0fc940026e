package store

import (
	"slices"

	"github.com/gradfold/gradfold/internal/gemm"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

// Plan takes the gradients of one call of [Add]. Filling it changes no sum, and
// carrying it out cannot fail.
type Plan struct{ typed interface{ begin(Weighting) } }

// Begin starts a micro-batch. The gradients that are appended next belong to it.
func (p Plan) Begin(w Weighting) { p.typed.begin(w) }

// Append checks gradients, and ignores those for parameters outside the view.
func (p Plan) Append(grads []RawGrad) error {
	if typed, ok := p.typed.(*plan[float32]); ok {
		return typed.append(grads)
	}
	return p.typed.(*plan[float64]).append(grads)
}

// plan is the checked gradients of a Plan, by parameter.
type plan[A Float] struct {
	sum     *sum[A]
	options Options
	batches []Weighting

	direct   directPass[A] // the gradients on the fast path, which need no term
	fused    fusedPass[A]  // takes terms from the chains
	indexes  []int         // the memory of the indexes that came in another type
	terms    []term[A]     // all gradients that are not direct, in the order in which they came
	products []product[A]  // of the terms that are still to be computed
	chains   []chain       // one for each parameter that has terms

	// callerRange is addresses around the last gradient that are not the sum's own.
	// The next gradient usually lies there too, which spares a search.
	callerRange mem.Range
}

// Weighting says how one micro-batch enters the sums.
type Weighting struct {
	// Factor multiplies its gradients, but for those that are summed.
	Factor float64
	// Unit is a power of two that divides the summed ones.
	Unit float64
	// Masked gradients are checked, but neither read nor added.
	Masked bool
	// Measure, on the last micro-batch, sums the squares of the results in the pass
	// that makes them, so that the norm costs no pass of its own.
	Measure bool
	// Probe, on a micro-batch that finds the sum empty, sets [Sum.ProbeSquares].
	Probe bool
	// With Rescale, the sums are first multiplied by Ratio.
	Rescale bool
	Ratio   float64
}

// summedFactor returns 1/Unit, and whether that is a normal number of type A.
func summedFactor[A Float](w *Weighting) (A, bool) {
	factor := 1 / w.Unit
	return A(factor), factor >= kernels.MinNormal[A]() && factor <= kernels.Max[A]()
}

// term is one checked gradient. Its index may repeat.
type term[A Float] struct {
	Entry[A]
	factor  A
	batch   int32 // its micro-batch
	next    int32 // the same parameter's next term, or noTerm
	product int32 // if it has no Values: its number in the plan's products
}

// computed reports whether the term is a product.
func (t *term[A]) computed() bool { return len(t.Values) == 0 && t.Size > 0 && !t.Sparse() }

// plain reports whether the term is dense values.
func (t *term[A]) plain() bool { return !t.Sparse() && len(t.Values) == t.Size }

const noTerm = -1

// chain is the terms of one parameter that are still to be added, as a linked list.
type chain struct{ place, first, last int32 }

// A cell's field planned is one of these, or 1 plus the number of its chain.
const (
	unplanned     = 0
	plannedDirect = -1
)

func (p *plan[A]) begin(w Weighting) {
	p.batches = append(p.batches, w)
	if len(p.batches) == 1 {
		summed, _ := summedFactor[A](&w)
		p.direct.prepare(A(w.Factor), summed, w.Measure || w.Probe)
	}
}

func (p *plan[A]) append(grads []RawGrad) error {
	w := &p.batches[len(p.batches)-1]
	_, inRange := summedFactor[A](w)
	direct := !w.Masked && inRange && p.allowsDirect()
	first := len(p.terms)
	for ; len(grads) > 0; grads = grads[1:] {
		if direct && grads[0].form == denseForm {
			grads = p.appendDirect(grads)
			if len(grads) == 0 {
				break
			}
		}
		if err := p.appendTerm(&grads[0], w); err != nil {
			return err
		}
	}
	if p.options.RefuseNonFinite {
		return p.sum.checkFinite(p.terms[first:])
	}
	return nil
}

// allowsDirect reports whether the options have no need of a term for each gradient.
func (p *plan[A]) allowsDirect() bool {
	return !p.options.Several && !p.options.RefuseNonFinite && p.options.borrowUnlessIn == nil
}

func (s *sum[A]) Append(e Entry[A]) {
	p := &s.plan
	p.terms = append(p.terms, term[A]{Entry: e, factor: A(p.batches[len(p.batches)-1].Factor)})
	p.linkLast(s.params.Place(e.Param))
}

// appendDirect puts gradients in the direct pass, and returns them from the first that it cannot take.
func (p *plan[A]) appendDirect(grads []RawGrad) []RawGrad {
	s := p.sum
	for len(grads) > 0 {
		g := &grads[0]
		place, values := s.params.Place(int(g.param)), mem.Typed[A](g.values)
		if uint(place) >= uint(len(s.cells)) || !s.cells[place].takesDirectly(g) || p.owned(mem.RangeOf(values)) {
			break
		}
		c := &s.cells[place]
		c.planned = plannedDirect
		p.direct.append(place, c, values, g.Summed)
		grads = grads[1:]
		grads = grads[p.direct.appendAlike(grads, s.cells, int(g.param)-place, c.content, g.Summed, p.callerRange):]
	}
	return grads
}

// takesDirectly reports whether a gradient can take the direct pass: it is dense, the
// first in the plan for this cell, and of the size of its buffer.
func (c *cell[A]) takesDirectly(g *RawGrad) bool {
	return g.form == denseForm && c.def == g.def && c.planned == unplanned && g.size == g.values.Len && c.fits(g.size)
}

func (p *plan[A]) appendTerm(g *RawGrad, w *Weighting) error {
	b, err := g.find(p.sum.params)
	if err != nil {
		return err
	}
	place := p.sum.params.Place(b.Def.Index)
	if place < 0 {
		return nil
	}
	last := len(p.terms)
	p.terms = append(p.terms, term[A]{factor: A(w.Factor)})
	t := &p.terms[last]
	t.Param, t.Values = b.Def.Index, mem.Typed[A](g.values)
	if ok, err := g.resolve(b, &t.Runs, &p.indexes); err != nil || !ok || w.Masked {
		p.terms = slices.Delete(p.terms, last, last+1)
		return err
	}
	if g.isProduct() {
		t.Values, t.product = nil, int32(len(p.products))
		p.products = append(p.products, factorsOf[A](g))
		p.detach(&p.products[t.product].a)
		p.detach(&p.products[t.product].b)
	}
	if g.Summed {
		p.divideByUnit(t, w)
	}
	p.linkLast(place)
	return nil
}

// divideByUnit gives a summed term its factor. If the unit is too extreme to
// have one, the term gets a copy of its values that is divided already.
func (p *plan[A]) divideByUnit(t *term[A], w *Weighting) {
	factor, inRange := summedFactor[A](w)
	if inRange {
		t.factor = factor
		return
	}
	t.factor, t.Values = 1, slices.Clone(t.Values)
	values := t.Values
	if t.computed() {
		b := &p.products[t.product].b
		*b = cloneView(*b)
		values = b.Data()
	}
	for i, x := range values {
		values[i] = A(float64(x) / w.Unit)
	}
}

// detach copies a factor that lies in the sum's own memory.
func (p *plan[A]) detach(v *gemm.View[A]) {
	if p.owned(mem.RangeOf(v.Data())) {
		*v = cloneView(*v)
	}
}

// linkLast puts the newest term at the end of its parameter's chain. A gradient
// in the sum's own memory, as from an earlier Take, is copied before Add overwrites it.
func (p *plan[A]) linkLast(place int) {
	number := int32(len(p.terms) - 1)
	t, c := &p.terms[number], &p.sum.cells[place]
	t.batch, t.next = int32(len(p.batches)-1), noTerm
	if at := mem.RangeOf(t.Values); !p.callerRange.Contains(at) && p.owned(at) || t.Sparse() && p.owned(mem.RangeOf(t.Index)) {
		t.Index, t.Values = slices.Clone(t.Index), slices.Clone(t.Values)
	}
	if c.planned > 0 {
		ch := &p.chains[c.planned-1]
		p.terms[ch.last].next, ch.last = number, number
	} else {
		p.chains = append(p.chains, chain{int32(place), number, number})
		c.planned = int32(len(p.chains))
	}
}

// owned reports whether any of the addresses are in memory that Add may write to.
func (p *plan[A]) owned(at mem.Range) bool {
	if at.Start == at.End || p.callerRange.Contains(at) {
		return false
	}
	p.callerRange = p.sum.memory.GapAt(at.Start)
	return !p.callerRange.Contains(at)
}

// reset empties the plan, and lets go of the caller's memory.
func (p *plan[A]) reset() {
	p.direct.discard(p.sum.cells)
	for _, ch := range p.chains {
		p.sum.cells[ch.place].planned = unplanned
	}
	clear(p.terms)
	clear(p.products)
	p.products, p.indexes = p.products[:0], p.indexes[:0]
	p.batches, p.terms, p.chains, p.callerRange = p.batches[:0], p.terms[:0], p.chains[:0], mem.Range{}
}
