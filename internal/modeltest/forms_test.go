package modeltest

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
)

// term is the model of one grad.Grad: values that are added to a parameter's gradient.
type term struct {
	tensor *tensor
	width  int
	index  []int // Run i starts at element index[i]·width.
	values []float64
	size   int // The parameter had this size when the term was made. The rest is padding.

	// magnitude bounds the rounding error of values that the library computes itself.
	magnitude float64
	// byName says that it has no handle, and so must be added before the parameter grows.
	byName bool
}

func denseTerm(t *tensor, values []float64) term {
	return term{tensor: t, width: len(values), index: []int{0}, values: values, size: t.size()}
}

// form is one way to hand a gradient to the library.
type form[A grad.Float] struct {
	name string
	draw func(s *scenario[A], t *tensor) (grad.Grad[A], term)
}

// forms lists every form of gradient. The first is the most common.
func forms[A grad.Float]() []form[A] {
	return []form[A]{
		{"Dense", func(s *scenario[A], t *tensor) (grad.Grad[A], term) {
			values := s.denseValues(t)
			return s.handle(t).Dense(s.lend(values)), denseTerm(t, values)
		}},
		{"Grad", func(s *scenario[A], t *tensor) (grad.Grad[A], term) {
			values := s.denseValues(t)
			return s.handle(t).Grad(must(grad.Wrap(s.lend(values), t.shape))), denseTerm(t, values)
		}},
		{"Named", func(s *scenario[A], t *tensor) (grad.Grad[A], term) {
			m := denseTerm(t, s.denseValues(t))
			m.byName = true
			return grad.Named(t.name, s.lend(m.values)), m
		}},
		{"Rows", func(s *scenario[A], t *tensor) (grad.Grad[A], term) {
			if len(t.shape) == 0 {
				return forms[A]()[0].draw(s, t)
			}
			m := s.sparseTerm(t, t.rowSize())
			switch p, values := s.handle(t), s.lend(m.values); s.IntN(4) {
			case 0:
				return grad.RowsOf(p, convert[int32](m.index), values), m
			case 1:
				return grad.RowsOf(p, convert[uint64](m.index), values), m
			default:
				return p.Rows(slices.Clone(m.index), values), m
			}
		}},
		{"Blocks", func(s *scenario[A], t *tensor) (grad.Grad[A], term) {
			m := s.sparseTerm(t, pick(s.random, 1, 2, 6, 8, 32, 100))
			return s.handle(t).Blocks(m.width, slices.Clone(m.index), s.lend(m.values)), m
		}},
		{"Product", func(s *scenario[A], t *tensor) (grad.Grad[A], term) {
			rows, cols, inner := t.size()/t.rowSize(), t.rowSize(), pick(s.random, 0, 1, 2, 5)
			if len(t.shape) == 1 && s.oneIn(2) {
				rows, cols = cols, rows
			}
			a, b := dense{rows, inner, s.values(rows * inner)}, dense{inner, cols, s.values(inner * cols)}
			m := denseTerm(t, a.times(b).values)
			m.magnitude = float64(inner)
			return s.handle(t).Product(s.lendMatrix(a), s.lendMatrix(b)), m
		}},
		{"ColumnSums", func(s *scenario[A], t *tensor) (grad.Grad[A], term) {
			rows := pick(s.random, 0, 1, 3)
			summed := dense{rows, t.size(), s.values(rows * t.size())}
			m := denseTerm(t, dense{1, rows, slices.Repeat([]float64{1}, rows)}.times(summed).values)
			m.magnitude = float64(rows)
			return s.handle(t).ColumnSums(s.lendMatrix(summed)), m
		}},
	}
}

// denseValues leaves stretches of zeros in some gradients, for Sparse to skip.
func (r random) denseValues(t *tensor) []float64 {
	values := r.values(t.size())
	if r.oneIn(3) {
		for stretch := range slices.Chunk(values, pick(r, t.rowSize(), 32, 64)) {
			if r.oneIn(2) {
				clear(stretch)
			}
		}
	}
	return values
}

// sparseTerm draws runs in any order and with repeats, often including the last.
func (r random) sparseTerm(t *tensor, width int) term {
	runs := (t.size() + width - 1) / width
	index := make([]int, min(pick(r, 0, 1, 3, 20, 513), 2*runs))
	for i := range index {
		index[i] = min(r.IntN(runs+1+runs/8), runs-1)
	}
	return term{tensor: t, width: width, index: index, values: r.values(len(index) * width), size: t.size()}
}

// lend returns a copy of values, at any alignment, for the library to read.
func (s *scenario[A]) lend(values []float64) []A {
	offset := s.IntN(3)
	data := make([]A, offset+len(values))[offset:]
	for i, x := range values {
		data[i] = A(x)
	}
	s.lent = append(s.lent, data)
	return data
}

// reclaim overwrites what was lent, as a caller does who reuses the slices.
func (s *scenario[A]) reclaim() {
	for _, data := range s.lent {
		for i := range data {
			data[i] = A(math.NaN())
		}
	}
	s.lent = nil
}

// drawBatch returns the gradients of one micro-batch. Most batches have one for each
// parameter, in order. The others have gaps, repeats and any form, in any order.
func (s *scenario[A]) drawBatch() (grads []grad.Grad[A], terms []term) {
	tensors, regular, all := s.tensors, !s.oneIn(4), forms[A]()
	if !regular {
		tensors = make([]*tensor, s.IntN(len(s.tensors)+3))
		for i := range tensors {
			tensors[i] = pick(s.random, s.tensors...)
		}
	}
	description := "   "
	for _, t := range tensors {
		f := all[t.usualForm]
		if !regular {
			f = pick(s.random, all...)
		}
		g, m := f.draw(s, t)
		grads, terms = append(grads, g), append(terms, m)
		description += fmt.Sprintf(" %s.%s(%d×%d)", t.name, f.name, len(m.index), m.width)
	}
	s.note("%s", description)
	return grads, terms
}
