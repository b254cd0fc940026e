package store

import (
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/store/keytable"
)

// runsAtOnce is the runs that are numbered, started and added together, few
// enough for the new ones to still be in cache when they are added to.
const runsAtOnce = 512

// Rows is a sparse sum for one parameter: one run for each distinct index, in
// the order in which they first came. The zero value is empty.
type Rows[A Float] struct {
	width  int
	size   int // the part of a run that lies beyond this is padding
	index  []int
	table  keytable.Table // of index
	values []A

	numbers []int // scratch
	op      kernels.Op[A]
	call    kernels.Call[A]
}

// Reset empties the sum, and gives it a width and a size.
func (r *Rows[A]) Reset(width, size int) {
	r.width, r.size, r.index, r.values = width, size, r.index[:0], r.values[:0]
}

// Entry returns the sum.
func (r *Rows[A]) Entry(param int) Entry[A] {
	return Entry[A]{Runs: kernels.Runs{Size: r.size, Width: r.width, Index: r.index}, Param: param, Values: r.values}
}

// add adds factor times a sparse entry, whose index may repeat.
func (r *Rows[A]) add(e *Entry[A], factor A) {
	if e.Width != r.width || e.Size != r.size {
		r.makeRoomFor(e)
	}
	if e.Width == r.width {
		for at := 0; at < len(e.Index); at += runsAtOnce {
			r.addRuns(e.Index[at:min(at+runsAtOnce, len(e.Index))], e.Values[at*r.width:], factor)
		}
	} else {
		for run := range e.Index {
			r.numbers = appendParts(r.numbers[:0], &e.Runs, run, r.width)
			r.addRuns(r.numbers, e.Values[run*e.Width:], factor)
		}
	}
	if inside := r.size % r.width; inside != 0 {
		if run := r.table.Find(r.index, r.size/r.width); run >= 0 {
			clear(r.values[run*r.width:][inside:r.width])
		}
	}
}

// makeRoomFor gives the sum a width that divides that of e, and a size that covers it.
func (r *Rows[A]) makeRoomFor(e *Entry[A]) {
	width := gcd(r.width, e.Width)
	if r.size != e.Size {
		// The parameter has grown, and the older padding must not become part of it.
		width = gcd(width, min(r.size, e.Size))
	}
	if width < r.width {
		r.cut(width)
	}
	r.size = max(r.size, e.Size)
}

// appendParts appends the indexes that a run has at a width that divides its own.
func appendParts(index []int, runs *kernels.Runs, run, width int) []int {
	offset, n := runs.At(run)
	for i := range kernels.CeilDiv(n, width) {
		index = append(index, offset/width+i)
	}
	return index
}

// cut changes the width to one that divides it. Values move only where parts
// that were all padding drop out.
func (r *Rows[A]) cut(width int) {
	old, index := r.Entry(0), r.numbers[:0]
	for run := range old.Index {
		start := len(index) * width
		index = appendParts(index, &old.Runs, run, width)
		copy(r.values[start:len(index)*width], old.Values[run*old.Width:])
	}
	r.Reset(width, r.size)
	r.index = r.table.Extend(r.index, index, index)
	r.values, r.numbers = r.values[:len(index)*width], index
}

// addRuns adds a run of values for each index. The index may be r.numbers.
func (r *Rows[A]) addRuns(index []int, values []A, factor A) {
	values = values[:len(index)*r.width]
	fresh := r.open(index)
	if len(fresh) == len(values) { // Every run is new, so they lie in the order of values.
		kernels.Copy(fresh, values, factor)
		return
	}
	kernels.Fill(fresh, negativeZero[A]())
	r.op = kernels.NewOp(kernels.OpAdd, factor)
	r.call.Bind(&r.op, kernels.Runs{Size: len(r.values), Width: r.width, Index: r.numbers}, values, r.values)
	r.call.Run()
	r.call = kernels.Call[A]{}
}

// open puts the number of each index's run in r.numbers, and returns the values
// of the runs that are new, for the caller to initialize.
func (r *Rows[A]) open(index []int) (fresh []A) {
	before := len(r.values)
	r.numbers = slices.Grow(r.numbers[:0], len(index))[:len(index)]
	r.index = r.table.Extend(r.index, r.numbers, index)
	r.values = mem.Grown(r.values, len(r.index)*r.width)
	return r.values[before:]
}

// Regroup makes the sum a copy of e in runs of another width, with zeros where
// e covers only part of a run.
func (r *Rows[A]) Regroup(e *Entry[A], width int) {
	r.Reset(width, e.Size)
	for run := range e.Index {
		for offset, values := e.Run(run); len(values) > 0; {
			kernels.Fill(r.open([]int{offset / width}), negativeZero[A]())
			n := copy(r.values[r.numbers[0]*width:][offset%width:width], values)
			offset, values = offset+n, values[n:]
		}
	}
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
