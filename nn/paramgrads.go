package nn

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/arena"
	"github.com/gradfold/gradfold/internal/rowmath"
	"github.com/gradfold/gradfold/matrix"
)

// paramGradients collects what Backward returns.
//
// A parameter's gradient is usually deferred: it leaves the tape as a product,
// column sums or rows, whose factors are held until Reset, and the accumulator
// computes it into its sums. Under Recompute the factors cannot live that long,
// so there it is added up in a buffer of the tape.
type paramGradients[A Float] struct {
	grads  []grad.Grad[A]
	sums   []paramSum[A]
	places []int // by a parameter's index: one more than its place in sums, or 0
}

type paramSum[A Float] struct {
	param grad.Param[A, grad.Dyn]
	buffer[A]
}

func (p *paramGradients[A]) add(g grad.Grad[A]) { p.grads = append(p.grads, g.Summed()) }

// finish turns the sums into gradients.
func (p *paramGradients[A]) finish() {
	for _, sum := range p.sums {
		p.add(sum.param.Dense(sum.data))
		p.places[sum.param.Index()] = 0
	}
	clear(p.sums)
	p.sums = p.sums[:0]
}

func (p *paramGradients[A]) reset() {
	p.finish() // A Backward that failed has left its sums.
	clear(p.grads)
	p.grads = p.grads[:0]
}

// defers reports whether the values of the running backward pass live until Reset.
func (t *Tape[A]) defers() bool { return len(t.replays) == 0 }

// paramSum returns the tape's sum for a trained parameter, and whether it holds anything yet.
func (t *Tape[A]) paramSum(n *node[A]) (sum buffer[A], add bool) {
	p, index := &t.params, n.param.Index()
	for len(p.places) <= index {
		p.places = append(p.places, 0)
	}
	add = p.places[index] > 0
	if !add {
		p.sums = append(p.sums, paramSum[A]{n.param, t.allocate(n.rows, n.cols)})
		p.places[index] = len(p.sums)
	}
	return p.sums[p.places[index]-1].buffer, add
}

// paramDense gives a parameter a gradient of its own shape.
func (t *Tape[A]) paramDense(n *node[A], g buffer[A]) {
	if !t.defers() {
		sum := t.addableGrad(n)
		rowmath.Add(sum.data, sum.data, g.data)
		return
	}
	t.memory.Retain(g.block)
	t.params.add(n.param.Dense(g.data))
}

// paramColumnSums gives a parameter of one row the sum of g's rows.
func (t *Tape[A]) paramColumnSums(n *node[A], g buffer[A]) {
	if !t.defers() {
		t.addColumnSums(n, g)
		return
	}
	t.memory.Retain(g.block)
	t.params.add(n.param.ColumnSums(matrix.View[A](g.view())))
}

// paramProduct gives a parameter the deferred gradient a·b.
func paramProduct[A Float](t *Tape[A], n *node[A], a, b factor[A]) {
	t.memory.Retain(a.block)
	t.memory.Retain(b.block)
	t.params.add(n.param.Product(matrix.View[A](a.view()), matrix.View[A](b.view())))
}

// beginRows prepares a table to get rows by sendRows, and returns the buffer
// that they are added to. It has no data if they are deferred.
func beginRows[A Float](t *Tape[A], table *node[A], sparse bool) buffer[A] {
	switch {
	case table.trained() && table.rows == 1 && t.defers():
		// A vector's first axis runs along its one row, so it gets column sums, not rows.
		t.paramColumnSums(table, buffer[A]{cols: table.cols})
	case table.trained() && table.rows != 1 && sparse:
	case table.trained() && t.defers():
		// A product of depth 0 is a dense gradient that adds nothing.
		paramProduct(t, table, factor[A]{buffer: buffer[A]{rows: table.rows}}, factor[A]{buffer: buffer[A]{cols: table.cols}})
	default:
		return t.addableGrad(table)
	}
	return buffer[A]{}
}

// sendRows adds the rows of g to those of a table's gradient that index names.
// The sum is what beginRows returned.
func sendRows[A Float](t *Tape[A], table *node[A], sum buffer[A], index []int, g buffer[A]) {
	switch {
	case len(g.data) == 0:
	case sum.data != nil:
		for i, row := range index {
			rowmath.Add(sum.row(row), sum.row(row), g.row(i))
		}
	case table.rows == 1:
		t.paramColumnSums(table, g)
	default:
		if !t.defers() {
			kept, _ := arena.Make[int](&t.memory, len(index))
			copy(kept, index)
			index = kept
		}
		t.memory.Retain(g.block)
		t.params.add(table.param.Rows(index, g.data))
	}
}
