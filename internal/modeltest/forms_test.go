package modeltest

import (
	"fmt"
	"math"
	"slices"
	"strings"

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
	// summed says that it is not to be multiplied by the micro-batch's weight.
	summed bool
}

func denseTerm(t *tensor, values []float64) term {
	return term{tensor: t, width: len(values), index: []int{0}, values: values, size: t.size()}
}

// formNames lists every form of gradient.
var formNames = []string{"Dense", "Grad", "Named", "Rows", "Blocks", "Product", "ColumnSums"}

// drawGrad returns a gradient of that form, and its model.
func (s *scenario[A]) drawGrad(t *tensor, form string) (grad.Grad[A], term) {
	p := s.handle(t)
	switch {
	case form == "Rows" && len(t.shape) > 0:
		m := s.sparseTerm(t, t.rowSize())
		return s.rowsOf(p, m), m
	case form == "Blocks":
		m := s.sparseTerm(t, pick(s.random, 1, 2, 6, 8, 32, 100))
		for i := range m.values {
			if m.index[i/m.width]*m.width+i%m.width >= t.size() {
				m.values[i] = math.NaN() // Padding is ignored.
			}
		}
		return p.Blocks(m.width, slices.Clone(m.index), s.lend(m.values)), m
	case form == "Product":
		a, b := s.drawFactors(t)
		m := denseTerm(t, a.times(b).values)
		m.magnitude = float64(a.cols)
		return p.Product(s.lendMatrix(a), s.lendMatrix(b)), m
	case form == "ColumnSums":
		rows := min(pick(s.random, s.profile.depths...), 1+400_000/max(1, t.size()))
		summed := dense{rows, t.size(), s.values(rows * t.size())}
		m := denseTerm(t, dense{1, rows, slices.Repeat([]float64{1}, rows)}.times(summed).values)
		m.magnitude = float64(rows)
		return p.ColumnSums(s.lendMatrix(summed)), m
	}
	m := denseTerm(t, s.denseValues(t))
	switch form {
	case "Grad":
		return p.Grad(must(grad.Wrap(s.lend(m.values), t.shape))), m
	case "Named":
		m.byName = true
		return grad.Named(t.name, s.lend(m.values)), m
	default:
		return p.Dense(s.lend(m.values)), m
	}
}

// rowsOf gives the index any integer type that holds it.
func (s *scenario[A]) rowsOf(p grad.Param[A, grad.Dyn], m term) grad.Grad[A] {
	values, choice := s.lend(m.values), s.IntN(14)
	switch last := slices.Max(append([]int{0}, m.index...)); {
	case choice == 0 && last <= math.MaxInt8:
		return grad.RowsOf(p, convert[int8](m.index), values)
	case choice == 1 && last <= math.MaxUint8:
		return grad.RowsOf(p, convert[uint8](m.index), values)
	case choice == 2 && last <= math.MaxInt16:
		return grad.RowsOf(p, convert[int16](m.index), values)
	case choice == 3 && last <= math.MaxUint16:
		return grad.RowsOf(p, convert[uint16](m.index), values)
	case choice == 4:
		return grad.RowsOf(p, convert[int32](m.index), values)
	case choice == 5:
		return grad.RowsOf(p, convert[uint32](m.index), values)
	case choice == 6:
		return grad.RowsOf(p, convert[int64](m.index), values)
	case choice == 7:
		return grad.RowsOf(p, convert[uint64](m.index), values)
	default:
		return p.Rows(slices.Clone(m.index), values)
	}
}

// drawFactors may make the factors lopsided: so large in places that only computing
// the product shows it to be finite.
func (s *scenario[A]) drawFactors(t *tensor) (a, b dense) {
	rows, cols, depth := t.size()/t.rowSize(), t.rowSize(), pick(s.random, s.profile.depths...)
	if len(t.shape) == 1 && s.oneIn(2) {
		rows, cols = cols, rows
	}
	a, b = dense{rows, depth, s.values(rows * depth)}, dense{depth, cols, s.values(depth * cols)}
	if depth >= 2 && s.oneIn(4) {
		for k, exp := range []int{maxExp[A]()/2 + 6, -maxExp[A]()/2 - 6} {
			for i := range rows {
				a.values[i*depth+k] = math.Ldexp(a.values[i*depth+k], exp)
			}
			for j := range cols {
				b.values[k*cols+j] = math.Ldexp(b.values[k*cols+j], -exp)
			}
		}
	}
	return a, b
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

// drawBatch returns the gradients of one micro-batch, of which none, some or all are summed.
func (s *scenario[A]) drawBatch() (grads []grad.Grad[A], terms []term) {
	var description strings.Builder
	summedShare := pick(s.random, 0, 0, 0.5, 1)
	add := func(t *tensor, form string) {
		g, m := s.drawGrad(t, form)
		fmt.Fprintf(&description, " %s.%s(%d×%d)", t.name, form, len(m.index), m.width)
		if s.Float64() < summedShare {
			g, m.summed = g.Summed(), true
			description.WriteString(".Summed")
		}
		grads, terms = append(grads, g), append(terms, m)
	}
	switch s.IntN(12) {
	case 0, 1: // It has gaps, repeats and any form, in any order.
		for range s.IntN(len(s.tensors) + 3) {
			add(pick(s.random, s.tensors...), pick(s.random, formNames...))
		}
	case 2: // It has few of the parameters.
		for range 1 + s.IntN(4) {
			t := pick(s.random, s.tensors...)
			add(t, pick(s.random, t.usualForms...))
		}
	case 3: // It has a crowd of gradients for one parameter, before the usual ones.
		t := pick(s.random, s.tensors...)
		for range min(pick(s.random, 8, 65), 4000/max(1, t.size()*slices.Max(s.profile.depths)/5)) {
			add(t, pick(s.random, t.usualForms[0], t.usualForms[0], pick(s.random, formNames...)))
		}
		fallthrough
	default:
		for _, t := range s.tensors {
			for _, form := range t.usualForms {
				add(t, form)
			}
		}
	}
	s.note("   %s", &description)
	return grads, terms
}
