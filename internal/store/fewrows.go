package store

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

// A step of a recommender may be three rows of 16 elements, for which filling a
// Plan costs many times the arithmetic. So Set has a short way for a few Rows,
// which gives the same entries. It reports no errors: it leaves whatever is
// unusual to the general way.

// The limits of the short way.
const (
	fewGrads  = 8
	fewValues = kernels.Block
)

// fewRows is the memory of a gradient that came the short way.
type fewRows[A Float] struct {
	entries []Entry[A]
	index   []int
	values  []A
}

// fewRowsScratch is what the short way keeps between calls.
type fewRowsScratch[A Float] struct {
	buffers [2]fewRows[A] // One may hold the contents, which a Set that fails must leave alone.
	next    uint8         // the other one
	table   keyTable
	numbers []int
	squares kernels.Op[A]
}

// SetGrads is Set for a list of gradients, under a scale of 1.
func (g *Gradients[A]) SetGrads(grads []RawGrad[A]) error {
	if len(grads) <= fewGrads && g.setFewRows(grads) {
		return nil
	}
	return g.Set(1, func(p *Plan[A]) error { return p.Append(grads) })
}

// setFewRows is the short way. If it returns false, the contents have not changed.
func (g *Gradients[A]) setFewRows(grads []RawGrad[A]) bool {
	bindings := g.params.set.bindings()
	var order [fewGrads]uint8 // of the gradients by parameter, and otherwise as they came
	rows, values := 0, 0
	for i := range grads {
		r := &grads[i]
		if r.form != rowsForm || !r.isOf(bindings) || !g.params.Has(r.def.index) || r.def.scalar ||
			len(r.values) == 0 || max(r.extraLen, r.def.row) > fewValues || len(r.values) != r.extraLen*r.def.row {
			return false
		}
		rows, values = rows+r.extraLen, values+len(r.values)
		at := i
		for ; at > 0 && grads[order[at-1]].def.index > r.def.index; at-- {
			order[at] = order[at-1]
		}
		order[at] = uint8(i)
	}
	if values > fewValues {
		return false
	}
	if g.few == nil {
		g.few = &fewRowsScratch[A]{squares: kernels.NewOp[A](kernels.OpSquares, 1)}
		g.few.table.reserve(nil, 512) // In a table that is nearly empty, branches are predictable.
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
		b, index, sums := &bindings[def.index], out.index[rows:rows], out.values[values:]
		for ; at < len(grads) && grads[order[at]].def == def; at++ {
			if index = f.add(index, sums, &grads[order[at]], b.rows); index == nil {
				return false
			}
		}
		e, n := &out.entries[entries], len(index)*def.row
		e.Size, e.Width, e.Index, e.Param, e.Values = b.Size, def.row, slices.Clip(index), def.index, sums[:n:n]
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
func (b *fewRows[A]) holds(r *RawGrad[A]) bool {
	return mem.RangeOf(b.values).Overlaps(mem.RangeOf(r.values)) || mem.RangeOf(b.index).Contains(r.indexStart())
}

// add adds a gradient to the rows that index and sums hold, and returns the index
// with its new rows appended. That is nil if a row is not below count.
func (f *fewRowsScratch[A]) add(index []int, sums []A, r *RawGrad[A], count int) []int {
	keys, ok := r.indexAsInts(f.numbers[:0])
	for _, key := range keys {
		ok = ok && uint(key) < uint(count)
	}
	if !ok {
		return nil
	}
	numbers, known, width := f.numbers[:len(keys)], len(index), r.def.row
	if index = f.table.extend(index, numbers, keys); len(index) == known+len(keys) {
		copy(sums[known*width:], r.values)
		return index
	}
	for i, number := range numbers {
		sum, row := sums[number*width:][:width], r.values[i*width:][:width]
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
