package nn

import (
	"golang.org/x/exp/constraints"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// LookupOptions says what gradient a table gets.
type LookupOptions struct {
	_ [0]func()

	// Sparse gives a parameter a gradient for only the rows that were used, so
	// that a step costs only those. Otherwise it is dense to an optimizer, as in
	// PyTorch: momentum and decay move the other rows too.
	Sparse bool

	// With HasPadding, the row Padding gets no gradient.
	HasPadding bool
	Padding    int
}

// pads reports whether a row is the padding row.
func (o *LookupOptions) pads(row int) bool { return o.HasPadding && row == o.Padding }

// Gather returns the rows of x that index names, in that order. They may repeat.
// It is PyTorch's index_select.
func Gather[A Float, I constraints.Integer](x Value[A], index []I) Value[A] {
	return Lookup(x, index, LookupOptions{})
}

// Lookup is [Gather] with options, for a table of embeddings.
func Lookup[A Float, I constraints.Integer](table Value[A], ids []I, o LookupOptions) Value[A] {
	t, ok := begin(table)
	if !ok {
		return t.nothing()
	}
	n := recordLookup(t, lookup[A]{}, table.node, holdIndex(t, ids, table.node, false), len(ids), o)
	if n == nil {
		return t.nothing()
	}
	return n.compute(lookup[A]{}, n.cols)
}

// holdIndex copies an index of a node's rows to the tape, or with targets one of
// its columns, in which [Ignore] is allowed. It records the first that is out of range.
func holdIndex[A Float, I constraints.Integer](t *Tape[A], index []I, of *node[A], targets bool) []int {
	held, limit, axis := holdInts(t, len(index)), of.rows, "row"
	if targets {
		limit, axis = of.cols, "column"
	}
	for at, i := range index {
		held[at] = int(i)
		inRange, ignored := i >= 0 && uint64(i) < uint64(limit), targets && i < 0 && int64(i) == Ignore
		if !inRange && !ignored {
			t.fail(grad.ErrShape, "the index %d at position %d is no %s of %s", i, at, axis, of.shape())
			break
		}
	}
	return held
}

// recordLookup records an operation that reads rows of a table. It returns nil after a mistake.
func recordLookup[A Float](t *Tape[A], op operation[A], table *node[A], index []int, rows int, o LookupOptions) *node[A] {
	if o.HasPadding && (o.Padding < 0 || o.Padding >= table.rows) {
		t.fail(grad.ErrShape, "the padding row %d is no row of %s", o.Padding, table.shape())
	}
	if t.err != nil || !t.reserve(rows, table.cols) {
		return nil
	}
	n := t.result(op, rows, table.cols, table)
	n.index, n.lookup = index, o
	return n
}

type lookup[A Float] struct{}

func (lookup[A]) Forward(n *node[A], first, end int) {
	for i := first; i < end; i++ {
		n.in[0].copyRow(n.row(i), n.index[i])
	}
}

// Backward sends each run of rows between two uses of the padding row.
func (lookup[A]) Backward(t *Tape[A], n *node[A]) {
	table, first := n.in[0], 0
	sum := beginRows(t, table, n.lookup.Sparse)
	for end := range n.rows + 1 {
		if end == n.rows || n.lookup.pads(n.index[end]) {
			sendRows(t, table, sum, n.index[first:end], n.grad.part(first, end))
			first = end + 1
		}
	}
}

// Bag returns the sum or the mean of each bag's rows of a table. The bags lie one
// after another in ids, and lengths cuts them. It is PyTorch's embedding_bag: it
// copies no row for each id, and leaves the padding row out, of a mean's count too.
func Bag[A Float, I constraints.Integer](table Value[A], ids []I, lengths []int, how Pooling, o LookupOptions) Value[A] {
	t, in := operand(table)
	if in == nil {
		return t.nothing()
	}
	if how != PoolSum && how != PoolMean {
		return t.fail(grad.ErrConfig, "a bag takes PoolSum or PoolMean, got the Pooling %d", how)
	}
	starts := holdStarts(t, "lengths", lengths, len(ids), 1)
	n := recordLookup(t, bag[A]{}, in, holdIndex(t, ids, in, false), len(lengths), o)
	if n == nil {
		return t.nothing()
	}
	n.starts, n.pooling = starts, how
	return n.compute(bag[A]{}, n.cols*(1+len(ids)/max(1, n.rows)))
}

type bag[A Float] struct{}

// divisor returns what the sum of a bag is divided by.
func (bag[A]) divisor(n *node[A], i int) A {
	count := 0
	for _, id := range n.index[n.starts[i]:n.starts[i+1]] {
		if !n.lookup.pads(id) {
			count++
		}
	}
	return A(max(1, count))
}

func (op bag[A]) Forward(n *node[A], first, end int) {
	for i := first; i < end; i++ {
		sum := n.row(i)
		clear(sum)
		for _, id := range n.index[n.starts[i]:n.starts[i+1]] {
			if !n.lookup.pads(id) {
				rowmath.Add(sum, sum, n.in[0].row(id))
			}
		}
		if n.pooling == PoolMean {
			rowmath.DivBy(sum, sum, op.divisor(n, i))
		}
	}
}

// Backward sends each id its bag's one row of the gradient.
func (op bag[A]) Backward(t *Tape[A], n *node[A]) {
	table, g := n.in[0], n.grad
	if n.pooling == PoolMean {
		g = t.overwritable(n.grad)
		defer t.release(g)
		n.differentiate(op, derivatives[A]{g}, n.rows, n.cols)
	}
	sum := beginRows(t, table, n.lookup.Sparse)
	for i := range n.rows {
		for at := n.starts[i]; at < n.starts[i+1]; at++ {
			if !n.lookup.pads(n.index[at]) {
				sendRows(t, table, sum, n.index[at:at+1], g.part(i, i+1))
			}
		}
	}
}

func (op bag[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	for i := first; i < end; i++ {
		rowmath.DivBy(d[0].row(i), n.grad.row(i), op.divisor(n, i))
	}
}
