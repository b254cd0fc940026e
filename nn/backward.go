package nn

import (
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/gemm"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// Backward returns the gradient of the sum of loss.Terms, for the trained
// parameters that it depends on. The gradients are valid until Reset. They are
// marked as Summed, so acc.Add(loss.Weight, grads...) is right under every
// [grad.Mode]. It returns [Tape.Err], if there is one.
//
// Without dropout or Recompute, and if each parameter is used once, any split of
// a batch into micro-batches gives the same bits.
func (t *Tape[A]) Backward(loss Loss[A]) ([]grad.Grad[A], error) { return t.backward(loss, false) }

// BackwardAndFree is [Tape.Backward] in less memory: gradients take the place of
// the values that it has finished with. Those values are stale afterwards, unless
// their Data had been asked for. The Trainer uses it.
func (t *Tape[A]) BackwardAndFree(loss Loss[A]) ([]grad.Grad[A], error) {
	return t.backward(loss, true)
}

func (t *Tape[A]) backward(loss Loss[A], free bool) ([]grad.Grad[A], error) {
	switch {
	case t.Check(loss) != nil:
	case !t.Training():
		t.fail(grad.ErrConfig, "the tape is for inference, since NewTape got no parameters")
	case t.freed:
		t.fail(errStale{}, "BackwardAndFree has freed the values of this forward pass")
	case t.scopes > 0:
		t.fail(grad.ErrConfig, "it cannot run inside Recompute")
	}
	if err := t.Err(); err != nil {
		return nil, err
	}
	for _, n := range t.nodes {
		n.hasGrad = false // A Variable may have one from an earlier call.
	}
	first, terms := len(t.params.grads), loss.Terms.node
	ones := t.allocate(terms.rows, terms.cols)
	kernels.Fill(ones.data, 1)
	t.give(terms, ones)
	t.freed = free
	t.propagate(0, free)
	if t.err != nil {
		return nil, t.err
	}
	t.params.finish()
	return slices.Clip(t.params.grads[first:]), nil
}

// Check returns [Tape.Err], after it has looked for a mistake in a loss: terms
// that are not on this tape, or a weight that is negative or not finite. Call it
// where you read a loss without calling Backward.
func (t *Tape[A]) Check(loss Loss[A]) error {
	t.admit(loss.Terms)
	if !isAmount(loss.Weight) {
		t.fail(grad.ErrConfig, "a loss's Weight must be finite and not negative, got %v", loss.Weight)
	}
	return t.Err()
}

// propagate passes gradients down the tape, from its last node to the one at first.
func (t *Tape[A]) propagate(first int, free bool) {
	for i := len(t.nodes) - 1; i >= first && t.err == nil; i-- {
		n := t.nodes[i]
		switch {
		case n.op != nil && n.hasGrad:
			n.op.Backward(t, n)
			t.release(n.grad)
			n.hasGrad = false
		case n.variable && !n.hasGrad:
			n.grad, n.hasGrad = t.zeros(n.rows, n.cols), true
		}
		if free {
			t.free(n)
		}
	}
}

// free gives up the memory of a node that no later one needs any more. What a
// deferred gradient or the user reads has another holder, and stays.
func (t *Tape[A]) free(n *node[A]) {
	if n.block != 0 && !n.exposed {
		n.serial = 0
	}
	if !n.ownsData {
		return
	}
	t.release(n.buffer)
	if n.saved.block != n.block {
		t.release(n.saved)
	}
	n.ownsData = false
}

// expose keeps a node's data from BackwardAndFree, because others may read it. That frees nothing inside Recompute.
func (t *Tape[A]) expose(n *node[A]) {
	if !n.exposed && t.Training() && (t.scopes == 0 || n.place < t.outermost) {
		t.memory.Retain(n.block)
		n.exposed = true
	}
}

// send adds g to the gradient of a node, if that is wanted. If the node was
// repeated to g's shape, g is summed to the node's. Nothing is copied: the node
// may become a holder of g, and whoever writes to a gradient first asks whether
// it has others.
func (t *Tape[A]) send(n *node[A], g buffer[A]) {
	switch {
	case !n.wanted():
	case n.cols != g.cols:
		t.give(n, t.rowSums(g))
	case n.rows == 1 && n.trained():
		t.paramColumnSums(n, g)
	case n.rows != g.rows:
		t.addColumnSums(n, g)
	case n.trained():
		t.paramDense(n, g)
	case !n.hasGrad:
		t.memory.Retain(g.block)
		n.grad, n.hasGrad = g, true
	default:
		sum := t.overwritable(n.grad)
		n.differentiate(gradientSum[A]{}, derivatives[A]{sum, g}, n.rows, n.cols)
		t.release(n.grad)
		n.grad = sum
	}
}

// give is send for a gradient that the caller has finished with.
func (t *Tape[A]) give(n *node[A], g buffer[A]) {
	t.send(n, g)
	t.release(g)
}

// gradientSum puts the sum of a node's gradient and d[1] in d[0].
type gradientSum[A Float] struct{}

func (gradientSum[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	rowmath.Add(d[0].span(first, end), n.grad.span(first, end), d[1].span(first, end))
}

// rowSums returns the sum of each row, for the caller to release.
func (t *Tape[A]) rowSums(g buffer[A]) buffer[A] {
	sums := t.allocate(g.rows, 1)
	for i := range sums.data {
		sums.data[i] = A(rowmath.Sum(g.row(i)))
	}
	return sums
}

// writableGrad returns a node's gradient for the caller to add to, or if add is
// false, to fill in. For a parameter it is a sum that the tape keeps.
func (t *Tape[A]) writableGrad(n *node[A]) (g buffer[A], add bool) {
	switch {
	case n.trained():
		return t.paramSum(n)
	case !n.hasGrad:
		n.grad, n.hasGrad = t.allocate(n.rows, n.cols), true
		return n.grad, false
	case t.memory.Shared(n.grad.block):
		own := t.allocate(n.rows, n.cols)
		n.differentiate(gradientCopy[A]{}, derivatives[A]{own}, n.rows, n.cols)
		t.release(n.grad)
		n.grad = own
	}
	return n.grad, true
}

// addColumnSums adds the sum of g's rows to the gradient of a node of one row. It defers nothing.
func (t *Tape[A]) addColumnSums(n *node[A], g buffer[A]) {
	sum, add := t.writableGrad(n)
	gemm.ColumnSums(sum.data, g.view(), gemm.Options{Add: add, Workers: t.workers})
}

// gradientCopy copies a node's gradient to d[0].
type gradientCopy[A Float] struct{}

func (gradientCopy[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	copy(d[0].span(first, end), n.grad.span(first, end))
}

// addableGrad is writableGrad for a caller that always adds.
func (t *Tape[A]) addableGrad(n *node[A]) buffer[A] {
	g, add := t.writableGrad(n)
	if !add {
		clear(g.data)
	}
	return g
}

// factor is a matrix, or its transpose, as one side of a product.
type factor[A Float] struct {
	buffer[A]
	transposed bool
}

func (f *factor[A]) view() gemm.View[A] {
	if f.transposed {
		return f.buffer.view().T()
	}
	return f.buffer.view()
}

// sendProduct adds a·b to the gradient of a node, if that is wanted.
func sendProduct[A Float](t *Tape[A], n *node[A], a, b factor[A]) {
	switch {
	case !n.wanted():
	case n.trained() && t.defers():
		paramProduct(t, n, a, b)
	default:
		addProduct(t, n, a, b)
	}
}

// addProduct adds a·b to the gradient of a node. It defers nothing.
func addProduct[A Float](t *Tape[A], n *node[A], a, b factor[A]) {
	g, add := t.writableGrad(n)
	gemm.Multiply(g.view(), a.view(), b.view(), gemm.Options{Add: add, Workers: t.workers})
}
