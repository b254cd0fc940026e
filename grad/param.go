package grad

import (
	"unsafe"

	"golang.org/x/exp/constraints"

	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/matrix"
)

// Param is a handle to one parameter. Handles can be compared and used as map
// keys. The zero value names nothing, and its gradients are refused.
type Param[A Float, D Dimension] struct {
	_      [0]A
	handle params.Handle
}

// Name returns the name that the parameter was added under.
func (p Param[A, D]) Name() string {
	if p.handle.Def == nil {
		return ""
	}
	return p.handle.Def.Name
}

// Data returns the slice that holds the values now.
func (p Param[A, D]) Data() []A {
	if b := p.handle.Binding(); b != nil {
		return params.Data[A](b)
	}
	return nil
}

// Shape returns a copy of the shape.
func (p Param[A, D]) Shape() (shape D) {
	if b := p.handle.Binding(); b != nil {
		return shapeOf[D](b.Shape())
	}
	return shape
}

// MatrixShape returns the shape as that of a matrix, without allocating. A vector
// or a scalar is one row, and more axes count as shape[0] rows. The zero Param is 0 × 0.
func (p Param[A, D]) MatrixShape() (rows, cols int) { return p.handle.MatrixShape() }

// Index returns the parameter's number in the whole set, even if the handle came
// from a view. It is -1 for the zero Param.
func (p Param[A, D]) Index() int {
	if p.handle.Def == nil {
		return -1
	}
	return p.handle.Def.Index
}

// Dyn returns the same handle without the rank in its type.
func (p Param[A, D]) Dyn() Param[A, Dyn] { return Param[A, Dyn](p) }

// Grad is one parameter's gradient from one micro-batch. It borrows its slices
// and never writes to them. Making one checks nothing: the call that receives
// it does.
type Grad[A Float] struct {
	_   [0]func()
	_   [0]A
	raw store.RawGrad
}

// Summed marks g as the sum over its micro-batch. Under [Mean] it is then not
// multiplied by the weight, and a window of such gradients has the bits that it has
// under [MeanOfSums], unless a value underflows or overflows. It changes nothing under
// the other modes, or in [Gradients.Set]. A micro-batch may hold both kinds.
func (g Grad[A]) Summed() Grad[A] {
	g.raw.Summed = true
	return g
}

// Dense is a gradient with a value for every element.
func (p Param[A, D]) Dense(values []A) Grad[A] {
	return Grad[A]{raw: store.Dense(p.handle, mem.Erase(values))}
}

// Grad is [Param.Dense] for a tensor, which must have the parameter's shape.
func (p Param[A, D]) Grad(t Tensor[A, D]) Grad[A] {
	return Grad[A]{raw: store.Shaped(p.handle, mem.Erase(t.data), axes(&t.shape))}
}

// Rows is a gradient for some slices along the first axis, such as the rows of
// an embedding table. Values holds one row for each index. The index may be in
// any order, and repeats add up. With no rows it is no gradient at all.
func (p Param[A, D]) Rows(index []int, values []A) Grad[A] {
	return Grad[A]{raw: store.RowsOf(p.handle, index, mem.Erase(values))}
}

// RowsOf is [Param.Rows] for an index of any integer type, such as the int32 or
// uint64 ids of a recommender. An index that is out of range is [ErrShape], and
// never wraps around. Once the receiving call is warm it allocates nothing.
func RowsOf[I constraints.Integer, A Float, D Dimension](p Param[A, D], index []I, values []A) Grad[A] {
	return Grad[A]{raw: store.RowsOf(p.handle, index, mem.Erase(values))}
}

// Blocks is [Param.Rows] for runs of width elements of the flat data: index i
// starts at element i·width. If the parameter's last run is short, pad its
// values to width; the padding is ignored. Blocks of different widths for one
// parameter are cut to their greatest common divisor.
func (p Param[A, D]) Blocks(width int, index []int, values []A) Grad[A] {
	return Grad[A]{raw: store.Blocks(p.handle, width, index, mem.Erase(values))}
}

// Product is the gradient a·b. For y = x·W it is w.Product(x.T(), dy), with one
// row of x and of dy for each sample. The call that receives it computes it
// straight into its sums, so you need no buffer for the gradient.
//
// The product must have the parameter's shape. A parameter of more than two axes
// counts as shape[0] rows, and a vector as one column or one row.
//
// Each element is one chain of fused multiply-adds, as in [matrix.MulAdd], and
// each micro-batch continues it. So under [Sum] and [MeanOfSums], or if it is
// [Grad.Summed], any split of a batch into micro-batches gives the same bits as the
// whole batch, provided that the parameter gets one product in each and no other gradient.
func (p Param[A, D]) Product(a, b matrix.View[A]) Grad[A] {
	return Grad[A]{raw: store.Product(p.handle, unsafe.Pointer(&a), unsafe.Pointer(&b))}
}

// ColumnSums is the sum of the rows of m, which needs a column for each element
// of the parameter. For y = x·W + bias it is bias.ColumnSums(dy). All that
// [Param.Product] says of splitting a batch holds for it too.
func (p Param[A, D]) ColumnSums(m matrix.View[A]) Grad[A] {
	return Grad[A]{raw: store.Product(p.handle, nil, unsafe.Pointer(&m))}
}

// Named is [Param.Dense] for a caller that has a name and no handle. Having
// no handle, it cannot know of growth: it must fit the parameter as it is when added.
func Named[A Float](name string, values []A) Grad[A] {
	return Grad[A]{raw: store.Named(name, mem.Erase(values))}
}

// rawGrads views gradients as their only field that takes up room.
func rawGrads[A Float](gs []Grad[A]) []store.RawGrad {
	return unsafe.Slice((*store.RawGrad)(unsafe.Pointer(unsafe.SliceData(gs))), len(gs))
}
