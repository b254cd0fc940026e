package store

import (
	"fmt"
	"math/bits"
	"slices"
	"unsafe"

	"golang.org/x/exp/constraints"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/gemm"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

// form says which constructor made a RawGrad.
type form uint8

const (
	noForm form = iota
	denseForm
	namedForm
	rowsForm
	blocksForm
	productForm
	columnSumsForm
	invalidForm // the constructor found an error, and holds it for the call that receives the gradient
)

// RawGrad is one parameter's gradient from one micro-batch, not yet checked.
//
// A micro-batch may have tens of thousands, so they are kept small: what only
// some forms need shares the field extra, which only this file touches.
type RawGrad[A Float] struct {
	_          [0]func()
	def        *def
	form       form
	indexType  indexType
	summed     bool  // see Summed
	transposed uint8 // transposedA and transposedB
	param      int32 // of a denseForm: def.index, without a visit to def
	size       int   // the parameter's size when the gradient was made
	values     []A   // or the memory of a

	extra    unsafe.Pointer // the index, the bytes of the name, the memory of b, or the error
	extraLen int            // of the index or the name; the rows of b
	width    int            // of blocks; the columns of b
	strides  [2]int         // of a and b
}

// The bits of RawGrad.transposed, for the factors of a product.
const (
	transposedA = 1 << iota
	transposedB
)

// Summed marks the gradient as a sum over its micro-batch, which is divided by
// [Weighting.Unit] rather than multiplied by [Weighting.Factor].
func (g RawGrad[A]) Summed() RawGrad[A] {
	g.summed = true
	return g
}

func (g *RawGrad[A]) index() []int { return unsafe.Slice((*int)(g.extra), g.extraLen) }
func (g *RawGrad[A]) name() string { return unsafe.String((*byte)(g.extra), g.extraLen) }
func (g *RawGrad[A]) err() error   { return *(*error)(g.extra) }

// indexAsInts returns the index of a rowsForm, appended to scratch if it is of another type.
func (g *RawGrad[A]) indexAsInts(scratch []int) (index []int, ok bool) {
	if g.indexType == 0 {
		return g.index(), true
	}
	index, err := appendIndex(scratch, g.indexType, g.extra, g.extraLen)
	return index, err == nil
}

// indexStart returns the address of the first byte of the index.
func (g *RawGrad[A]) indexStart() mem.Range {
	return mem.Range{Start: uintptr(g.extra), End: uintptr(g.extra) + 1}
}

// isOf reports whether the gradient was made by a handle that fits a set.
func (g *RawGrad[A]) isOf(bindings []Binding[A]) bool {
	return g.def != nil && g.def.index < len(bindings) && bindings[g.def.index].def == g.def
}

func (g *RawGrad[A]) isProduct() bool { return g.form == productForm || g.form == columnSumsForm }

func (g *RawGrad[A]) product() (p product[A]) {
	p.b = gemm.At((*A)(g.extra), g.extraLen, g.width, g.strides[1], g.transposed&transposedB != 0)
	if p.columnSums = g.form == columnSumsForm; !p.columnSums {
		p.a = gemm.At(unsafe.SliceData(g.values), g.size/g.width, g.extraLen, g.strides[0], g.transposed&transposedA != 0)
	}
	return p
}

func (h Handle[A]) invalid(err error) RawGrad[A] {
	return RawGrad[A]{def: h.def, form: invalidForm, extra: unsafe.Pointer(&err)}
}

// Dense makes a gradient for every element.
func (h Handle[A]) Dense(values []A) RawGrad[A] {
	if h.def == nil {
		return RawGrad[A]{}
	}
	return RawGrad[A]{def: h.def, form: denseForm, param: int32(h.def.index), size: h.Binding().Size, values: values}
}

// Shaped is Dense for values that have a shape.
func (h Handle[A]) Shaped(values []A, shape []int) RawGrad[A] {
	b := h.Binding()
	if b == nil || b.HasShape(shape) {
		return h.Dense(values)
	}
	return h.invalid(fmt.Errorf("%w: %q has the shape %v, got a gradient of the shape %v", check.ErrShape, b.Name(), b.Shape(), slices.Clone(shape)))
}

// Rows makes a gradient for slices along the first axis.
func (h Handle[A]) Rows(index []int, values []A) RawGrad[A] {
	return RawGrad[A]{def: h.def, form: rowsForm, values: values, extra: unsafe.Pointer(unsafe.SliceData(index)), extraLen: len(index)}
}

// RowsOf is Rows for an index of any integer type.
func RowsOf[I constraints.Integer, A Float](h Handle[A], index []I, values []A) RawGrad[A] {
	return RawGrad[A]{
		def: h.def, form: rowsForm, indexType: indexTypeOf[I](), values: values,
		extra: unsafe.Pointer(unsafe.SliceData(index)), extraLen: len(index),
	}
}

// Blocks makes a gradient for runs of the flat data.
func (h Handle[A]) Blocks(width int, index []int, values []A) RawGrad[A] {
	if h.def == nil {
		return RawGrad[A]{}
	}
	g := h.Rows(index, values)
	g.form, g.size, g.width = blocksForm, h.Binding().Size, width
	return g
}

// Product makes the gradient a·b.
func (h Handle[A]) Product(a, b gemm.View[A]) RawGrad[A] {
	param := h.Binding()
	if param == nil {
		return RawGrad[A]{}
	}
	rows, cols, err := gemm.CheckFactors(a, b)
	if err != nil {
		return h.invalid(fmt.Errorf("the product for %q: %w", param.Name(), err))
	}
	if vectorAsRow := param.Rank() == 1 && rows == 1 && cols == param.Size; !vectorAsRow && (rows != param.rows || cols != param.Row()) {
		return h.invalid(fmt.Errorf("%w: %q has the shape %v and needs a product of %d × %d, got %d × %d",
			check.ErrShape, param.Name(), param.Shape(), param.rows, param.Row(), rows, cols))
	}
	return h.computed(productForm, param.Size, a, b)
}

// ColumnSums makes the gradient that is the sum of m's rows.
func (h Handle[A]) ColumnSums(m gemm.View[A]) RawGrad[A] {
	param := h.Binding()
	if param == nil {
		return RawGrad[A]{}
	}
	if err := m.Check("the matrix"); err != nil {
		return h.invalid(fmt.Errorf("the column sums for %q: %w", param.Name(), err))
	}
	if rows, cols := m.Shape(); cols != param.Size {
		return h.invalid(fmt.Errorf("%w: %q has %d elements and needs as many columns to sum, got a matrix of %d × %d",
			check.ErrShape, param.Name(), param.Size, rows, cols))
	}
	return h.computed(columnSumsForm, param.Size, gemm.View[A]{}, m)
}

// computed packs checked factors whose product has size elements.
func (h Handle[A]) computed(f form, size int, a, b gemm.View[A]) RawGrad[A] {
	if size == 0 {
		return h.Dense(nil)
	}
	g := RawGrad[A]{def: h.def, form: f, size: size, values: a.Data(), extra: unsafe.Pointer(unsafe.SliceData(b.Data()))}
	g.extraLen, g.width = b.Shape()
	for i, factor := range [...]*gemm.View[A]{&a, &b} {
		stride, transposed := factor.Layout()
		g.strides[i] = stride
		if transposed {
			g.transposed |= transposedA << i
		}
	}
	return g
}

// Named is Dense by name.
func Named[A Float](name string, values []A) RawGrad[A] {
	return RawGrad[A]{form: namedForm, values: values, extra: unsafe.Pointer(unsafe.StringData(name)), extraLen: len(name)}
}

// find returns the parameter that a gradient is for, in the whole set.
func (g *RawGrad[A]) find(s *set[A]) (*Binding[A], error) {
	switch bindings := s.bindings(); {
	case g.form == namedForm:
		if i, ok := s.byName[g.name()]; ok {
			return &bindings[i], nil
		}
		return nil, fmt.Errorf("%w: there is no parameter %q", check.ErrParam, g.name())
	case g.def == nil:
		return nil, fmt.Errorf("%w: a gradient is a zero Grad, or was made by a zero Param", check.ErrParam)
	case !g.isOf(bindings):
		return nil, fmt.Errorf("%w: the handle of %q belongs to another set of parameters", check.ErrParam, g.def.name)
	default:
		return &bindings[g.def.index], nil
	}
}

// resolve checks a gradient against its parameter, and describes it in e. A
// product gets no Values. It is false for a sparse gradient that covers nothing.
// An index that is not of ints is converted, and appended to indexes.
func (g *RawGrad[A]) resolve(b *Binding[A], e *Entry[A], indexes *[]int) (ok bool, err error) {
	e.Param, e.Size, e.Values = b.def.index, b.Size, g.values
	switch n := len(g.values); g.form {
	case invalidForm:
		return false, g.err()
	case rowsForm:
		if b.def.scalar {
			return false, fmt.Errorf("%w: %q is a scalar, and has no rows", check.ErrShape, b.Name())
		}
		if e.Width = b.def.row; g.indexType == 0 {
			e.Index = g.index()
		} else {
			start := len(*indexes)
			if *indexes, err = appendIndex(*indexes, g.indexType, g.extra, g.extraLen); err != nil {
				return false, errIndex(b, b.rows, "row", err)
			}
			e.Index = (*indexes)[start:]
		}
		return n > 0, checkRuns(b, e, "row", b.rows)
	case blocksForm:
		e.Width, e.Index = g.width, g.index()
		return n > 0, checkBlocks(b, e, g.size)
	default:
		if g.isProduct() {
			n, e.Values = g.size, nil
		}
		if madeBeforeGrowth := g.form != namedForm && n == g.size && n < b.Size; n != b.Size && !madeBeforeGrowth {
			return false, fmt.Errorf("%w: %q has %d elements, got a gradient of %d", check.ErrShape, b.Name(), b.Size, n)
		}
		e.Size = n
		return true, nil
	}
}

// checkBlocks checks blocks that were made when the parameter had oldSize
// elements, and sets their Size.
func checkBlocks[A Float](b *Binding[A], e *Entry[A], oldSize int) error {
	if e.Width < 1 {
		return fmt.Errorf("%w: blocks of %q need a width of at least 1, got %d", check.ErrShape, b.Name(), e.Width)
	}
	if err := checkRuns(b, e, "block", kernels.CeilDiv(b.Size, e.Width)); err != nil {
		return err
	}
	if e.Size = b.Size; oldSize < b.Size && len(e.Index) > 0 && slices.Max(e.Index) < kernels.CeilDiv(oldSize, e.Width) {
		e.Size = oldSize // What was padding before the parameter grew is still padding.
	}
	return nil
}

// checkRuns checks that e has a run of values for each index, and that each index is below count.
func checkRuns[A Float](b *Binding[A], e *Entry[A], unit string, count int) error {
	if overflow, want := bits.Mul(uint(len(e.Index)), uint(e.Width)); overflow != 0 || want != uint(len(e.Values)) {
		return fmt.Errorf("%w: %q needs %d values for each of %d %ss, got %d in all (its shape is %v)",
			check.ErrShape, b.Name(), e.Width, len(e.Index), unit, len(e.Values), b.Shape())
	}
	for at, i := range e.Index {
		if uint(i) >= uint(count) {
			return errIndex(b, count, unit, fmt.Errorf("the index %d at position %d", i, at))
		}
	}
	return nil
}
