package gemm

import (
	"sync"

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
	return multiplyUntyped(&request{c: erase(&dst), a: erase(&a), b: erase(&b)}, &o)
}

// MultiplyPacked computes a·wᵀ into dst if transposed is set, and else a·w. The
// result has the bits of [Multiply] on w's values as As. The shapes must fit.
func MultiplyPacked[A Float](dst, a View[A], w *Packed, transposed bool, o Options) {
	if dst.empty() {
		return
	}
	announce(&dst, &a, &a)
	multiplyUntyped(&request{c: erase(&dst), a: erase(&a), w: w, transposedW: transposed}, &o)
}

// request is a task without its element type.
type request struct {
	c, a, b     untyped
	w           *Packed
	transposedW bool
}

//go:noinline
func multiplyUntyped(r *request, o *Options) (squares float64) {
	if r.c.single {
		return multiply[float32](&products32, r, o)
	}
	return multiply[float64](&products64, r, o)
}

// task is the matrices of a product C = A·B.
type task[A Float] struct {
	c, a, b     operand[A]
	w           *Packed // stands for B, if it is not nil
	transposedW bool    // whether B is wᵀ
}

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

func multiply[A Float](products *sync.Pool, r *request, o *Options) (squares float64) {
	var started plan[A]
	started.c, started.a, started.b = operandOf[A](&r.c), operandOf[A](&r.a), operandOf[A](&r.b)
	started.w, started.transposedW = r.w, r.transposedW
	started.start(o)
	if r.a.cols > 0 && started.isDirect(o) {
		started.multiplyDirectly()
		return 0
	}
	p := products.Get().(*product[A])
	p.plan = started
	if o.Measure {
		p.squares.start(&p.c)
	}
	if r.a.cols > 0 {
		p.arrange(o)
		p.job.Run(p, p.down*p.across, p.workers, false)
		if o.Symmetric {
			mirror(&p.c)
		}
	} else {
		if !o.Add {
			p.c.zero()
		}
		p.finished(0, p.c.rows, 0, p.c.cols)
	}
	if o.Measure {
		squares = p.squares.finish()
	}
	p.plan = plan[A]{}
	products.Put(p)
	return squares
}

// multiplyDirectly carries out a plan that isDirect, with no workspace.
func (p *plan[A]) multiplyDirectly() {
	var body, edge strip
	p.cut(&body, &edge, 0, p.c.cols)
	for _, s := range [...]*strip{&body, &edge} {
		if s.cols > 0 {
			c := p.c.part(0, s.first, p.c.rows, s.cols)
			s.b = p.panelsInPlace(0, s)
			p.sweep(&c, &p.a, s, 0, p.add)
		}
	}
	p.finished(0, p.c.rows, 0, p.c.cols)
}

// Do computes one block, for the pool.
func (p *product[A]) Do(number int) {
	at := p.area(number)
	if p.squares.data == nil || p.across > 1 || p.c.colStride != 1 || p.symmetric {
		p.block(at, nil)
		return
	}
	progress := p.squares.from(at.top * p.c.cols)
	p.block(at, &progress)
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
