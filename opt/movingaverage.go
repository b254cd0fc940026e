package opt

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/delayed"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/internal/sweep"
	"github.com/gradfold/gradfold/state"
)

// newEMARunner is not inlined, so that its generic code is compiled only in this package.
//
//go:noinline
func newEMARunner(inner rule.Optimizer, elementSize int, decay float64, depth int) (rule.Optimizer, error) {
	if elementSize == 4 {
		return newMovingAverages[float32](inner, decay, depth)
	}
	return newMovingAverages[float64](inner, decay, depth)
}

// movingAverages does the work of an EMA.
type movingAverages[A grad.Float] struct {
	*averaging[A]
	averages  []movingAverage[A] // by place in the view
	op        kernels.Op[A]
	depth     int    // how many EMAs are known to be inside this one
	undelayed func() // This moves the averages of the parameters that no Delayed inside updates.
}

// movingAverage is the average of one parameter.
type movingAverage[A grad.Float] struct {
	values  []A
	started int // So many elements have been through a step. The others are 0.
}

func newMovingAverages[A grad.Float](inner rule.Optimizer, decay float64, depth int) (rule.Optimizer, error) {
	m, view := &movingAverages[A]{depth: depth}, inner.Params()
	if err := m.setDecay(decay); err != nil {
		return nil, err
	}
	view.Seal()
	install := func(place int, weights []A) { mem.Copy(weights, m.averages[place].values[:m.averages[place].started]) }
	restart := func(place int) {
		clear(m.averages[place].values)
		m.averages[place].started = 0
	}
	m.averaging = newAveraging("EMA", inner, install, restart)
	for _, values := range mem.Carve[A](sizesOf(view)) {
		m.averages = append(m.averages, movingAverage[A]{values: values})
	}

	// Workers step a Delayed directly. So the innermost one that has a parameter moves its average.
	rest := view
	for _, found := range slices.Backward(rule.AveragersIn(inner)) {
		if d, ok := found.Averager.(delayed.Optimizer); ok {
			d.AfterEachUpdate(m.mover(rest.Select(d.Params().Has)))
			rest = rest.Select(func(i int) bool { return !d.Params().Has(i) })
			m.GuardWith(d)
		}
	}
	m.undelayed = m.mover(rest)
	return m, nil
}

func (m *movingAverages[A]) setDecay(decay float64) error {
	if err := checkBeta("Decay", decay); err != nil {
		return err
	}
	// The gain comes from the rounded decay. If the two did not add up to 1, the
	// average would be off by their error times 1/(1−Decay).
	rounded := float64(A(decay))
	if err := require(rounded < 1, "Decay", "below 1 in the element type", decay); err != nil {
		return err
	}
	m.op = kernels.NewOp[A](kernels.OpEMA, 1)
	m.op.Set(kernels.EMADecay, rounded)
	m.op.Set(kernels.EMAGain, 1-rounded)
	return nil
}

func (m *movingAverages[A]) Step(g store.AnyGradients, lr float64) error {
	if err := m.checkInactive(); err != nil {
		return err
	}
	if err := m.Optimizer.Step(g, lr); err != nil {
		return err
	}
	m.undelayed()
	return nil
}

// mover returns a function that moves the averages of some parameters towards their weights.
func (m *movingAverages[A]) mover(part *params.Params) func() {
	var batch sweep.Batch[A]
	var places []int
	for i := range part.All() {
		places = append(places, m.view.Place(i))
	}
	return func() {
		bindings := part.Bindings()
		for _, place := range places {
			m.beforeStep(place)
			b := &bindings[m.view.Index(place)]
			a, weights := m.averageOf(place, b), params.Data[A](b)
			batch.AddDense(&m.op, a.started, weights, a.values)
			if a.started < b.Size {
				mem.Copy(a.values[a.started:], weights[a.started:])
				a.started = b.Size
			}
		}
		batch.Finish(part.Parallelism())
	}
}

// averageOf returns a parameter's average, extended if Rebind has added rows.
func (m *movingAverages[A]) averageOf(place int, b *params.Binding) *movingAverage[A] {
	a := &m.averages[place]
	if len(a.values) < b.Size {
		a.values = mem.Grown(a.values, b.Size)
	}
	return a
}

func (m *movingAverages[A]) State(r *state.Registry) {
	rule.Announce(r, m, rule.IfChosen)
	m.Optimizer.State(r)
	m.beforeState(r)
	if r.Err() != nil {
		return
	}
	root := rule.FreeRoot("ema", m.depth, func(root string) bool { return rule.TakenForAny(r, m.view, root, "started") })
	for i, b := range m.view.All() {
		r.OwnedBy(b.Name(), state.Average, func() { m.averageOf(m.view.Place(i), b).state(r, root+b.Name()+".", b) })
	}
}

func (a *movingAverage[A]) state(r *state.Registry, prefix string, b *params.Binding) {
	started := state.Value(r, prefix+"started", a.started)
	state.Tensor(r, prefix+"average", a.values, b.Shape()...)
	if started < 0 || started > b.Size {
		r.Fail(fmt.Errorf("the average of %q covers %d of its %d elements", b.Name(), started, b.Size))
	}
	r.OnLoad(func() { a.started = started })
}
