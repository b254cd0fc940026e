package nn

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/arena"
	"github.com/gradfold/gradfold/internal/attention"
	"github.com/gradfold/gradfold/internal/gemm"
)

// Value is a matrix on a tape, with a row for each sample or token. It is stale
// after the tape's Reset, and using it then is a mistake. The zero Value stands
// for none, where an argument is optional.
type Value[A Float] struct {
	_      [0]func()
	node   *node[A]
	serial uint64 // the node's, when the value was made
}

// Tape returns the tape that the value is on, or nil for the zero Value.
func (v Value[A]) Tape() *Tape[A] {
	if v.node == nil {
		return nil
	}
	return v.node.tape
}

// Shape returns the rows and the columns. They are 0 for a value that is stale,
// or that was made after a mistake.
func (v Value[A]) Shape() (rows, cols int) {
	if !v.current() {
		return 0, 0
	}
	return v.node.rows, v.node.cols
}

// Data returns the elements, row after row. They stay the same until Reset,
// through Backward too. Do not change them. It is nil for a stale value, and once
// the tape has a mistake.
func (v Value[A]) Data() []A {
	if !v.current() || v.node.tape.err != nil {
		return nil
	}
	t := v.node.tape
	n := t.unpacked(v.node)
	t.expose(n)
	return n.data
}

// Grad returns the gradient of a [Tape.Variable] from the latest Backward, in
// the layout of Data. Asking for any other is a mistake.
func (v Value[A]) Grad() []A {
	if !v.current() || v.node.tape.err != nil {
		return nil
	}
	if !v.node.variable || !v.node.hasGrad {
		v.node.tape.fail(grad.ErrConfig, "only a Variable has a gradient, and only after Backward")
		return nil
	}
	return v.node.grad.data
}

// current reports whether the value may be read. It records the mistake if it is stale.
func (v Value[A]) current() bool {
	if v.node != nil && v.node.serial != v.serial {
		v.node.tape.fail(errStale{}, "it was made before the last Reset or BackwardAndFree, or inside a Recompute that has returned")
		return false
	}
	return v.node != nil
}

// buffer is a row-major matrix, and the block of the tape's memory that it is in, if any.
type buffer[A Float] struct {
	data       []A
	rows, cols int
	block      arena.Block
}

// span returns the rows from first to end.
func (b *buffer[A]) span(first, end int) []A { return b.data[first*b.cols : end*b.cols] }

func (b *buffer[A]) row(i int) []A { return b.span(i, i+1) }

func (b *buffer[A]) view() gemm.View[A] { return gemm.Of(b.data, b.rows, b.cols) }

// reshaped returns the same elements in another shape.
func (b *buffer[A]) reshaped(rows, cols int) buffer[A] { return buffer[A]{b.data, rows, cols, b.block} }

// An operation passes a node's gradient on to its inputs. Operations are types
// of size 0 with their settings in the node, so recording one allocates nothing.
type operation[A Float] interface {
	Backward(t *Tape[A], n *node[A])
}

// node is a place on the tape. It is used again after a Reset, under a new serial number.
type node[A Float] struct {
	tape   *Tape[A]
	place  int
	serial uint64
	in     []*node[A]
	record[A]
}

// record is a value, how it was made, and its gradient.
type record[A Float] struct {
	buffer[A]
	op operation[A] // nil for an input or a parameter

	ownsData bool // whether the node holds the blocks of its data and of saved
	exposed  bool // whether the data has one more holder, since others may read it

	needsGrad, hasGrad bool
	grad               buffer[A]

	variable bool
	param    grad.Param[A, grad.Dyn] // if it is trained
	frozen   *gemm.Packed            // if it is set, the node has no data

	// The rest is what an operation keeps for its backward pass. Each uses a few fields.
	saved      buffer[A]
	index      []int
	starts     []int // of sequences, and then their end
	function   Activation
	arithmetic arithmetic
	pooling    Pooling
	lookup     LookupOptions
	number     float64 // a factor, a rate, an epsilon or a smoothing
	offset     int     // of a column, or the rows of a band
	mask       uint64  // the key of a dropout mask, or the number of the first one under Recompute
	transposed bool
	band       headBand
	attention  attention.Layout
	recompute  func() Value[A]
	custom     Operation[A]
}

func (n *node[A]) value() Value[A] { return Value[A]{node: n, serial: n.serial} }

func (n *node[A]) addInput(in *node[A]) {
	n.in = append(n.in, in)
	n.needsGrad = n.needsGrad || in.wanted()
}

// wanted reports whether an input is there, and needs a gradient.
func (n *node[A]) wanted() bool { return n != nil && n.needsGrad }

// trained reports whether the node is a parameter that gets a gradient.
func (n *node[A]) trained() bool { return n.op == nil && n.needsGrad && !n.variable }

// values returns the data of an optional input, or nil.
func (n *node[A]) values() []A {
	if n == nil {
		return nil
	}
	return n.data
}
