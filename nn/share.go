package nn

import (
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/pool"
)

// chunkElements is about the work that a goroutine takes at a time. Less than
// two such chunks are not worth sharing.
const chunkElements = 16 << 10

// A forwarder computes rows of a node's result.
type forwarder[A Float] interface {
	Forward(n *node[A], first, end int)
}

// A deriver computes gradients from rows of a node's gradient.
type deriver[A Float] interface {
	Derive(n *node[A], d *derivatives[A], first, end int)
}

// derivatives receives the gradients of a node's first two inputs. One that is not needed has no data.
type derivatives[A Float] [2]buffer[A]

// sharing cuts an operation's rows into chunks for the pool.
type sharing[A Float] struct {
	forwarder forwarder[A]
	deriver   deriver[A]
	node      *node[A]
	d         derivatives[A]

	rows, chunkRows int
	job             pool.Job
}

// Do works on one chunk.
func (s *sharing[A]) Do(chunk int) {
	first := chunk * s.chunkRows
	end := min(first+s.chunkRows, s.rows)
	if s.forwarder != nil {
		s.forwarder.Forward(s.node, first, end)
	} else {
		s.deriver.Derive(s.node, &s.d, first, end)
	}
}

// run works on so many rows of a node, each of which costs about as much as width elements.
func (s *sharing[A]) run(n *node[A], rows, width int) {
	s.node, s.rows, s.chunkRows = n, rows, max(1, chunkElements/max(1, width))
	if rows < 2*s.chunkRows {
		s.chunkRows = max(1, rows)
	}
	s.job.Run(s, kernels.CeilDiv(rows, s.chunkRows), n.tape.workers, false)
	s.forwarder, s.deriver = nil, nil
}

// compute fills in a node's result on all workers, and returns it.
func (n *node[A]) compute(op forwarder[A], width int) Value[A] {
	n.tape.sharing.forwarder = op
	n.tape.sharing.run(n, n.rows, width)
	return n.value()
}

// differentiate computes d on all workers, from so many rows.
func (n *node[A]) differentiate(op deriver[A], d derivatives[A], rows, width int) {
	n.tape.sharing.deriver, n.tape.sharing.d = op, d
	n.tape.sharing.run(n, rows, width)
}

// deriveRows is the backward pass of an operation that works row by row. Those
// of its first two inputs that need one get a gradient with the node's rows and
// so many columns. With inPlace, the first's may take the place of the node's own.
func deriveRows[A Float](t *Tape[A], op deriver[A], n *node[A], cols int, inPlace bool) {
	var d derivatives[A]
	inputs := n.in[:min(len(n.in), len(d))]
	for i, in := range inputs {
		switch {
		case !in.wanted():
		case i == 0 && inPlace:
			d[i] = t.overwritable(n.grad)
		default:
			d[i] = t.allocate(n.rows, cols)
		}
	}
	n.differentiate(op, d, n.rows, cols)
	for i, in := range inputs {
		t.give(in, d[i])
	}
}

// overwritable returns a matrix of g's shape for the caller to release. It is
// g itself if the node that has it is its only holder.
func (t *Tape[A]) overwritable(g buffer[A]) buffer[A] {
	if t.memory.Shared(g.block) {
		return t.allocate(g.rows, g.cols)
	}
	t.memory.Retain(g.block)
	return g
}
