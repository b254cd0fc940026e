package nn

import "github.com/gradfold/gradfold/internal/rowmath"

// Loss is terms to be summed, and the number of samples or tokens that they are
// a mean over. The Trainer and the accumulator divide by the sum of the weights
// of a whole window, so micro-batches of any sizes give the mean of the batch.
type Loss[A Float] struct {
	_      [0]func()
	Terms  Value[A]
	Weight float64
}

// Mean returns the sum of the terms over Weight, or 0 if Weight is 0.
func (l Loss[A]) Mean() float64 {
	terms := l.Terms.Data()
	if l.Weight == 0 {
		return 0
	}
	return rowmath.Sum(terms) / l.Weight
}

// Plus returns a loss with more terms, of any shape, over the same Weight.
func (l Loss[A]) Plus(terms Value[A]) Loss[A] {
	t, own, more := operands(l.Terms, terms)
	if own == nil {
		return Loss[A]{Terms: t.nothing()}
	}
	all := Stack(Reshape(own.value(), len(own.data), 1), Reshape(more.value(), len(more.data), 1))
	return Loss[A]{Terms: all, Weight: l.Weight}
}

// SquaredError has a term (got − want)² for each element of two values of one shape, and Weight counts them.
func SquaredError[A Float](got, want Value[A]) Loss[A] {
	t, x, y := operands(got, want)
	if x == nil || !checkAlike(t, x, y) {
		return Loss[A]{Terms: t.nothing()}
	}
	difference := Sub(got, want)
	return Loss[A]{Terms: Mul(difference, difference), Weight: float64(len(x.data))}
}

// BinaryCrossEntropy has a term for each element of logits, against the
// probability in targets, which has the same shape. Weight counts the elements.
// It is PyTorch's binary_cross_entropy_with_logits.
func BinaryCrossEntropy[A Float](logits, targets Value[A]) Loss[A] {
	t, x, y := operands(logits, targets)
	if x == nil || !checkAlike(t, x, y) {
		return Loss[A]{Terms: t.nothing()}
	}
	n := t.result(binaryCrossEntropy[A]{}, x.rows, x.cols, x, y)
	return Loss[A]{Terms: n.compute(binaryCrossEntropy[A]{}, n.cols), Weight: float64(len(x.data))}
}

type binaryCrossEntropy[A Float] struct{}

func (binaryCrossEntropy[A]) Forward(n *node[A], first, end int) {
	rowmath.BinaryCrossEntropy(n.span(first, end), n.in[0].span(first, end), n.in[1].span(first, end))
}

func (op binaryCrossEntropy[A]) Backward(t *Tape[A], n *node[A]) { deriveRows(t, op, n, n.cols, false) }

func (binaryCrossEntropy[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	dy, logits := n.grad.span(first, end), n.in[0].span(first, end)
	if n.in[0].needsGrad {
		rowmath.BinaryCrossEntropyBackward(d[0].span(first, end), dy, logits, n.in[1].span(first, end))
	}
	if n.in[1].needsGrad {
		dTargets := d[1].span(first, end)
		rowmath.Mul(dTargets, dy, logits)
		rowmath.Scale(dTargets, dTargets, -1)
	}
}
