package store

import (
	"slices"
	"unsafe"

	"github.com/gradfold/gradfold/internal/gemm"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

// product is a dense gradient that is still to be computed: a·b, or the sum of the rows of b.
type product[A Float] struct {
	a, b       gemm.View[A]
	columnSums bool
}

func (p *product[A]) shape() (rows, cols int) {
	_, cols = p.b.Shape()
	if p.columnSums {
		return 1, cols
	}
	rows, _ = p.a.Shape()
	return rows, cols
}

// compute puts factor times the product's rows from first on into dst, which
// holds whole rows. The factor goes on b, so that each element stays one chain.
func (p *product[A]) compute(dst []A, first int, factor A, o gemm.Options) (squares float64) {
	if p.columnSums {
		return gemm.ColumnSums(dst, p.b.Scaled(factor), o)
	}
	_, cols := p.b.Shape()
	rows := len(dst) / cols
	return gemm.Multiply(gemm.Of(dst, rows, cols), p.a.Rows(first, first+rows), p.b.Scaled(factor), o)
}

// cloneView returns a view of a copy of v's memory.
func cloneView[A Float](v gemm.View[A]) gemm.View[A] {
	rows, cols := v.Shape()
	stride, transposed := v.Layout()
	return gemm.At(unsafe.SliceData(slices.Clone(v.Data())), rows, cols, stride, transposed)
}

// addProduct computes a term's product into any cell.
func (s *sum[A]) addProduct(place int32, t *term[A], measure bool) {
	c, p := &s.cells[place], &s.plan.products[t.product]
	o := gemm.Options{Workers: s.params.Parallelism().Workers()}
	switch old, _ := s.Entry(t.Param); {
	case old.reachesPast(t.Size):
		// The product is from before the table grew, and the sum must stay sparse.
		e := DenseEntry(t.Param, mem.Aligned[A](t.Size))
		p.compute(e.Values, 0, 1, o)
		s.addEntry(place, &e, t.factor)
		return
	case c.content == absent:
		s.resize(c, 0, t.Size)
		s.setContent(c, place, dense)
	case c.content == sparse || t.Size > old.Size:
		s.Widen(t.Param, t.Size)
		o.Add = true
	default:
		o.Add = true
	}
	o.Measure = measure && t.Size == len(c.buffer)
	c.squares, c.measured = p.compute(c.buffer[:t.Size], 0, t.factor, o), o.Measure
}

// stripElements is the most of a product that checkFiniteProduct holds at a time, unless one row is more.
const stripElements = 64 << 10

// checkFiniteProduct names the first NaN or infinity that a product would have.
// Reading the factors nearly always rules that out. Otherwise it is computed in strips.
func (s *sum[A]) checkFiniteProduct(param int, p *product[A]) error {
	depth, _ := p.b.Shape()
	bound := magnitudeBound(p.b)
	if !p.columnSums {
		bound *= magnitudeBound(p.a)
	}
	// With rounding, a step of a chain adds at most twice its term.
	if bound*float64(depth) <= kernels.Max[A]()/4 {
		return nil
	}
	rows, cols := p.shape()
	each := min(rows, max(1, stripElements/cols))
	strip := make([]A, each*cols)
	for first := 0; first < rows; first += each {
		values := strip[:min(each, rows-first)*cols]
		p.compute(values, first, 1, gemm.Options{Workers: 1})
		if err := findNonFiniteIn(s.params, param, first*cols, values); err != nil {
			return err
		}
	}
	return nil
}

// magnitudeBound returns a number that no element of v exceeds, which is infinite if one is not finite.
func magnitudeBound[A Float](v gemm.View[A]) float64 {
	stride, transposed := v.Layout()
	if transposed {
		v = v.T()
	}
	data, bound, exponent := v.Data(), kernels.MinNormal[A](), kernels.NewOp[A](kernels.OpExponent, 1)
	_, width := v.Shape()
	if stride == width {
		stride, width = len(data), len(data)
	}
	// What lies between the rows is not the view's, and another goroutine may be writing it.
	for at := 0; at < len(data); at += min(stride, len(data)-at) {
		bound = max(bound, 2*kernels.Run(&exponent, width, data[at:])[0])
	}
	return bound
}
