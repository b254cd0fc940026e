package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/internal/sweep"
	"github.com/gradfold/gradfold/state"
)

// engine runs a rule: it walks the entries, keeps the moments and the step
// counts, and names them for checkpoints. Each rule's type is defined as an
// engine rather than embedding one, so that its methods take a nil receiver.
type engine[A grad.Float] struct {
	_      [0]func()
	params *store.Params[A]
	rule   rule[A]
	slots  []slot[A] // by parameter index
	ops    []kernels.Op[A]
	batch  sweep.Batch[A]
}

// slot is one parameter's state.
type slot[A grad.Float] struct {
	clock   clock
	length  int // of each moment
	moments [maxMoments][]A
	rows    *store.Rows[A] // scratch, for blocks that a row-wise rule gets
}

func newEngine[A grad.Float](ps *grad.Params[A], r rule[A], invalid error) (*engine[A], error) {
	if ps == nil {
		return nil, fmt.Errorf("%w: an optimizer needs Params, got nil", grad.ErrConfig)
	}
	if invalid != nil {
		return nil, invalid
	}
	ps.Seal()
	params := paramsOf(ps)
	e := &engine[A]{params: params, rule: r, slots: make([]slot[A], len(params.Bindings()))}
	sizes := make([]int, maxMoments*len(e.slots))
	for i, b := range params.All() {
		e.slots[i] = slot[A]{clock: clock{powers: [2]float64{1, 1}}, length: r.momentLen(b)}
		for m, name := range r.moments {
			if name != "" {
				sizes[m*len(e.slots)+i] = r.momentLen(b)
			}
		}
	}
	for at, moment := range mem.Carve[A](sizes) {
		if len(moment) > 0 {
			e.slots[at%len(e.slots)].moments[at/len(e.slots)] = moment
			e.initialize(moment)
		}
	}
	return e, nil
}

// initialize leaves zeros untouched, so that rows which never get a gradient
// need no physical memory.
func (e *engine[A]) initialize(fresh []A) {
	if e.rule.initial != 0 {
		kernels.Fill(fresh, e.rule.initial)
	}
}

// fit extends a parameter's moments if it has grown.
func (e *engine[A]) fit(s *slot[A], b *store.Binding[A]) {
	n := e.rule.momentLen(b)
	if n == s.length {
		return
	}
	for m, name := range e.rule.moments {
		if name != "" {
			s.moments[m] = mem.Grown(s.moments[m], n)
			e.initialize(s.moments[m][s.length:])
		}
	}
	s.length = n
}

func (e *engine[A]) public() *grad.Params[A] {
	if e == nil {
		return nil
	}
	return (*grad.Params[A])(e.params)
}

func (e *engine[A]) check(g *grad.Gradients[A], lr float64) error {
	_, err := e.entries(gradientsOf(g), lr)
	return err
}

func (e *engine[A]) entries(g *store.Gradients[A], lr float64) ([]store.Entry[A], error) {
	if e.public() == nil {
		return nil, check.Uninitialized("optimizer")
	}
	if err := amount[A]("the learning rate", lr); err != nil {
		return nil, err
	}
	entries, err := g.For(e.params)
	if err == nil && e.rule.squares {
		err = g.CheckSquares(e.params)
	}
	return entries, err
}

func (e *engine[A]) step(g *grad.Gradients[A], lr float64) error {
	entries, err := e.entries(gradientsOf(g), lr)
	if err != nil {
		return err
	}
	// Neighbours nearly always have the same clock, and then share their constants.
	var (
		op            *kernels.Op[A]
		before, after clock
		scaled        = kernels.GradientOp[A](e.rule.kernel, g.Scale())
	)
	e.ops = e.ops[:0]
	bindings := e.params.Bindings()
	for i := range entries {
		entry := &entries[i]
		if !e.params.Has(entry.Param) {
			continue
		}
		s, b := &e.slots[entry.Param], &bindings[entry.Param]
		if s.length != b.Size { // or it has not grown
			e.fit(s, b)
		}
		if op == nil || s.clock != before {
			op, before, after = e.keep(&scaled), s.clock, s.clock
			after.advance(e.rule.betas)
			e.rule.constants(op, after, lr)
		}
		switch s.clock = after; {
		case e.rule.perRow(b):
			e.addRowWise(op, entry, s, b)
		case entry.Sparse():
			e.batch.AddRuns(op, entry.Runs, entry.Values, b.Data, s.moments[0], s.moments[1], s.moments[2])
		default:
			e.batch.AddDense(op, entry.Size, entry.Values, b.Data, s.moments[0], s.moments[1], s.moments[2])
		}
	}
	e.batch.Finish(e.params.Parallelism())
	return nil
}

// keep returns a copy of op that lasts until the next step.
func (e *engine[A]) keep(op *kernels.Op[A]) *kernels.Op[A] {
	e.ops = append(e.ops, *op)
	return &e.ops[len(e.ops)-1]
}

// addRowWise hands an entry to the row-wise kernel, as whole rows.
func (e *engine[A]) addRowWise(op *kernels.Op[A], entry *store.Entry[A], s *slot[A], b *store.Binding[A]) {
	rows := *entry
	if rows.Width = b.Row(); entry.Sparse() && entry.Width != b.Row() {
		if s.rows == nil {
			s.rows = new(store.Rows[A])
		}
		s.rows.Regroup(entry, b.Row())
		rows = s.rows.Entry(entry.Param)
	}
	op = e.keep(op)
	op.Kernel = kernels.OpRowAdagrad
	e.batch.Add(op, rows.Runs, rows.Values, b.Data, s.moments[0])
}

func (e *engine[A]) state(r *state.Registry) { e.stateUnder(r, "state.") }

func (e *engine[A]) stateUnder(r *state.Registry, root string) {
	if e.public() == nil {
		r.Fail(check.Uninitialized("optimizer"))
		return
	}
	for i, b := range e.params.All() {
		s, prefix, shape := &e.slots[i], root+b.Name()+".", b.Shape()
		if e.fit(s, b); e.rule.perRow(b) {
			shape = shape[:1]
		}
		r.Tag(prefix+"rule", e.rule.name)
		state.Scalar(r, prefix+"step", &s.clock.step)
		if n := len(e.rule.betas); n > 0 {
			state.Tensor(r, prefix+"beta_powers", s.clock.powers[:n])
		}
		for m, name := range e.rule.moments {
			if name != "" {
				state.Tensor(r, prefix+name, s.moments[m], shape...)
			}
		}
	}
}
