package nn

import (
	"cmp"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/attention"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// AttentionOptions says how [Attention] cuts its columns into heads, and which keys a query sees.
type AttentionOptions struct {
	_     [0]func()
	Heads int

	// KeyHeads is the heads of the keys and values, and divides Heads. Neighbouring
	// heads of the queries share one. 0 means Heads.
	KeyHeads int

	// Causal hides the keys that come after a query.
	Causal bool

	// Window, under Causal, is how many keys a query sees, its own included. 0 means all.
	Window int

	// KeyLengths cuts the keys and values into sequences, and nil means the
	// queries' lengths. Under Causal the last query lines up with the last key.
	KeyLengths []int

	// Dropout is the rate at which a query's weights are dropped.
	Dropout float64
}

// Attention is scaled dot-product attention within each sequence. The sequences
// lie one after another in the rows, and lengths cuts them. A query with nothing
// to attend to gives zeros. Its memory grows with the length, and not with its square.
func Attention[A Float](q, k, v Value[A], lengths []int, o AttentionOptions) Value[A] {
	t, ok := begin(q, k, v)
	if !ok {
		return t.nothing()
	}
	queries, keys, values := t.unpacked(q.node), t.unpacked(k.node), t.unpacked(v.node)
	l := attention.Layout{Heads: o.Heads, KeyHeads: cmp.Or(o.KeyHeads, o.Heads), Causal: o.Causal, Window: o.Window}
	checkHeads(t, &l, queries, keys, values)
	checkRate(t, o.Dropout)
	l.QueryStarts = holdStarts(t, "lengths", lengths, queries.rows, queries.cols)
	switch {
	case o.KeyLengths == nil:
		l.KeyStarts = holdStarts(t, "lengths", lengths, keys.rows, keys.cols)
	case len(o.KeyLengths) != len(lengths):
		t.fail(grad.ErrShape, "there are %d lengths but %d KeyLengths", len(lengths), len(o.KeyLengths))
	default:
		l.KeyStarts = holdStarts(t, "KeyLengths", o.KeyLengths, keys.rows, keys.cols)
	}
	if t.err != nil {
		return t.nothing()
	}
	l.Width, l.ValueWidth = queries.cols/l.Heads, values.cols/l.KeyHeads
	l.Dropout, l.Seed = drawMask(t, o.Dropout)
	if !t.reserve(queries.rows, l.Heads*l.ValueWidth) {
		return t.nothing()
	}
	n := t.result(attended[A]{}, queries.rows, l.Heads*l.ValueWidth, queries, keys, values)
	n.attention = l
	if len(n.data) > 0 {
		attentionRunner(t).Run(&n.attention, attention.Operands[A]{Q: queries.data, K: keys.data, V: values.data, Out: n.data}, false, &t.memory, t.workers)
	}
	return n.value()
}

func checkHeads[A Float](t *Tape[A], l *attention.Layout, q, k, v *node[A]) {
	switch {
	case l.Heads < 1 || l.KeyHeads < 1 || l.Heads%l.KeyHeads != 0:
		t.fail(grad.ErrConfig, "Heads must be at least 1 and a multiple of KeyHeads, got %d and %d", l.Heads, l.KeyHeads)
	case l.Window < 0 || l.Window > 0 && !l.Causal:
		t.fail(grad.ErrConfig, "a Window must be above 0 and needs Causal, got %d", l.Window)
	case q.cols%l.Heads != 0 || k.cols != q.cols/l.Heads*l.KeyHeads || v.cols%l.KeyHeads != 0 || k.rows != v.rows:
		t.fail(grad.ErrShape, "queries of %s, keys of %s and values of %s do not make %d heads and %d key heads",
			q.shape(), k.shape(), v.shape(), l.Heads, l.KeyHeads)
	}
}

// attentionRunner returns the tape's runner. The tape does not name its type, so
// that a program without attention does not compile it.
func attentionRunner[A Float](t *Tape[A]) *attention.Runner[A] {
	if t.attention == nil {
		t.attention = new(attention.Runner[A])
	}
	return t.attention.(*attention.Runner[A])
}

type attended[A Float] struct{}

func (op attended[A]) Backward(t *Tape[A], n *node[A]) {
	l, q, k, v := &n.attention, n.in[0], n.in[1], n.in[2]
	var d [3]buffer[A]
	for i, width := range [3]int{l.Width, l.Width, l.ValueWidth} {
		if n.in[i].needsGrad {
			d[i] = t.allocate(n.in[i].rows, l.Heads*width)
		}
	}
	attentionRunner(t).Run(l, attention.Operands[A]{
		Q: q.data, K: k.data, V: v.data, Out: n.grad.data, DQ: d[0].data, DK: d[1].data, DV: d[2].data,
	}, true, &t.memory, t.workers)
	for i, in := range n.in {
		if in.needsGrad && d[i].cols != in.cols {
			shared := t.allocate(in.rows, in.cols)
			n.differentiate(op, derivatives[A]{shared, d[i]}, in.rows, d[i].cols)
			t.release(d[i])
			d[i] = shared
		}
		t.give(in, d[i])
	}
}

// Derive adds up the heads of d[1] that share a key head, into d[0].
func (attended[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	group, width := n.attention.Heads/n.attention.KeyHeads, d[0].cols/n.attention.KeyHeads
	sums, heads := d[0].span(first, end), d[1].span(first, end)
	for ; len(sums) > 0; sums, heads = sums[width:], heads[group*width:] {
		sum := sums[:width]
		copy(sum, heads)
		for head := 1; head < group; head++ {
			rowmath.Add(sum, sum, heads[head*width:][:width])
		}
	}
}
