package nn

import (
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// Pooling is a way to make one row of a sequence's rows.
type Pooling uint8

// The ways of pooling. Under PoolMax, a column's gradient goes to the first row that has its maximum.
const (
	PoolSum Pooling = iota
	PoolMean
	PoolMax
	PoolFirst
	PoolLast
)

// Pool returns a row for each sequence, of zeros for an empty one. The
// sequences lie one after another in the rows of x, and lengths cuts them.
func Pool[A Float](x Value[A], lengths []int, how Pooling) Value[A] {
	t, in := operand(x)
	if in == nil {
		return t.nothing()
	}
	if how > PoolLast {
		return t.fail(grad.ErrConfig, "there is no Pooling %d", how)
	}
	starts := holdStarts(t, "lengths", lengths, in.rows, in.cols)
	if t.err != nil || !t.reserve(len(lengths), in.cols) {
		return t.nothing()
	}
	n := t.result(pooled[A]{}, len(lengths), in.cols, in)
	n.starts, n.pooling = starts, how
	return n.compute(pooled[A]{}, len(in.data)/max(1, n.rows))
}

// holdStarts returns the row at which each sequence of a matrix starts, and then
// the end of the last. It records a mistake unless the lengths add up to its rows.
func holdStarts[A Float](t *Tape[A], name string, lengths []int, rows, cols int) []int {
	starts := holdInts(t, len(lengths)+1)
	starts[0] = 0
	for i, length := range lengths {
		if length < 0 || length > rows-starts[i] {
			t.fail(grad.ErrShape, "%s[%d] is %d, but %d rows of %d × %d are left", name, i, length, rows-starts[i], rows, cols)
			return nil
		}
		starts[i+1] = starts[i] + length
	}
	if sum := starts[len(lengths)]; sum != rows {
		t.fail(grad.ErrShape, "the %s add up to %d, and not to the rows of %d × %d", name, sum, rows, cols)
	}
	return starts
}

type pooled[A Float] struct{}

// used returns the rows of a sequence that count.
func (pooled[A]) used(n *node[A], sequence int) (first, end int) {
	first, end = n.starts[sequence], n.starts[sequence+1]
	switch n.pooling {
	case PoolFirst:
		end = min(end, first+1)
	case PoolLast:
		first = max(first, end-1)
	}
	return first, end
}

func (op pooled[A]) Forward(n *node[A], first, end int) {
	for i := first; i < end; i++ {
		x, y := n.in[0], n.row(i)
		from, to := op.used(n, i)
		if from == to {
			clear(y)
			continue
		}
		copy(y, x.row(from))
		for row := from + 1; row < to; row++ {
			if n.pooling == PoolMax {
				rowmath.Max(y, y, x.row(row))
			} else {
				rowmath.Add(y, y, x.row(row))
			}
		}
		if n.pooling == PoolMean {
			rowmath.DivBy(y, y, A(to-from))
		}
	}
}

func (op pooled[A]) Backward(t *Tape[A], n *node[A]) {
	x := n.in[0]
	dx := t.allocate(x.rows, x.cols)
	n.differentiate(op, derivatives[A]{dx}, n.rows, len(x.data)/max(1, n.rows))
	t.give(x, dx)
}

func (op pooled[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	for i := first; i < end; i++ {
		if n.pooling != PoolSum && n.pooling != PoolMean {
			clear(d[0].span(n.starts[i], n.starts[i+1]))
		}
		if n.pooling == PoolMax {
			op.deriveMax(n, &d[0], i)
			continue
		}
		from, to := op.used(n, i)
		for row := from; row < to; row++ {
			if n.pooling == PoolMean {
				rowmath.DivBy(d[0].row(row), n.grad.row(i), A(to-from))
			} else {
				copy(d[0].row(row), n.grad.row(i))
			}
		}
	}
}

// deriveMax gives each column's gradient to the first row of a sequence that has its maximum, or a NaN.
func (pooled[A]) deriveMax(n *node[A], dx *buffer[A], sequence int) {
	for col, peak := range n.row(sequence) {
		for row := n.starts[sequence]; row < n.starts[sequence+1]; row++ {
			if x := n.in[0].row(row)[col]; x == peak || math.IsNaN(float64(x)) {
				dx.row(row)[col] = n.grad.row(sequence)[col]
				break
			}
		}
	}
}
