package gemm

import (
	"sync"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/pool"
)

// Options says how to compute a product.
type Options struct {
	// Add continues each element's chain from dst. Otherwise it starts at 0.
	Add bool

	// Workers caps the goroutines. 0 means GOMAXPROCS.
	Workers int

	// Measure asks for the sum of the squares of the result, with the bits that
	// [kernels.Squares] gives. The result must be a view from [Of], not transposed.
	Measure bool

	// Symmetric computes one triangle of a square result and mirrors it, for about
	// half the work. That gives the plain product's bits if those are symmetric:
	// for x·xᵀ, or for s·s with a symmetric s, added to a symmetric dst or to none.
	// A factor that is [View.Scaled] rounds differently in the two triangles.
	Symmetric bool

	// Finish, if it is not nil, is told of each finished part of the result.
	// It does not go with Measure or Symmetric.
	Finish Finisher
}

// Finisher works on the parts of a result while they are in the cache.
type Finisher = interface {
	// Finish is called by the worker that made a part, so calls may overlap in
	// time. Each element is in one part, even if the depth is 0, and no part is empty.
	Finish(row, rows, col, cols int)
}

// Multiply computes a·b into dst, for views that pass [Check]. It returns the
// sum of squares if o asks for it.
func Multiply[A Float](dst, a, b View[A], o Options) (squares float64) {
	if dst.empty() {
		return 0
	}
	announce(&dst, &a, &b)
	if kernels.Size[A]() == 4 {
		return multiply32(&task[float32]{c: operandOf[float32](&dst), a: operandOf[float32](&a), b: operandOf[float32](&b)}, &o)
	}
	return multiply64(&task[float64]{c: operandOf[float64](&dst), a: operandOf[float64](&a), b: operandOf[float64](&b)}, &o)
}

// MultiplyPacked computes a·wᵀ into dst if transposed is set, and else a·w. The
// result has the bits of [Multiply] on w's values as As. The shapes must fit.
func MultiplyPacked[A Float](dst, a View[A], w *Packed, transposed bool, o Options) {
	if dst.empty() {
		return
	}
	announce(&dst, &a, &a)
	if kernels.Size[A]() == 4 {
		multiply32(&task[float32]{c: operandOf[float32](&dst), a: operandOf[float32](&a), w: w, transposedW: transposed}, &o)
	} else {
		multiply64(&task[float64]{c: operandOf[float64](&dst), a: operandOf[float64](&a), w: w, transposedW: transposed}, &o)
	}
}

// task is the matrices of a product C = A·B.
type task[A Float] struct {
	c, a, b     operand[A]
	w           *Packed // stands for B, if it is not nil
	transposedW bool    // whether B is wᵀ
}

// multiply32 and multiply64 are not generic and not inlined, so that importers
// do not compile the rest of the package again.
//
//go:noinline
func multiply32(t *task[float32], o *Options) float64 { return multiply(&products32, t, o) }

//go:noinline
func multiply64(t *task[float64], o *Options) float64 { return multiply(&products64, t, o) }

// product is a plan that is being carried out. Between calls it keeps only its own buffers.
type product[A Float] struct {
	plan[A]
	squares blockSquares[A]
	job     pool.Job
}

var (
	products32 = sync.Pool{New: func() any { return new(product[float32]) }}
	products64 = sync.Pool{New: func() any { return new(product[float64]) }}
)

func multiply[A Float](products *sync.Pool, t *task[A], o *Options) (squares float64) {
	p := products.Get().(*product[A])
	if o.Measure {
		p.squares.start(&t.c)
	}
	if t.a.cols > 0 {
		p.task = *t
		p.arrange(*o)
		p.job.Run(p, kernels.CeilDiv(p.c.rows, p.blockRows)*kernels.CeilDiv(p.c.cols, p.blockCols), p.workers, false)
		if o.Symmetric {
			mirror(&p.c)
		}
		p.plan = plan[A]{}
	} else {
		if !o.Add {
			t.c.zero()
		}
		if o.Finish != nil {
			o.Finish.Finish(0, t.c.rows, 0, t.c.cols)
		}
	}
	if o.Measure {
		squares = p.squares.finish()
	}
	products.Put(p)
	return squares
}

// Do computes one block, for the pool.
func (p *product[A]) Do(number int) {
	across := kernels.CeilDiv(p.c.cols, p.blockCols)
	i, j := number/across*p.blockRows, number%across*p.blockCols
	if p.squares.data == nil || across > 1 || p.c.colStride != 1 || p.symmetric {
		p.block(i, j, nil)
		return
	}
	progress := p.squares.from(i * p.c.cols)
	p.block(i, j, &progress)
}

// mirror copies the upper triangle of a square matrix to the lower one.
func mirror[A Float](c *operand[A]) {
	const side = 16
	for i := 0; i < c.rows; i += side {
		for row := i + 1; row < min(i+side, c.rows); row++ {
			for col := i; col < row; col++ {
				*c.at(row, col) = *c.at(col, row)
			}
		}
		for j := 0; j < i; j += side {
			to, from := c.part(i, j, side, side), c.part(j, i, side, side)
			if c.colStride == 1 {
				from = from.transpose()
			} else {
				to = to.transpose()
			}
			copyMatrix(&to, &from)
		}
	}
}
