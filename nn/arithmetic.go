package nn

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// Add returns a + b. Either side may be one row, one column or one element, and is then repeated.
func Add[A Float](a, b Value[A]) Value[A] { return broadcast(add, a, b) }

// Sub returns a − b, with a side repeated as in [Add].
func Sub[A Float](a, b Value[A]) Value[A] { return broadcast(subtract, a, b) }

// Mul returns the products of the elements, with a side repeated as in [Add].
func Mul[A Float](a, b Value[A]) Value[A] { return broadcast(multiply, a, b) }

// Div returns the quotients of the elements, with a side repeated as in [Add].
func Div[A Float](a, b Value[A]) Value[A] { return broadcast(divide, a, b) }

// arithmetic is one of the four operations on two elements.
type arithmetic uint8

const (
	add arithmetic = iota
	subtract
	multiply
	divide
)

// combine applies an operation to two runs. One of them may be a single
// element, which is repeated, and then dst is not the other.
func combine[A Float](kind arithmetic, dst, a, b []A) {
	if len(a) != len(dst) && len(dst) > 0 {
		kernels.Fill(dst, a[0])
		a = dst
	} else if len(b) != len(dst) && len(dst) > 0 {
		kernels.Fill(dst, b[0])
		b = dst
	}
	switch a, b := a[:len(dst)], b[:len(dst)]; kind {
	case add:
		rowmath.Add(dst, a, b)
	case subtract:
		rowmath.Sub(dst, a, b)
	case multiply:
		rowmath.Mul(dst, a, b)
	case divide:
		rowmath.Div(dst, a, b)
	}
}

func broadcast[A Float](kind arithmetic, a, b Value[A]) Value[A] {
	t, x, y := operands(a, b)
	if x == nil {
		return t.nothing()
	}
	rows, rowsFit := broadcastLength(x.rows, y.rows)
	cols, colsFit := broadcastLength(x.cols, y.cols)
	if !rowsFit || !colsFit {
		return t.fail(grad.ErrShape, "%s does not fit %s: along each axis they must be equal, or one must be 1", x.shape(), y.shape())
	}
	if !t.reserve(rows, cols) {
		return t.nothing()
	}
	n := t.result(binary[A]{}, rows, cols, x, y)
	n.arithmetic = kind
	return n.compute(binary[A]{}, cols)
}

func broadcastLength(a, b int) (length int, ok bool) {
	if a == 1 {
		return b, true
	}
	return a, a == b || b == 1
}

// repeatedSpan is span for an operand that may be one row.
func (n *node[A]) repeatedSpan(first, end int) []A {
	if n.rows == 1 {
		return n.data
	}
	return n.span(first, end)
}

type binary[A Float] struct{}

// step returns how many of so many rows are one run: all, unless a row or a column is repeated.
func (binary[A]) step(n *node[A], rows int) int {
	for _, in := range n.in {
		if len(in.data) != 1 && len(in.data) != len(n.data) {
			return 1
		}
	}
	return rows
}

func (op binary[A]) Forward(n *node[A], first, end int) {
	for i, step := first, op.step(n, end-first); i < end; i += step {
		combine(n.arithmetic, n.span(i, i+step), n.in[0].repeatedSpan(i, i+step), n.in[1].repeatedSpan(i, i+step))
	}
}

func (op binary[A]) Backward(t *Tape[A], n *node[A]) {
	a, b := n.in[0], n.in[1]
	switch {
	case n.arithmetic == add:
		t.send(a, n.grad)
		t.send(b, n.grad)
	case n.arithmetic == multiply && a == b:
		dx := t.overwritable(n.grad)
		n.differentiate(square[A]{}, derivatives[A]{dx}, n.rows, n.cols)
		t.give(a, dx)
	default:
		// An element of b that is repeated along a row is first spread over a's gradient, which then cannot be dy.
		deriveRows(t, op, n, n.cols, b.cols == n.cols && len(b.data) != 1)
	}
}

// Derive computes a's gradient last, since it may take the place of dy.
func (op binary[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	for i, step := first, op.step(n, end-first); i < end; i += step {
		dy, a, b := n.grad.span(i, i+step), n.in[0].repeatedSpan(i, i+step), n.in[1].repeatedSpan(i, i+step)
		if n.in[1].needsGrad {
			switch db := d[1].span(i, i+step); n.arithmetic {
			case subtract:
				rowmath.Scale(db, dy, -1)
			case multiply:
				combine(multiply, db, dy, a)
			case divide: // −dy·(a/b)/b
				combine(divide, db, n.span(i, i+step), b)
				rowmath.Mul(db, db, dy)
				rowmath.Scale(db, db, -1)
			}
		}
		if n.in[0].needsGrad {
			if da := d[0].span(i, i+step); n.arithmetic == subtract {
				copy(da, dy)
			} else {
				combine(n.arithmetic, da, dy, b)
			}
		}
	}
}

// square derives the product of a value with itself: 2·dy·x.
type square[A Float] struct{}

func (square[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	dx := d[0].span(first, end)
	rowmath.Mul(dx, n.grad.span(first, end), n.in[0].span(first, end))
	rowmath.Add(dx, dx, dx)
}

// Scale returns x·factor.
func Scale[A Float](x Value[A], factor float64) Value[A] {
	t, in := operand(x)
	if in == nil {
		return t.nothing()
	}
	n := t.result(scale[A]{}, in.rows, in.cols, in)
	n.number = factor
	return n.compute(scale[A]{}, n.cols)
}

type scale[A Float] struct{}

func (scale[A]) Forward(n *node[A], first, end int) {
	rowmath.Scale(n.span(first, end), n.in[0].span(first, end), A(n.number))
}

func (op scale[A]) Backward(t *Tape[A], n *node[A]) { deriveRows(t, op, n, n.cols, true) }

func (scale[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	rowmath.Scale(d[0].span(first, end), n.grad.span(first, end), A(n.number))
}
