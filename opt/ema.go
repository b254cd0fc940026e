package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/internal/sweep"
	"github.com/gradfold/gradfold/state"
)

// EMAConfig holds the settings of [EMA].
type EMAConfig struct {
	_ [0]func()

	// Decay is at least 0 and below 1. The average spans about 1/(1−Decay) steps.
	Decay float64
}

// EMA wraps any [Optimizer], and keeps an exponential moving average of its weights
// to evaluate and export with [EMA.WithAverage]. The average starts as the weights
// after the first step, and after each later one becomes
//
//	Decay·average + (1−Decay)·w
//
// Rows that Rebind adds start in the same way, with the next step. Every step moves
// the whole average, so it costs a pass over all weights even if the gradient is
// sparse. To leave a large table out, wrap only the other parts of a [Join]. With
// a [Delayed], put the EMA inside, where it sees every Push.
type EMA[A grad.Float] struct {
	_         [0]func()
	inner     Optimizer[A]
	params    *store.Params[A]
	averages  []movingAverage[A] // by place in the view
	averaging averaging[A]
	op        kernels.Op[A]
	batch     sweep.Batch[A]
}

// movingAverage is the average of one parameter.
type movingAverage[A grad.Float] struct {
	values  []A
	started int // So many elements have been through a step. The others are 0.
}

// NewEMA wraps inner, which nothing else should then step.
func NewEMA[A grad.Float](inner Optimizer[A], cfg EMAConfig) (*EMA[A], error) {
	params, err := innerParams(inner, "EMA")
	if err != nil {
		return nil, err
	}
	e := &EMA[A]{inner: inner, params: params}
	if err := e.SetConfig(cfg); err != nil {
		return nil, err
	}
	params.Seal()
	e.averaging = newAveraging(params, func(place int) {
		clear(e.averages[place].values)
		e.averages[place].started = 0
	})
	for _, values := range mem.Carve[A](sizesOf(params)) {
		e.averages = append(e.averages, movingAverage[A]{values: values})
	}
	return e, nil
}

// SetConfig changes the decay between steps, for instance to warm it up.
func (e *EMA[A]) SetConfig(cfg EMAConfig) error {
	if e.Params() == nil {
		return check.Uninitialized("EMA")
	}
	if err := beta("Decay", cfg.Decay); err != nil {
		return err
	}
	// The gain comes from the rounded decay. If the two did not add up to 1, the
	// average would be off by their error times 1/(1−Decay).
	decay := float64(A(cfg.Decay))
	if err := require(decay < 1, "Decay", "below 1 in the element type", cfg.Decay); err != nil {
		return err
	}
	e.op = kernels.NewOp[A](kernels.OpEMA, 1)
	e.op.Set(kernels.EMADecay, decay)
	e.op.Set(kernels.EMAGain, 1-decay)
	return nil
}

// Params returns the parameters that Step updates.
func (e *EMA[A]) Params() *grad.Params[A] {
	if e == nil {
		return nil
	}
	return (*grad.Params[A])(e.params)
}

// checkTraining fails unless the EMA is initialized and outside WithAverage.
func (e *EMA[A]) checkTraining() error {
	if e.Params() == nil {
		return check.Uninitialized("EMA")
	}
	return e.averaging.checkInactive("EMA")
}

// Check returns the error that Step would.
func (e *EMA[A]) Check(g *grad.Gradients[A], lr float64) error {
	if err := e.checkTraining(); err != nil {
		return err
	}
	return e.inner.Check(g, lr)
}

// Step steps the inner optimizer, and if that succeeds, moves the average.
func (e *EMA[A]) Step(g *grad.Gradients[A], lr float64) error {
	if err := e.checkTraining(); err != nil {
		return err
	}
	if err := e.inner.Step(g, lr); err != nil {
		return err
	}
	for i, b := range e.params.All() {
		e.averaging.beforeStep(e.params.Place(i))
		a := e.averageOf(i, b)
		e.batch.AddDense(&e.op, a.started, b.Data, a.values)
		if a.started < b.Size {
			mem.Copy(a.values[a.started:], b.Data[a.started:])
			a.started = b.Size
		}
	}
	e.batch.Finish(e.params.Parallelism())
	return nil
}

// averageOf returns a parameter's average, extended if Rebind has added rows.
func (e *EMA[A]) averageOf(index int, b *store.Binding[A]) *movingAverage[A] {
	a := &e.averages[e.params.Place(index)]
	if len(a.values) < b.Size {
		a.values = mem.Grown(a.values, b.Size)
	}
	return a
}

// WithAverage calls f while the parameters hold the average, and then puts the
// training weights back bit for bit, even if f panics. It holds a copy of them
// meanwhile. Weights that have not been through a step stay as they are. Inside f the
// EMA cannot step, be saved or be loaded, and WithAverage just calls its function.
func (e *EMA[A]) WithAverage(f func() error) error {
	if e.Params() == nil {
		return check.Uninitialized("EMA")
	}
	return e.averaging.with(func() {
		for i, b := range e.params.All() {
			a := e.averageOf(i, b)
			mem.Copy(b.Data, a.values[:a.started])
		}
	}, f)
}

// State makes the inner optimizer and the average a [state.Part].
func (e *EMA[A]) State(r *state.Registry) {
	if err := e.checkTraining(); err != nil {
		r.Fail(err)
		return
	}
	rule.Announce(r, e, rule.IfChosen)
	e.inner.State(r)
	e.averaging.beforeState(r)
	root := freeRoot(emaKind, nesting[*EMA[A]](e.inner), func(root string) bool { return takenForAny(r, e.params, root, "started") })
	for i, b := range e.params.All() {
		r.OwnedBy(b.Name(), state.Average, func() { e.averageOf(i, b).state(r, root+b.Name()+".", b) })
	}
}

func (a *movingAverage[A]) state(r *state.Registry, prefix string, b *store.Binding[A]) {
	started := state.Value(r, prefix+"started", a.started)
	state.Tensor(r, prefix+"average", a.values, b.Shape()...)
	if started < 0 || started > b.Size {
		r.Fail(fmt.Errorf("the average of %q covers %d of its %d elements", b.Name(), started, b.Size))
	}
	r.OnLoad(func() { a.started = started })
}
