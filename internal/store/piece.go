package store

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
)

type form uint8

const (
	noForm form = iota
	denseForm
	namedForm
	rowsForm
	blocksForm
	misshapenForm // a tensor of another shape, which is in index
)

// Piece is one parameter's gradient from one micro-batch, not yet checked.
type Piece[A Float] struct {
	_      [0]func()
	def    *def
	name   string // of a namedForm
	form   form
	param  int32 // of a denseForm: def.index, without a visit to def
	size   int   // the parameter's, when a denseForm or a blocksForm was made
	width  int   // of blocks
	index  []int
	values []A
}

// Dense makes a gradient for every element.
func (h Handle[A]) Dense(values []A) Piece[A] {
	if h.def == nil {
		return Piece[A]{}
	}
	return Piece[A]{def: h.def, form: denseForm, param: int32(h.def.index), size: h.Binding().Size, values: values}
}

// Shaped is Dense for values that have a shape.
func (h Handle[A]) Shaped(values []A, shape []int) Piece[A] {
	if h.def == nil || h.Binding().HasShape(shape) {
		return h.Dense(values)
	}
	return Piece[A]{def: h.def, form: misshapenForm, index: slices.Clone(shape)}
}

// Rows makes a gradient for slices along the first axis.
func (h Handle[A]) Rows(index []int, values []A) Piece[A] {
	return Piece[A]{def: h.def, form: rowsForm, index: index, values: values}
}

// Blocks makes a gradient for runs of the flat data.
func (h Handle[A]) Blocks(width int, index []int, values []A) Piece[A] {
	if h.def == nil {
		return Piece[A]{}
	}
	return Piece[A]{def: h.def, form: blocksForm, size: h.Binding().Size, width: width, index: index, values: values}
}

// Named is Dense by name.
func Named[A Float](name string, values []A) Piece[A] {
	return Piece[A]{name: name, form: namedForm, values: values}
}

// find returns the parameter that a piece is for, in the whole set.
func (p *Piece[A]) find(s *set[A], bindings []Binding[A]) (*Binding[A], error) {
	switch {
	case p.form == namedForm:
		if i, ok := s.byName[p.name]; ok {
			return &bindings[i], nil
		}
		return nil, fmt.Errorf("%w: there is no parameter %q", check.ErrParam, p.name)
	case p.def == nil:
		return nil, fmt.Errorf("%w: a gradient is a zero Grad, or was made by a zero Param", check.ErrParam)
	case p.def.index >= len(bindings) || bindings[p.def.index].def != p.def:
		return nil, fmt.Errorf("%w: the handle of %q belongs to another set of parameters", check.ErrParam, p.def.name)
	default:
		return &bindings[p.def.index], nil
	}
}

// runs checks a piece against its parameter and says what it covers. A sparse
// piece that covers nothing gives ok false.
func (p *Piece[A]) runs(b *Binding[A]) (runs kernels.Runs, ok bool, err error) {
	switch n := len(p.values); p.form {
	case misshapenForm:
		return runs, false, fmt.Errorf("%w: %q has the shape %v, got a gradient of the shape %v", check.ErrShape, b.Name(), b.Shape(), p.index)
	case rowsForm:
		if b.def.scalar {
			return runs, false, fmt.Errorf("%w: %q is a scalar, and has no rows", check.ErrShape, b.Name())
		}
		return p.sparseRuns(b, "row", b.def.row, b.rows)
	case blocksForm:
		if p.width < 1 {
			return runs, false, fmt.Errorf("%w: blocks of %q need a width of at least 1, got %d", check.ErrShape, b.Name(), p.width)
		}
		runs, ok, err = p.sparseRuns(b, "block", p.width, kernels.CeilDiv(b.Size, p.width))
		if ok && p.size < b.Size && slices.Max(p.index) < kernels.CeilDiv(p.size, p.width) {
			runs.Size = p.size // what was padding before the parameter grew still is
		}
		return runs, ok, err
	default:
		if madeBeforeGrowth := p.form == denseForm && n == p.size && n < b.Size; n != b.Size && !madeBeforeGrowth {
			return runs, false, fmt.Errorf("%w: %q has %d elements, got a gradient of %d", check.ErrShape, b.Name(), b.Size, n)
		}
		return kernels.Runs{Size: n}, true, nil
	}
}

func (p *Piece[A]) sparseRuns(b *Binding[A], unit string, width, count int) (kernels.Runs, bool, error) {
	n, runs := len(p.values), kernels.Runs{Size: b.Size, Width: width, Index: p.index}
	if width == 0 && n != 0 || width > 0 && (n%width != 0 || n/width != len(p.index)) {
		return runs, false, fmt.Errorf("%w: %q needs %d values for each of %d %ss, got %d in all (its shape is %v)",
			check.ErrShape, b.Name(), width, len(p.index), unit, n, b.Shape())
	}
	for at, i := range p.index {
		if uint(i) >= uint(count) {
			return runs, false, fmt.Errorf("%w: %q has %d %ss, got the index %d at position %d", check.ErrShape, b.Name(), count, unit, i, at)
		}
	}
	return runs, n > 0, nil
}
