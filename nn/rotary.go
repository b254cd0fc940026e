package nn

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/exact"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// maxAngle is the largest angle that Rotary takes, in radians.
const maxAngle = 1e9

// Rotary turns each head of 2·len(frequencies) columns by its row's position. It
// pairs column i with i+len(frequencies), as transformers does, and turns the
// pair by the angle position·frequencies[i], which may be at most 1e9.
func Rotary[A Float](x Value[A], positions []int, frequencies []float64) Value[A] {
	t, in := operand(x)
	if in == nil {
		return t.nothing()
	}
	if len(positions) != in.rows {
		return t.fail(grad.ErrShape, "%s needs a position for each row, got %d", in.shape(), len(positions))
	}
	if head := 2 * len(frequencies); head == 0 || in.cols%head != 0 {
		return t.fail(grad.ErrShape, "the columns of %s are no whole number of heads of 2 × %d", in.shape(), len(frequencies))
	}
	n := t.result(rotary[A]{}, in.rows, in.cols, in)
	if !measureAngles(t, n, positions, frequencies) {
		return t.nothing()
	}
	n.saved = t.angles.table
	t.memory.Retain(n.saved.block)
	t.held = append(t.held, n.saved.block)
	return n.compute(rotary[A]{}, n.cols)
}

// angles is the cosines and then the sines for each position. Every block of a
// model turns by the same ones, so the tape keeps the last table.
type angles[A Float] struct {
	positions   []int
	frequencies []float64
	table       buffer[A]
}

// measureAngles makes the tape's table that of a node. It is false after a mistake.
func measureAngles[A Float](t *Tape[A], n *node[A], positions []int, frequencies []float64) bool {
	a := &t.angles
	if a.table.cols > 0 && slices.Equal(a.positions, positions) && slices.Equal(a.frequencies, frequencies) {
		return true
	}
	farthest := 0.0
	for _, position := range positions {
		farthest = max(farthest, math.Abs(float64(position)))
	}
	for _, frequency := range frequencies {
		if !(farthest*math.Abs(frequency) <= maxAngle) {
			t.fail(grad.ErrConfig, "the frequency %v at the position %v is no angle of at most %g", frequency, farthest, maxAngle)
			return false
		}
	}
	if !t.reserve(len(positions), 2*len(frequencies)) {
		return false
	}
	t.release(a.table)
	a.positions, a.frequencies = append(a.positions[:0], positions...), append(a.frequencies[:0], frequencies...)
	a.table = t.allocate(len(positions), 2*len(frequencies))
	const sineCost = 64 // in elements of other operations
	n.compute(a, sineCost*len(frequencies))
	return true
}

func (a *angles[A]) Forward(_ *node[A], first, end int) {
	for i := first; i < end; i++ {
		row := a.table.row(i)
		for j, frequency := range a.frequencies {
			sin, cos := exact.SinCos(float64(a.positions[i]) * frequency)
			row[j], row[len(a.frequencies)+j] = A(cos), A(sin)
		}
	}
}

type rotary[A Float] struct{}

func (rotary[A]) turn(n *node[A], dst, x *buffer[A], first, end int, inverse bool) {
	for i := first; i < end; i++ {
		row := n.saved.row(i)
		rowmath.Rotary(dst.row(i), x.row(i), row[:len(row)/2], row[len(row)/2:], inverse)
	}
}

func (op rotary[A]) Forward(n *node[A], first, end int) {
	op.turn(n, &n.buffer, &n.in[0].buffer, first, end, false)
}

func (op rotary[A]) Backward(t *Tape[A], n *node[A]) { deriveRows(t, op, n, n.cols, true) }

func (op rotary[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	op.turn(n, &d[0], &n.grad, first, end, true)
}
