package store

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/store/keytable"
)

// A step of a recommender may be three rows of 16 elements, for which filling a
// Plan costs many times the arithmetic. So Set has a fast path for a few Rows,
// which gives the same entries. It reports no errors: it leaves anything else
// to the general path.

// The limits of the fast path.
const (
	fewGrads  = 8
	fewValues = kernels.Block
)

// fewRows is the memory of a gradient that took the fast path.
type fewRows[A Float] struct {
	entries []Entry[A]
	index   []int
	values  []A
}

// fewRowsScratch is what the fast path keeps between calls.
type fewRowsScratch[A Float] struct {
	buffers [2]fewRows[A] // One may hold the contents, which a Set that fails must leave alone.
	next    uint8         // the other one
	table   keytable.Table
	numbers []int
	squares kernels.Op[A]
}

func (g *gradients[A]) setGrads(grads []RawGrad) error {
	if g.params != nil && len(grads) <= fewGrads && g.setFewRows(grads) {
		return nil
	}
	return g.set(1, func(p Plan) error { return p.Append(grads) })
}

// setFewRows is the fast path. If it returns false, the contents have not changed.
func (g *gradients[A]) setFewRows(grads []RawGrad) bool {
	bindings := g.params.Bindings()
	var order [fewGrads]uint8 // of the gradients by parameter, and otherwise as they came
	rows, values := 0, 0
	for i := range grads {
		r := &grads[i]
		if r.form != rowsForm || !r.def.In(bindings) || !g.params.Has(r.def.Index) || r.def.Scalar ||
			r.values.Len == 0 || max(r.extraLen, r.def.Row) > fewValues || r.values.Len != r.extraLen*r.def.Row {
			return false
		}
		rows, values = rows+r.extraLen, values+r.values.Len
		at := i
		for ; at > 0 && grads[order[at-1]].def.Index > r.def.Index; at-- {
			order[at] = order[at-1]
		}
		order[at] = uint8(i)
	}
	if values > fewValues {
		return false
	}
	if g.few == nil {
		g.few = &fewRowsScratch[A]{squares: kernels.NewOp[A](kernels.OpSquares, 1)}
		g.few.table.Reserve(nil, 512) // In a table that is nearly empty, branches are predictable.
	}
	f := g.few
	out := &f.buffers[f.next&1]
	if len(out.index) < rows || len(out.values) < values || len(out.entries) < len(grads) {
		f.reserve(rows, values)
	}
	for i := range grads {
		if out.holds(&grads[i]) {
			return false
		}
	}

	entries, total := 0, 0.0
	rows, values = 0, 0
	for at := 0; at < len(grads); entries++ {
		def := grads[order[at]].def
		b, index, sums := &bindings[def.Index], out.index[rows:rows], out.values[values:]
		for ; at < len(grads) && grads[order[at]].def == def; at++ {
			index = f.add(index, sums, &grads[order[at]], b.Rows())
			if index == nil {
				return false
			}
		}
		e, n := &out.entries[entries], len(index)*def.Row
		e.Size, e.Width, e.Index, e.Param, e.Values = b.Size, def.Row, slices.Clip(index), def.Index, sums[:n:n]
		e.Squares, e.Measured = kernels.RunOnBlock(&f.squares, sums[:n]), true
		rows, values, total = rows+len(index), values+n, total+e.Squares
	}
	if !(total <= math.MaxFloat64) || Rescaling[A](total) != 0 {
		return false
	}
	f.next++
	g.replace(out.entries[:entries], norm{root: math.Sqrt(total)}, 1, 1)
	return true
}

// reserve makes room in both buffers, so that one call warms them. The contents keep their old memory.
func (f *fewRowsScratch[A]) reserve(rows, values int) {
	rows, values = max(rows+rows/2, len(f.numbers)), max(values+values/2, len(f.buffers[0].values))
	for i := range f.buffers {
		f.buffers[i] = fewRows[A]{make([]Entry[A], fewGrads), make([]int, rows), mem.Aligned[A](values)}
	}
	f.numbers = make([]int, rows)
}

// holds reports whether a gradient lies in this memory, as one from an earlier Set may.
func (b *fewRows[A]) holds(r *RawGrad) bool {
	return mem.RangeOf(b.values).Overlaps(mem.RangeOf(mem.Typed[A](r.values))) || mem.RangeOf(b.index).Contains(r.indexStart())
}

// add adds a gradient to the rows that index and sums hold, and returns the index
// with its new rows appended. That is nil if a row is not below count.
func (f *fewRowsScratch[A]) add(index []int, sums []A, r *RawGrad, count int) []int {
	scratch, values := f.numbers[:0], mem.Typed[A](r.values)
	keys, err := r.indexAsInts(&scratch)
	ok := err == nil
	for _, key := range keys {
		ok = ok && uint(key) < uint(count)
	}
	if !ok {
		return nil
	}
	numbers, known, width := f.numbers[:len(keys)], len(index), r.def.Row
	index = f.table.Extend(index, numbers, keys)
	if len(index) == known+len(keys) {
		copy(sums[known*width:], values)
		return index
	}
	for i, number := range numbers {
		sum, row := sums[number*width:][:width], values[i*width:][:width]
		if number == known {
			copy(sum, row)
			known++
			continue
		}
		for j, x := range row {
			sum[j] += x
		}
	}
	return index
}
