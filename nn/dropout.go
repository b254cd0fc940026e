package nn

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/attention"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// Dropout sets each element to 0 with a probability from 0 to 1, and divides the
// others by 1 − rate. The mask follows from the seed of the tape's Reset and the
// number of masks that it has drawn since. For inference it returns x.
func Dropout[A Float](x Value[A], rate float64) Value[A] {
	t, in := operand(x)
	checkRate(t, rate)
	if t.Err() != nil {
		return t.nothing()
	}
	rate, mask := drawMask(t, rate)
	if rate == 0 {
		return x
	}
	n := t.result(dropout[A]{}, in.rows, in.cols, in)
	n.number, n.mask = rate, mask
	return n.compute(dropout[A]{}, n.cols)
}

func checkRate[A Float](t *Tape[A], rate float64) {
	if !(rate >= 0 && rate <= 1) {
		t.fail(grad.ErrConfig, "a dropout rate must be from 0 to 1, got %v", rate)
	}
}

// drawMask returns the rate that applies on this tape, and unless that is 0, the key of a new mask.
func drawMask[A Float](t *Tape[A], rate float64) (applied float64, key uint64) {
	if rate == 0 || !t.Training() {
		return 0, 0
	}
	t.masks++
	return rate, attention.MaskKey(t.seed, t.masks)
}

type dropout[A Float] struct{}

func (dropout[A]) Forward(n *node[A], first, end int) {
	rowmath.Dropout(n.span(first, end), n.in[0].span(first, end), n.number, n.mask, uint32(first*n.cols))
}

func (op dropout[A]) Backward(t *Tape[A], n *node[A]) { deriveRows(t, op, n, n.cols, true) }

func (dropout[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	rowmath.Dropout(d[0].span(first, end), n.grad.span(first, end), n.number, n.mask, uint32(first*n.cols))
}
