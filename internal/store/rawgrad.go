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
	"github.com/gradfold/gradfold/internal/params"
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
type RawGrad struct {
	def        *params.Def
	form       form
	indexType  indexType
	Summed     bool        // divided by Weighting.Unit, rather than multiplied by Weighting.Factor
	transposed uint8       // transposedA and transposedB
	param      int32       // of a denseForm: def.Index, without a visit to def
	size       int         // the parameter's size when the gradient was made
	values     mem.Untyped // or the memory of a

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

func (g *RawGrad) index() []int { return unsafe.Slice((*int)(g.extra), g.extraLen) }
func (g *RawGrad) name() string { return unsafe.String((*byte)(g.extra), g.extraLen) }
func (g *RawGrad) err() error   { return *(*error)(g.extra) }

// indexAsInts returns the index of a rowsForm, appended to scratch if it is of another type.
func (g *RawGrad) indexAsInts(scratch *[]int) (index []int, err error) {
	if g.indexType == 0 {
		return g.index(), nil
	}
	start := len(*scratch)
	*scratch, err = appendIndex[g.indexType](*scratch, g.extra, g.extraLen)
	return (*scratch)[start:], err
}

// indexStart returns the address of the first byte of the index.
func (g *RawGrad) indexStart() mem.Range {
	return mem.Range{Start: uintptr(g.extra), End: uintptr(g.extra) + 1}
}

func (g *RawGrad) isProduct() bool { return g.form == productForm || g.form == columnSumsForm }

func factorsOf[A Float](g *RawGrad) (p product[A]) {
	p.b = gemm.At((*A)(g.extra), g.extraLen, g.width, g.strides[1], g.transposed&transposedB != 0)
	p.columnSums = g.form == columnSumsForm
	if !p.columnSums {
		p.a = gemm.At((*A)(g.values.First), g.size/g.width, g.extraLen, g.strides[0], g.transposed&transposedA != 0)
	}
	return p
}

func invalid(h params.Handle, err error) RawGrad {
	return RawGrad{def: h.Def, form: invalidForm, extra: unsafe.Pointer(&err)}
}

// Dense makes a gradient for every element.
func Dense(h params.Handle, values mem.Untyped) RawGrad {
	if h.Def == nil {
		return RawGrad{}
	}
	return RawGrad{def: h.Def, form: denseForm, param: int32(h.Def.Index), size: h.Binding().Size, values: values}
}

// Shaped is Dense for values that have a shape.
func Shaped(h params.Handle, values mem.Untyped, shape []int) RawGrad {
	b := h.Binding()
	if b == nil || b.HasShape(shape) {
		return Dense(h, values)
	}
	return invalid(h, fmt.Errorf("%w: %q has the shape %v, got a gradient of the shape %v", check.ErrShape, b.Name(), b.Shape(), slices.Clone(shape)))
}

// RowsOf makes a gradient for slices along the first axis.
func RowsOf[I constraints.Integer](h params.Handle, index []I, values mem.Untyped) RawGrad {
	return RawGrad{
		def: h.Def, form: rowsForm, indexType: indexTypeOf[I](), values: values,
		extra: unsafe.Pointer(unsafe.SliceData(index)), extraLen: len(index),
	}
}

// Blocks makes a gradient for runs of the flat data.
func Blocks(h params.Handle, width int, index []int, values mem.Untyped) RawGrad {
	if h.Def == nil {
		return RawGrad{}
	}
	g := RowsOf(h, index, values)
	g.form, g.size, g.width = blocksForm, h.Binding().Size, width
	return g
}

// Product makes the gradient a·b, or the sum of b's rows if a is nil. They point to
// a [gemm.View] of the handle's element type, which the caller is spared compiling.
func Product(h params.Handle, a, b unsafe.Pointer) RawGrad {
	switch {
	case h.Def == nil:
		return RawGrad{}
	case h.Def.ElementSize == 4:
		return rawProduct(h, (*gemm.View[float32])(a), (*gemm.View[float32])(b))
	default:
		return rawProduct(h, (*gemm.View[float64])(a), (*gemm.View[float64])(b))
	}
}

func rawProduct[A Float](h params.Handle, a, b *gemm.View[A]) RawGrad {
	if a == nil {
		return rawColumnSums(h, *b)
	}
	param := h.Binding()
	rows, cols, err := gemm.CheckFactors(*a, *b)
	if err != nil {
		return invalid(h, fmt.Errorf("the product for %q: %w", param.Name(), err))
	}
	if vectorAsRow := param.Rank() == 1 && rows == 1 && cols == param.Size; !vectorAsRow && (rows != param.Rows() || cols != param.Row()) {
		return invalid(h, fmt.Errorf("%w: %q has the shape %v and needs a product of %d × %d, got %d × %d",
			check.ErrShape, param.Name(), param.Shape(), param.Rows(), param.Row(), rows, cols))
	}
	return computed(h, productForm, param.Size, *a, *b)
}

func rawColumnSums[A Float](h params.Handle, m gemm.View[A]) RawGrad {
	param := h.Binding()
	if err := m.Check("the matrix"); err != nil {
		return invalid(h, fmt.Errorf("the column sums for %q: %w", param.Name(), err))
	}
	if rows, cols := m.Shape(); cols != param.Size {
		return invalid(h, fmt.Errorf("%w: %q has %d elements and needs as many columns to sum, got a matrix of %d × %d",
			check.ErrShape, param.Name(), param.Size, rows, cols))
	}
	return computed(h, columnSumsForm, param.Size, gemm.View[A]{}, m)
}

// computed packs checked factors whose product has size elements.
func computed[A Float](h params.Handle, f form, size int, a, b gemm.View[A]) RawGrad {
	if size == 0 {
		return Dense(h, mem.Untyped{})
	}
	g := RawGrad{def: h.Def, form: f, size: size, values: mem.Erase(a.Data()), extra: unsafe.Pointer(unsafe.SliceData(b.Data()))}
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
func Named(name string, values mem.Untyped) RawGrad {
	return RawGrad{form: namedForm, values: values, extra: unsafe.Pointer(unsafe.StringData(name)), extraLen: len(name)}
}

// find returns the parameter that a gradient is for, in the whole set.
func (g *RawGrad) find(ps *params.Params) (*params.Binding, error) {
	switch bindings := ps.Bindings(); {
	case g.form == namedForm:
		if i, ok := ps.Find(g.name()); ok {
			return &bindings[i], nil
		}
		return nil, fmt.Errorf("%w: there is no parameter %q", check.ErrParam, g.name())
	case g.def == nil:
		return nil, fmt.Errorf("%w: a gradient is a zero Grad, or was made by a zero Param", check.ErrParam)
	case !g.def.In(bindings):
		return nil, fmt.Errorf("%w: the handle of %q belongs to another set of parameters", check.ErrParam, g.def.Name)
	default:
		return &bindings[g.def.Index], nil
	}
}

// resolve checks a gradient against its parameter, and describes it in e. It is
// false for a sparse gradient that covers nothing.
// An index that is not of ints is converted, and appended to indexes.
func (g *RawGrad) resolve(b *params.Binding, e *kernels.Runs, indexes *[]int) (ok bool, err error) {
	e.Size = b.Size
	switch n := g.values.Len; g.form {
	case invalidForm:
		return false, g.err()
	case rowsForm:
		if b.Def.Scalar {
			return false, fmt.Errorf("%w: %q is a scalar, and has no rows", check.ErrShape, b.Name())
		}
		e.Width = b.Row()
		e.Index, err = g.indexAsInts(indexes)
		if err != nil {
			return false, errIndex(b, b.Rows(), "row", err)
		}
		return n > 0, checkRuns(b, e, n, "row", b.Rows())
	case blocksForm:
		e.Width, e.Index = g.width, g.index()
		return n > 0, checkBlocks(b, e, n, g.size)
	default:
		if g.isProduct() {
			n = g.size
		}
		if madeBeforeGrowth := g.form != namedForm && n == g.size && n < b.Size; n != b.Size && !madeBeforeGrowth {
			return false, fmt.Errorf("%w: %q has %d elements, got a gradient of %d", check.ErrShape, b.Name(), b.Size, n)
		}
		e.Size = n
		return true, nil
	}
}

// checkBlocks checks blocks of n values in all, which were made when the parameter
// had oldSize elements, and sets their Size.
func checkBlocks(b *params.Binding, e *kernels.Runs, n, oldSize int) error {
	if e.Width < 1 {
		return fmt.Errorf("%w: blocks of %q need a width of at least 1, got %d", check.ErrShape, b.Name(), e.Width)
	}
	if err := checkRuns(b, e, n, "block", kernels.CeilDiv(b.Size, e.Width)); err != nil {
		return err
	}
	e.Size = b.Size
	if oldSize < b.Size && len(e.Index) > 0 && slices.Max(e.Index) < kernels.CeilDiv(oldSize, e.Width) {
		e.Size = oldSize // What was padding before the parameter grew is still padding.
	}
	return nil
}

// checkRuns checks that n values are a run for each index, and that each index is below count.
func checkRuns(b *params.Binding, e *kernels.Runs, n int, unit string, count int) error {
	if overflow, want := bits.Mul(uint(len(e.Index)), uint(e.Width)); overflow != 0 || want != uint(n) {
		return fmt.Errorf("%w: %q needs %d values for each of %d %ss, got %d in all (its shape is %v)",
			check.ErrShape, b.Name(), e.Width, len(e.Index), unit, n, b.Shape())
	}
	for at, i := range e.Index {
		if uint(i) >= uint(count) {
			return errIndex(b, count, unit, fmt.Errorf("the index %d at position %d", i, at))
		}
	}
	return nil
}
