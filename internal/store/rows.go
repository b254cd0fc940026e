package store

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

// rowsPerTurn is the runs that are numbered, started and added together, few
// enough for the new ones to still be in cache when they are added to.
const rowsPerTurn = 512

// Rows is a sparse sum for one parameter: one run for each distinct index, in
// the order in which they first came. The zero value is empty.
type Rows[A Float] struct {
	width  int
	size   int // beyond which a run is padding
	slots  slots
	values []A

	turn []int
	op   kernels.Op[A]
	call kernels.Call[A]
}

// Reset empties the sum, and gives it a width and a size.
func (r *Rows[A]) Reset(width, size int) {
	r.slots.reset()
	r.width, r.size, r.values = width, size, r.values[:0]
}

// Entry returns the sum.
func (r *Rows[A]) Entry(param int) Entry[A] {
	return Entry[A]{Runs: kernels.Runs{Size: r.size, Width: r.width, Index: r.slots.keys}, Param: param, Values: r.values}
}

// add adds factor times a sparse entry, whose index may repeat.
func (r *Rows[A]) add(e *Entry[A], factor A) {
	width := gcd(r.width, e.Width)
	if r.size != e.Size {
		// The parameter has grown, and the older padding must not become part of it.
		width = gcd(width, min(r.size, e.Size))
	}
	if width < r.width {
		r.cut(width)
	}
	r.size = max(r.size, e.Size)
	r.op = kernels.NewOp(kernels.OpAdd, factor)
	if e.Width == r.width {
		for at := 0; at < len(e.Index); at += rowsPerTurn {
			r.turn = append(r.turn[:0], e.Index[at:min(at+rowsPerTurn, len(e.Index))]...)
			r.addTurn(e.Values[at*r.width:])
		}
	} else {
		for run := range e.Index {
			r.turn = appendParts(r.turn[:0], &e.Runs, run, r.width)
			r.addTurn(e.Values[run*e.Width:])
		}
	}
	sum := r.Entry(e.Param)
	sum.ClearPadding()
	r.call = kernels.Call[A]{}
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
	old := r.Entry(0)
	r.turn = r.turn[:0]
	for run := range old.Index {
		start := len(r.turn) * width
		r.turn = appendParts(r.turn, &old.Runs, run, width)
		copy(r.values[start:len(r.turn)*width], old.Values[run*old.Width:])
	}
	r.Reset(width, r.size)
	r.slots.number(r.turn)
	r.values = r.values[:len(r.turn)*width]
}

func (r *Rows[A]) addTurn(values []A) {
	r.open()
	r.call.Bind(&r.op, kernels.Runs{Size: len(r.values), Width: r.width, Index: r.turn}, values, r.values)
	r.call.Run()
}

// open turns the indexes in turn into places in values. New runs start at −0,
// to which adding x gives exactly x, as the first copy into a dense sum does.
func (r *Rows[A]) open() {
	before := len(r.values)
	r.slots.number(r.turn)
	r.values = mem.Grown(r.values, len(r.slots.keys)*r.width)
	kernels.Fill(r.values[before:], A(math.Copysign(0, -1)))
}

// Regroup makes the sum a copy of e in runs of another width, with zeros where
// e covers only part of a run.
func (r *Rows[A]) Regroup(e *Entry[A], width int) {
	r.Reset(width, e.Size)
	for run := range e.Index {
		for offset, values := e.Run(run); len(values) > 0; {
			r.turn = append(r.turn[:0], offset/width)
			r.open()
			n := copy(r.values[r.turn[0]*width:][offset%width:width], values)
			offset, values = offset+n, values[n:]
		}
	}
}

func (r *Rows[A]) clone() *Rows[A] {
	c := &Rows[A]{width: r.width, size: r.size, slots: r.slots, values: mem.Aligned[A](len(r.values))}
	c.slots.keys, c.slots.cells = slices.Clone(r.slots.keys), slices.Clone(r.slots.cells)
	mem.Copy(c.values, r.values)
	return c
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
