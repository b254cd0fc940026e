package workload

import (
	"math"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/opt"
)

// Job is gradfold doing a job through its public API, on weights of its own.
// The parts that the job has no use for are nil.
type Job[A grad.Float] struct {
	// Call does the job once.
	Call func() error

	Params      *grad.Params[A]
	Accumulator *grad.Accumulator[A]
	Gradients   *grad.Gradients[A]
	Adam        *opt.Adam[A]
}

// On returns the job as a side that uses the given kernels and workers.
func (j *Job[A]) On(isa kernels.ISA, workers int) rounds.Work {
	return rounds.Work{Call: j.Call, Enter: func() func() {
		j.Params.SetWorkers(workers)
		return kernels.Use(isa)
	}}
}

// AdamW returns the optimizer settings of the dense jobs.
func AdamW() opt.AdamWConfig {
	return opt.AdamWConfig{Beta1: Beta1, Beta2: Beta2, Eps: Eps, WeightDecay: WeightDecay}
}

// Adam returns the optimizer settings of the table, which has no decay.
func Adam() opt.AdamWConfig {
	return opt.AdamWConfig{Beta1: Beta1, Beta2: Beta2, Eps: TableEps}
}

// NewParams makes parameters of the given values, without copying them.
func NewParams[A grad.Float](s Set, values [][]A) (*grad.Params[A], error) {
	ps := new(grad.Params[A])
	for i, shape := range s.Shapes {
		if _, err := ps.Add(TensorName(i), values[i], shape...); err != nil {
			return nil, err
		}
	}
	return ps, nil
}

// Grads returns one dense gradient for each parameter.
func Grads[A grad.Float](ps *grad.Params[A], values [][]A) []grad.Grad[A] {
	grads := make([]grad.Grad[A], 0, ps.Len())
	for p := range ps.All() {
		grads = append(grads, p.Dense(values[p.Index()]))
	}
	return grads
}

// NewAdd returns the job of [Adder.Add]: one Add to a window that never fills.
func NewAdd[A grad.Float](s Set, batches Batches[A]) (*Job[A], error) {
	ps, err := NewParams(s, Zeros[A](s))
	if err != nil {
		return nil, err
	}
	acc, err := grad.NewAccumulator(ps, grad.Config{Steps: math.MaxInt32, Mode: grad.Sum})
	if err != nil {
		return nil, err
	}
	window := denseWindow(ps, batches)
	return &Job[A]{Params: ps, Accumulator: acc, Call: func() error {
		return acc.Add(1, window[acc.Pending()%MicroBatches]...)
	}}, nil
}

// NewStep returns the job of [Plain.Step]: one step with the given gradient.
func NewStep[A grad.Float](s Set, gradient [][]A, cfg opt.AdamWConfig) (*Job[A], error) {
	return NewRuleStep(s, gradient, func(ps *grad.Params[A]) (opt.Optimizer[A], error) { return opt.NewAdamW(ps, cfg) }, LearningRate)
}

// NewRule makes an optimizer.
type NewRule[A grad.Float] func(*grad.Params[A]) (opt.Optimizer[A], error)

// NewRuleStep is NewStep for any optimizer.
func NewRuleStep[A grad.Float](s Set, gradient [][]A, newRule NewRule[A], rate float64) (*Job[A], error) {
	ps, err := NewParams(s, Weights[A](s))
	if err != nil {
		return nil, err
	}
	rule, err := newRule(ps)
	if err != nil {
		return nil, err
	}
	g := grad.NewGradients(ps)
	if err := g.Set(Grads(ps, gradient)...); err != nil {
		return nil, err
	}
	adam, _ := rule.(*opt.Adam[A])
	return &Job[A]{Params: ps, Gradients: g, Adam: adam, Call: func() error { return rule.Step(g, rate) }}, nil
}

// NewWindow returns the job of [Plain.Window].
func NewWindow[A grad.Float](s Set, batches Batches[A]) (*Job[A], error) {
	ps, err := NewParams(s, Weights[A](s))
	if err != nil {
		return nil, err
	}
	return windowJob(ps, grad.Config{MaxNorm: MaxNorm}, AdamW(), inTurn(1, denseWindow(ps, batches)))
}

// NewWindowAtOnce is NewWindow with one call of AddAll.
func NewWindowAtOnce[A grad.Float](s Set, batches Batches[A], cfg opt.AdamWConfig) (*Job[A], error) {
	ps, err := NewParams(s, Weights[A](s))
	if err != nil {
		return nil, err
	}
	var all []grad.Batch[A]
	for _, grads := range denseWindow(ps, batches) {
		all = append(all, grad.Batch[A]{Weight: 1, Grads: grads})
	}
	return windowJob(ps, grad.Config{MaxNorm: MaxNorm}, cfg, func(acc *grad.Accumulator[A]) error { return acc.AddAll(all...) })
}

// NewRowWindow returns the table's next window as a job. The parameter has the
// given number of rows, which may be more than t draws from.
func NewRowWindow(t *Table, rows int) (*Job[float32], error) {
	weights := Zeros[float32](TableSet(rows))[0]
	copy(weights, Weights[float32](t.Set())[0])
	ps := new(grad.Params[float32])
	p, err := ps.Add(TensorName(0), weights, rows, TableWidth)
	if err != nil {
		return nil, err
	}
	windows := make([]window[float32], TableWindows)
	for w := range windows {
		for k, values := range t.Values {
			windows[w][k] = []grad.Grad[float32]{p.Rows(t.Index[w][k], values)}
		}
	}
	return windowJob(ps, grad.Config{}, Adam(), inTurn(1, windows...))
}

// NewDenseTableWindow returns the table's first window, with dense gradients.
func NewDenseTableWindow(t *Table) (*Job[float32], error) {
	ps, err := NewParams(t.Set(), Weights[float32](t.Set()))
	if err != nil {
		return nil, err
	}
	return windowJob(ps, grad.Config{}, Adam(), inTurn(1, denseWindow(ps, t.Dense())))
}

type window[A grad.Float] [MicroBatches][]grad.Grad[A]

func denseWindow[A grad.Float](ps *grad.Params[A], batches Batches[A]) (w window[A]) {
	for k, batch := range batches {
		w[k] = Grads(ps, batch)
	}
	return w
}

// addWindow adds one window's micro-batches.
type addWindow[A grad.Float] func(*grad.Accumulator[A]) error

// inTurn adds one micro-batch after another, each of the same weight, from the next of the windows.
func inTurn[A grad.Float](weight float64, cycle ...window[A]) addWindow[A] {
	return func(acc *grad.Accumulator[A]) error {
		for _, batch := range &cycle[acc.Windows()%len(cycle)] {
			if err := acc.Add(weight, batch...); err != nil {
				return err
			}
		}
		return nil
	}
}

// windowJob returns the job that accumulates a window and applies it.
func windowJob[A grad.Float](ps *grad.Params[A], accumulation grad.Config, cfg opt.AdamWConfig, add addWindow[A]) (*Job[A], error) {
	accumulation.Steps = MicroBatches
	acc, err := grad.NewAccumulator(ps, accumulation)
	if err != nil {
		return nil, err
	}
	adam, err := opt.NewAdamW(ps, cfg)
	if err != nil {
		return nil, err
	}
	return &Job[A]{Params: ps, Accumulator: acc, Adam: adam, Call: func() error {
		if err := add(acc); err != nil {
			return err
		}
		g, err := acc.Take()
		if err != nil {
			return err
		}
		return adam.Step(g, LearningRate)
	}}, nil
}
