package nn

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// Detach returns x as a value through which no gradient passes. It copies nothing.
func Detach[A Float](x Value[A]) Value[A] {
	t, in := operand(x)
	if in == nil {
		return t.nothing()
	}
	n := t.newNode(nil)
	n.buffer = in.buffer
	return n.value()
}

// Reshape returns the same elements, in the same order, as rows × cols. It copies nothing.
func Reshape[A Float](x Value[A], rows, cols int) Value[A] {
	t, in := operand(x)
	if in == nil {
		return t.nothing()
	}
	if size, ok := elements(rows, cols); !ok || size != len(in.data) {
		return t.fail(grad.ErrShape, "%s cannot become %d × %d", in.shape(), rows, cols)
	}
	if rows == in.rows && cols == in.cols {
		return x
	}
	n := t.newNode(reshape[A]{}, in)
	n.buffer = in.reshaped(rows, cols)
	return n.value()
}

type reshape[A Float] struct{}

func (reshape[A]) Backward(t *Tape[A], n *node[A]) {
	t.send(n.in[0], n.grad.reshaped(n.in[0].rows, n.in[0].cols))
}

// Columns returns the columns of x from the first number up to, but not including, the second.
func Columns[A Float](x Value[A], from, to int) Value[A] {
	t, in := operand(x)
	if in == nil {
		return t.nothing()
	}
	if from < 0 || to < from || to > in.cols {
		return t.fail(grad.ErrShape, "%s has no columns from %d to %d", in.shape(), from, to)
	}
	n := t.result(columns[A]{}, in.rows, to-from, in)
	n.offset = from
	return n.compute(columns[A]{}, n.cols)
}

type columns[A Float] struct{}

func (columns[A]) Forward(n *node[A], first, end int) {
	for i := first; i < end; i++ {
		copy(n.row(i), n.in[0].row(i)[n.offset:])
	}
}

func (op columns[A]) Backward(t *Tape[A], n *node[A]) {
	n.differentiate(op, derivatives[A]{t.addableGrad(n.in[0])}, n.rows, n.cols)
}

func (columns[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	for i := first; i < end; i++ {
		part := d[0].row(i)[n.offset:][:n.cols]
		rowmath.Add(part, part, n.grad.row(i))
	}
}

// Concat puts values that have equally many rows side by side. Like [Stack], it needs at least one.
func Concat[A Float](xs ...Value[A]) Value[A] {
	t, ok := begin(xs...)
	if !ok {
		return t.nothing()
	}
	first, cols := xs[0].node, 0
	for _, x := range xs {
		if x.node.rows != first.rows {
			return t.fail(grad.ErrShape, "%s cannot lie beside %s", x.node.shape(), first.shape())
		}
		cols += x.node.cols
	}
	n := resultOfAll(t, concat[A]{}, first.rows, cols, xs)
	if n == nil {
		return t.nothing()
	}
	return n.compute(concat[A]{}, cols)
}

// resultOfAll is result for an operation on any number of values. It returns nil after a mistake.
func resultOfAll[A Float](t *Tape[A], op operation[A], rows, cols int, xs []Value[A]) *node[A] {
	if !t.reserve(rows, cols) {
		return nil
	}
	n := t.result(op, rows, cols)
	for _, x := range xs {
		n.addInput(t.unpacked(x.node)) // A frozen input gets no gradient, so its copy may follow the node.
	}
	return n
}

type concat[A Float] struct{}

func (concat[A]) Forward(n *node[A], first, end int) {
	for i := first; i < end; i++ {
		rest := n.row(i)
		for _, in := range n.in {
			rest = rest[copy(rest, in.row(i)):]
		}
	}
}

func (op concat[A]) Backward(t *Tape[A], n *node[A]) {
	n.offset = 0
	for _, in := range n.in {
		if in.needsGrad {
			part := t.allocate(in.rows, in.cols)
			n.differentiate(op, derivatives[A]{part}, n.rows, in.cols)
			t.give(in, part)
		}
		n.offset += in.cols
	}
}

func (concat[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	for i := first; i < end; i++ {
		copy(d[0].row(i), n.grad.row(i)[n.offset:])
	}
}

// Stack puts values that have equally many columns one below the other. It needs
// at least one: with none there is no tape to tell, and it returns the zero Value.
func Stack[A Float](xs ...Value[A]) Value[A] {
	t, ok := begin(xs...)
	if !ok {
		return t.nothing()
	}
	first, rows := xs[0].node, 0
	for _, x := range xs {
		if x.node.cols != first.cols {
			return t.fail(grad.ErrShape, "%s cannot lie below %s", x.node.shape(), first.shape())
		}
		rows += x.node.rows
	}
	n := resultOfAll(t, stack[A]{}, rows, first.cols, xs)
	if n == nil {
		return t.nothing()
	}
	rest := n.data
	for _, in := range n.in {
		rest = rest[copy(rest, in.data):]
	}
	return n.value()
}

type stack[A Float] struct{}

func (stack[A]) Backward(t *Tape[A], n *node[A]) {
	row := 0
	for _, in := range n.in {
		t.send(in, n.grad.part(row, row+in.rows))
		row += in.rows
	}
}

// part returns the rows from first to end, as a matrix in the same block.
func (b *buffer[A]) part(first, end int) buffer[A] {
	return buffer[A]{b.span(first, end), end - first, b.cols, b.block}
}
