package nn

import "github.com/gradfold/gradfold/grad"

// Operation is an operation of your own, for [Apply]. Check it with [CheckGradient].
// Its methods read the values in, and apply no other operations.
type Operation[A Float] interface {
	// Forward writes the result to out, which holds zeros.
	Forward(out []A, in []Value[A])

	// Backward writes to dIn[i] the gradient of in[i], given dOut, that of the
	// result. dIn[i] holds zeros, or is nil if that gradient is not needed. It
	// must not change dOut or out.
	Backward(dIn [][]A, dOut, out []A, in []Value[A])
}

// Apply runs op on at least one value, for a result of rows × cols. The tape keeps op until Reset.
func Apply[A Float](op Operation[A], rows, cols int, in ...Value[A]) Value[A] {
	t, ok := begin(in...)
	if op == nil {
		return t.fail(grad.ErrConfig, "the Operation is nil")
	}
	if !ok {
		return t.nothing()
	}
	n := resultOfAll(t, custom[A]{}, rows, cols, in)
	if n == nil {
		return t.nothing()
	}
	n.custom = op
	clear(n.data)
	op.Forward(n.data, t.arguments.of(n))
	if t.err != nil {
		return t.nothing()
	}
	return n.value()
}

// arguments is the memory of the slices that an Operation gets.
type arguments[A Float] struct {
	values  []Value[A]
	buffers []buffer[A]
	slices  [][]A
}

func (a *arguments[A]) of(n *node[A]) []Value[A] {
	a.values = a.values[:0]
	for _, in := range n.in {
		a.values = append(a.values, in.value())
	}
	return a.values
}

type custom[A Float] struct{}

func (custom[A]) Backward(t *Tape[A], n *node[A]) {
	a := &t.arguments
	a.buffers, a.slices = a.buffers[:0], a.slices[:0]
	for _, in := range n.in {
		var d buffer[A]
		if in.needsGrad {
			d = t.zeros(in.rows, in.cols)
		}
		a.buffers, a.slices = append(a.buffers, d), append(a.slices, d.data)
	}
	n.custom.Backward(a.slices, n.grad.data, n.data, a.of(n))
	for i, in := range n.in {
		t.give(in, a.buffers[i])
	}
}
