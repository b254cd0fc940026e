package nn

import (
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/arena"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/pool"
)

// Tape records one micro-batch's forward pass, and owns the memory of its
// values. It is for one goroutine, and any number of tapes may read the same
// parameters at once. Once it is warm, a step on a batch no larger than an
// earlier one allocates nothing.
//
// A row's bits depend neither on other sequences, nor under Causal on later
// tokens, nor on whether the tape trains, dropout aside.
type Tape[A Float] struct {
	_       [0]func()
	trained *grad.Params[A]
	workers int
	err     error
	metrics []Metric

	nodes  []*node[A] // in the order of the operations; those beyond the length wait to be used again
	serial uint64     // of the newest node
	failed node[A]    // stands for the result of an operation that did nothing

	seed, masks uint64 // of dropout: the seed, and the number of masks that have been drawn

	memory arena.Arena
	held   []arena.Block // the memory of the nodes, in their order
	freed  bool          // whether BackwardAndFree has run

	scopes    int      // the calls of Recompute's functions that are running
	outermost int      // the place of the first node that those functions have made
	replays   []replay // those of them that Backward has made
	params    paramGradients[A]

	sharing   sharing[A]
	attention pool.Work // an *attention.Runner, once there has been a use for one
	angles    angles[A]
	arguments arguments[A]
}

// Every importer compiles all of Tape's methods, and what they reach. So a helper
// that only some operations need is a function.

// NewTape returns a tape that differentiates for trained, which may be a view.
// Any other parameter is frozen, a clone's too, and costs no work or memory in
// the backward pass. With nil the tape is for inference: it applies no dropout,
// and has no Backward.
func NewTape[A Float](trained *grad.Params[A]) *Tape[A] { return &Tape[A]{trained: trained} }

// Reset forgets all values, metrics and the error, and keeps the memory. The
// seed is for dropout. A new tape is as after Reset(0).
func (t *Tape[A]) Reset(seed uint64) {
	if t == nil {
		return
	}
	t.dropNodes(0)
	t.memory.Reset()
	t.params.reset()
	t.serial++
	t.failed.serial = t.serial
	t.err, t.seed, t.masks = nil, seed, 0
	t.scopes, t.freed, t.angles.table = 0, false, buffer[A]{}
	t.metrics, t.held, t.replays = t.metrics[:0], t.held[:0], t.replays[:0]
}

// SetTrained makes the tape what [NewTape] would return, but keeps its memory
// and its workers. So one tape can serve for training and for validation.
func (t *Tape[A]) SetTrained(trained *grad.Params[A]) {
	if t != nil {
		t.trained = trained
		t.Reset(0)
	}
}

// Training reports whether the tape has parameters to differentiate for.
func (t *Tape[A]) Training() bool { return t != nil && t.trained != nil }

// SetWorkers caps the goroutines that one operation may use. The default, 0,
// means GOMAXPROCS. Results do not depend on it.
func (t *Tape[A]) SetWorkers(n int) {
	if t != nil {
		t.workers = max(0, n)
	}
}

// Bytes returns the most memory that the tape's values and gradients have ever needed at once.
func (t *Tape[A]) Bytes() int {
	if t == nil {
		return 0
	}
	return t.memory.Peak()
}

// Input returns a matrix that holds data, row after row. The tape borrows the
// slice until Reset, and never writes to it.
func (t *Tape[A]) Input(data []A, rows, cols int) Value[A] { return t.leaf(data, rows, cols, false) }

// NewInput is [Tape.Input] in the tape's own memory, for a model that converts its
// batch. It holds zeros, to be filled in before the value is used. After a mistake data is nil.
func (t *Tape[A]) NewInput(rows, cols int) (v Value[A], data []A) {
	if t.Err() != nil || !t.reserve(rows, cols) {
		return t.nothing(), nil
	}
	n := t.result(nil, rows, cols)
	clear(n.data)
	t.expose(n)
	return n.value(), n.data
}

// Variable is an [Tape.Input] whose gradient is wanted. [Value.Grad] has it after Backward.
func (t *Tape[A]) Variable(data []A, rows, cols int) Value[A] { return t.leaf(data, rows, cols, true) }

func (t *Tape[A]) leaf(data []A, rows, cols int, variable bool) Value[A] {
	if t.Err() != nil {
		return t.nothing()
	}
	if size, ok := elements(rows, cols); !ok || size != len(data) {
		return t.fail(grad.ErrShape, "%d elements are no matrix of %d × %d", len(data), rows, cols)
	}
	n := t.newNode(nil)
	n.buffer = buffer[A]{data: data, rows: rows, cols: cols}
	n.variable, n.needsGrad = variable, variable && t.Training()
	return n.value()
}

// Param returns a parameter's values as a matrix. A vector is one row, and more
// than two axes count as shape[0] rows.
func (t *Tape[A]) Param(p grad.Param[A, grad.Dyn]) Value[A] {
	if t.Err() != nil {
		return t.nothing()
	}
	if p.Index() < 0 {
		return t.fail(grad.ErrParam, "the Param is a zero value; if a Builder made it, see the Builder's Err")
	}
	n := t.newNode(nil)
	n.data = p.Data()
	n.rows, n.cols = p.MatrixShape()
	if t.trained.Has(p) {
		n.param, n.needsGrad = p, true
	}
	return n.value()
}

// Metric is a mean that a model reports beside its loss.
type Metric struct {
	_    [0]func()
	Name string
	// Mean is over Weight things, such as samples or tokens.
	Mean, Weight float64
}

// Metric reports a mean over so many things to the Trainer. A loop of your own
// finds it in [Tape.Metrics].
func (t *Tape[A]) Metric(name string, mean, weight float64) {
	switch {
	case t.Err() != nil || len(t.replays) > 0:
	case name == "":
		t.fail(grad.ErrConfig, "a metric needs a name")
	case !isAmount(weight):
		t.fail(grad.ErrConfig, "the weight of %q must be finite and not negative, got %v", name, weight)
	default:
		t.metrics = append(t.metrics, Metric{Name: name, Mean: mean, Weight: weight})
	}
}

// Metrics returns what has been reported since Reset, in order. It is valid until the next Reset.
func (t *Tape[A]) Metrics() []Metric {
	if t == nil {
		return nil
	}
	return t.metrics
}

// isAmount reports whether x is finite and not negative.
func isAmount(x float64) bool { return x >= 0 && x <= math.MaxFloat64 }

// elements returns the size of a matrix. It is false if that is negative, or if its bytes could not be counted.
func elements(rows, cols int) (size int, ok bool) {
	const limit = math.MaxInt / 32
	return rows * cols, rows >= 0 && cols >= 0 && max(rows, cols) <= limit && (cols == 0 || rows <= limit/cols)
}

// newNode records an operation on inputs, of which any may be nil. It needs a
// gradient if one of them does.
func (t *Tape[A]) newNode(op operation[A], inputs ...*node[A]) *node[A] {
	place := len(t.nodes)
	if place < cap(t.nodes) {
		t.nodes = t.nodes[:place+1]
	} else {
		t.nodes = append(t.nodes, nil)
	}
	if t.nodes[place] == nil {
		t.nodes[place] = &node[A]{tape: t, place: place}
	}
	t.serial++
	n := t.nodes[place]
	n.serial, n.op = t.serial, op
	for _, in := range inputs {
		n.addInput(in)
	}
	return n
}

// dropNodes makes the nodes from first on stale, and lets go of the caller's memory.
func (t *Tape[A]) dropNodes(first int) {
	for _, n := range t.nodes[first:] {
		n.serial, n.in, n.record = 0, n.in[:0], record[A]{}
	}
	t.nodes = t.nodes[:first]
}

// reserve makes room for a matrix whose size follows from a user's arguments.
// It records a mistake, and is false, if the machine cannot hold it.
func (t *Tape[A]) reserve(rows, cols int) bool {
	size, ok := elements(rows, cols)
	if !ok || t.memory.Reserve(size*kernels.Size[A]()) != nil {
		t.fail(grad.ErrShape, "a matrix of %d × %d is negative or does not fit in memory", rows, cols)
		return false
	}
	return true
}

// allocate returns a matrix of arbitrary contents. The caller releases it.
func (t *Tape[A]) allocate(rows, cols int) buffer[A] {
	data, block := arena.Make[A](&t.memory, rows*cols)
	return buffer[A]{data, rows, cols, block}
}

// zeros is allocate for a matrix of zeros.
func (t *Tape[A]) zeros(rows, cols int) buffer[A] {
	b := t.allocate(rows, cols)
	clear(b.data)
	return b
}

func (t *Tape[A]) release(b buffer[A]) { t.memory.Release(b.block) }

// hold is allocate for a matrix that lives as long as the newest node.
func (t *Tape[A]) hold(rows, cols int) buffer[A] {
	b := t.allocate(rows, cols)
	t.held = append(t.held, b.block)
	return b
}

// holdInts is hold for integers.
func holdInts[A Float](t *Tape[A], n int) []int {
	ints, block := arena.Make[int](&t.memory, n)
	t.held = append(t.held, block)
	return ints
}

// result records an operation, and gives it memory for a result of that shape.
func (t *Tape[A]) result(op operation[A], rows, cols int, inputs ...*node[A]) *node[A] {
	n := t.newNode(op, inputs...)
	n.buffer, n.ownsData = t.hold(rows, cols), true
	return n
}
