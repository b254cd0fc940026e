package hf

import (
	"sync/atomic"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/weights"
	"github.com/gradfold/gradfold/nn"
)

// weight is one of a model's vectors or matrices. It is a constant until [Model.Params] makes a parameter of it,
// so a model that is not trained never widens its 16-bit matrices, and packs them for products only once.
type weight[A grad.Float] struct {
	module string // the layer that it belongs to
	name   string // as transformers or PEFT names it
	shape  []int

	// Its first values come from source or, if it is new, from first.
	source *weights.Tensor
	first  nn.Distribution
	isNew  bool

	// inAdapter is its name in an adapter's file, less PEFT's prefix. It is empty for a weight of the base.
	inAdapter string
	trained   bool

	held atomic.Pointer[values[A]]
}

// values holds a weight's values in one of three forms, which all give the same bits.
type values[A grad.Float] struct {
	packed *nn.Frozen
	plain  []A
	param  grad.Param[A, grad.Dyn]
}

// size returns the weight's shape as a matrix, in which a vector is one row.
func (w *weight[A]) size() (rows, cols int) {
	if len(w.shape) == 1 {
		return 1, w.shape[0]
	}
	return w.shape[0], w.shape[1]
}

// load gives the weight its first values.
func (w *weight[A]) load(seed uint64) error {
	rows, cols := w.size()
	if w.isNew {
		data := make([]A, rows*cols)
		w.held.Store(&values[A]{plain: data})
		return nn.Fill(data, w.first, seed, w.name)
	}
	packed, err := w.source.Read(rows, cols)
	if err != nil {
		return err
	}
	w.source = nil
	w.held.Store(&values[A]{packed: packed})
	if len(w.shape) == 1 || w.inAdapter != "" && w.trained {
		w.held.Store(&values[A]{plain: w.data()})
	}
	return nil
}

// on returns the weight as a value of the tape. A nil weight, such as an absent bias, gives the zero Value.
func (w *weight[A]) on(t *nn.Tape[A]) nn.Value[A] {
	if w == nil {
		return nn.Value[A]{}
	}
	held := w.held.Load()
	switch {
	case held.packed != nil:
		return t.Frozen(held.packed)
	case held.plain != nil:
		rows, cols := w.size()
		return t.Input(held.plain, rows, cols)
	}
	return t.Param(held.param)
}

// data returns the values. Those of a packed matrix are a copy.
func (w *weight[A]) data() []A {
	held := w.held.Load()
	switch {
	case held.packed != nil:
		rows, cols := w.size()
		data := make([]A, rows*cols)
		w.copyRows(data, 0)
		return data
	case held.plain != nil:
		return held.plain
	}
	return held.param.Data()
}

// copyRows fills dst with whole rows, from the given one on.
func (w *weight[A]) copyRows(dst []A, first int) {
	_, cols := w.size()
	packed := w.held.Load().packed
	if packed == nil {
		copy(dst, w.data()[first*cols:])
		return
	}
	for i := range len(dst) / cols {
		_ = nn.FrozenRow(dst[i*cols:][:cols], packed, first+i) // The row is there, and has this length.
	}
}

// startFrom makes the weight a new one, which no file holds.
func (w *weight[A]) startFrom(first nn.Distribution) { w.first, w.isNew = first, true }
