package nn

import (
	"math"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// Softmax turns each row into probabilities. An element of −Inf gets 0, even in a row that has no other.
func Softmax[A Float](x Value[A]) Value[A] { return mapRows(x, softmax[A]{}) }

// LogSoftmax returns the logarithm of [Softmax].
func LogSoftmax[A Float](x Value[A]) Value[A] { return mapRows(x, logSoftmax[A]{}) }

// Normalize divides each row by its L2 norm, or by 1e-12 if that is more.
func Normalize[A Float](x Value[A]) Value[A] { return mapRows(x, normalize[A]{}) }

// RowSums returns one column, with the sum of each row.
func RowSums[A Float](x Value[A]) Value[A] {
	t, in := operand(x)
	if in == nil || !t.reserve(in.rows, 1) {
		return t.nothing()
	}
	return t.result(rowSums[A]{}, in.rows, 1, in).compute(rowSums[A]{}, in.cols)
}

// rowOperation is an operation whose forward pass can be shared by rows.
type rowOperation[A Float] interface {
	operation[A]
	forwarder[A]
}

// mapRows applies an operation that keeps the shape and has no settings.
func mapRows[A Float](x Value[A], op rowOperation[A]) Value[A] {
	t, in := operand(x)
	if in == nil {
		return t.nothing()
	}
	return t.result(op, in.rows, in.cols, in).compute(op, in.cols)
}

type softmax[A Float] struct{}

func (softmax[A]) Forward(n *node[A], first, end int) {
	for i := first; i < end; i++ {
		rowmath.Softmax(n.row(i), n.in[0].row(i), 1)
	}
}

func (op softmax[A]) Backward(t *Tape[A], n *node[A]) { deriveRows(t, op, n, n.cols, true) }

func (softmax[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	for i := first; i < end; i++ {
		rowmath.SoftmaxBackward(d[0].row(i), n.grad.row(i), n.row(i), 1)
	}
}

type logSoftmax[A Float] struct{}

func (logSoftmax[A]) Forward(n *node[A], first, end int) {
	for i := first; i < end; i++ {
		rowmath.LogSoftmax(n.row(i), n.in[0].row(i))
	}
}

func (op logSoftmax[A]) Backward(t *Tape[A], n *node[A]) { deriveRows(t, op, n, n.cols, true) }

func (logSoftmax[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	for i := first; i < end; i++ {
		rowmath.LogSoftmaxBackward(d[0].row(i), n.grad.row(i), n.row(i))
	}
}

// minNorm is the least that Normalize divides by.
const minNorm = 1e-12

type normalize[A Float] struct{}

func (normalize[A]) Forward(n *node[A], first, end int) {
	for i := first; i < end; i++ {
		x := n.in[0].row(i)
		rowmath.DivBy(n.row(i), x, A(max(math.Sqrt(rowmath.Dot(x, x)), minNorm)))
	}
}

func (op normalize[A]) Backward(t *Tape[A], n *node[A]) { deriveRows(t, op, n, n.cols, false) }

// Derive computes (dy − y·(dy·y)) / ‖x‖, which is dy without its part along y.
func (normalize[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	for i := first; i < end; i++ {
		dx, dy, x, y := d[0].row(i), n.grad.row(i), n.in[0].row(i), n.row(i)
		norm := math.Sqrt(rowmath.Dot(x, x))
		if norm < minNorm {
			rowmath.DivBy(dx, dy, minNorm)
			continue
		}
		rowmath.Scale(dx, y, A(rowmath.Dot(dy, y)))
		rowmath.Sub(dx, dy, dx)
		rowmath.DivBy(dx, dx, A(norm))
	}
}

type rowSums[A Float] struct{}

func (rowSums[A]) Forward(n *node[A], first, end int) {
	for i := first; i < end; i++ {
		n.data[i] = A(rowmath.Sum(n.in[0].row(i)))
	}
}

func (op rowSums[A]) Backward(t *Tape[A], n *node[A]) { deriveRows(t, op, n, n.in[0].cols, false) }

func (rowSums[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	for i := first; i < end; i++ {
		kernels.Fill(d[0].row(i), n.grad.data[i])
	}
}
