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
	ps, err := NewParams(s, Weights[A](s))
	if err != nil {
		return nil, err
	}
	adam, err := opt.NewAdamW(ps, cfg)
	if err != nil {
		return nil, err
	}
	g := grad.NewGradients(ps)
	if err := g.Set(Grads(ps, gradient)...); err != nil {
		return nil, err
	}
	return &Job[A]{Params: ps, Gradients: g, Adam: adam, Call: func() error {
		return adam.Step(g, LearningRate)
	}}, nil
}

// NewWindow returns the job of [Plain.Window].
func NewWindow[A grad.Float](s Set, batches Batches[A]) (*Job[A], error) {
	ps, err := NewParams(s, Weights[A](s))
	if err != nil {
		return nil, err
	}
	return cycle(ps, MaxNorm, AdamW(), denseWindow(ps, batches))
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
	return cycle(ps, 0, Adam(), windows...)
}

// NewDenseTableWindow returns the table's first window, with dense gradients.
func NewDenseTableWindow(t *Table) (*Job[float32], error) {
	ps, err := NewParams(t.Set(), Weights[float32](t.Set()))
	if err != nil {
		return nil, err
	}
	return cycle(ps, 0, Adam(), denseWindow(ps, t.Dense()))
}

type window[A grad.Float] [MicroBatches][]grad.Grad[A]

func denseWindow[A grad.Float](ps *grad.Params[A], batches Batches[A]) (w window[A]) {
	for k, batch := range batches {
		w[k] = Grads(ps, batch)
	}
	return w
}

// cycle returns the job that accumulates and applies each of the windows in turn.
func cycle[A grad.Float](ps *grad.Params[A], maxNorm float64, cfg opt.AdamWConfig, windows ...window[A]) (*Job[A], error) {
	acc, err := grad.NewAccumulator(ps, grad.Config{Steps: MicroBatches, MaxNorm: maxNorm})
	if err != nil {
		return nil, err
	}
	adam, err := opt.NewAdamW(ps, cfg)
	if err != nil {
		return nil, err
	}
	return &Job[A]{Params: ps, Accumulator: acc, Adam: adam, Call: func() error {
		for _, batch := range &windows[acc.Windows()%len(windows)] {
			if err := acc.Add(1, batch...); err != nil {
				return err
			}
		}
		g, err := acc.Take()
		if err != nil {
			return err
		}
		return adam.Step(g, LearningRate)
	}}, nil
}
