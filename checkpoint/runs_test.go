package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
)

// run is a small training run that moves on one micro-batch at a time.
// testdata/version1.safetensors holds these runs, so they must not change.
type run struct {
	parts []state.Part

	// tick does micro-batch i, and describes what a user can see afterwards.
	// Floats print in their shortest exact form, so equal text is equal bits.
	tick func(i int) (string, error)
}

func (u run) State(r *state.Registry) {
	for _, part := range u.parts {
		part.State(r)
	}
}

// ticks does the micro-batches from first up to end.
func (u run) ticks(t *testing.T, first, end int) []string {
	seen := []string{}
	for i := first; i < end; i++ {
		view, err := u.tick(i)
		require.NoError(t, err, "micro-batch %d", i)
		seen = append(seen, view)
	}
	return seen
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// noise returns sevenths between -2 and 2, whose sums need rounding.
func noise[A grad.Float](n, seed int) []A {
	source, values := rand.NewPCG(uint64(seed), uint64(n)), make([]A, n)
	for i := range values {
		values[i] = A(int(source.Uint64()%29)-14) / 7
	}
	return values
}

// net has a dense matrix, a table that gets only rows, and a scalar that gets
// a gradient only now and then.
type net[A grad.Float] struct {
	params         *grad.Params[A]
	w, table, gain grad.Param[A, grad.Dyn]
}

func newNet[A grad.Float]() net[A] {
	ps := new(grad.Params[A])
	return net[A]{
		ps,
		must(ps.Add("w", noise[A](6, -1), 3, 2)),
		must(ps.Add("table", noise[A](10, -2), 5, 2)),
		must(grad.Define(ps, "gain", must(grad.Wrap([]A{1}, [0]int{})))).Dyn(),
	}
}

func (n net[A]) grads(i int) []grad.Grad[A] {
	dense := noise[A](6, i)
	for j, w := range n.w.Data() {
		dense[j] += w
	}
	gs := []grad.Grad[A]{n.w.Dense(dense), n.table.Rows([]int{3 * i % 5, i % 2}, noise[A](4, i))}
	if i%4 == 3 {
		gs = append(gs, n.gain.Dense(noise[A](1, i)))
	}
	return gs
}

func (n net[A]) String() string { return fmt.Sprint(n.w.Data(), n.table.Data(), n.gain.Data()) }

// stepping accumulates windows of three micro-batches for step.
func (n net[A]) stepping(o state.Part, step func(i int, g *grad.Gradients[A]) (any, error)) run {
	acc := must(grad.NewAccumulator(n.params, grad.Config{Steps: 3, MaxNorm: 3}))
	return run{[]state.Part{n.params, acc, o}, func(i int) (string, error) {
		var result any
		err := acc.Add(float64(1+i%2), n.grads(i)...)
		if err == nil && acc.Ready() {
			var g *grad.Gradients[A]
			g, err = acc.Take()
			if err == nil {
				result, err = step(i, g)
			}
		}
		return fmt.Sprint(n, acc.Pending(), acc.Weight(), acc.Windows(), result), err
	}}
}

func optimizing[A grad.Float, C any, O opt.Optimizer[A]](build func(*grad.Params[A], C) (O, error), cfg C) run {
	n := newNet[A]()
	o := must(build(n.params, cfg))
	return n.stepping(o, func(_ int, g *grad.Gradients[A]) (any, error) { return nil, o.Step(g, 0.1) })
}

func newJoined(ps *grad.Params[float32], factor float64) (opt.Optimizer[float32], error) {
	tables := func(want bool) *grad.Params[float32] {
		return ps.Select(func(p grad.Param[float32, grad.Dyn]) bool { return (p.Name() == "table") == want })
	}
	adagrad := must(opt.NewAdagrad(tables(true), opt.DefaultAdagrad()))
	return opt.Join(must(opt.NewAdam(tables(false), opt.DefaultAdam())), must(opt.ScaleLR(adagrad, factor)))
}

func sparseRun() run {
	n := newNet[float32]()
	inner := must(opt.NewAdam(n.params, opt.DefaultAdam()))
	sparse := must(opt.NewSparse(inner, opt.SparseConfig{KeepTop: 0.3, TrackPatterns: true}))
	return n.stepping(sparse, func(_ int, g *grad.Gradients[float32]) (any, error) {
		err := sparse.Step(g, 0.1)
		pattern, _ := sparse.ParamStats("w")
		return fmt.Sprint(sparse.Stats(), pattern), err
	})
}

// delayedRun lets two gradients wait before it applies them.
func delayedRun() run {
	n := newNet[float32]()
	delayed := must(opt.NewDelayed(must(opt.NewSGD(n.params, opt.SGDConfig{Momentum: 0.9})), opt.DefaultDelayed()))
	return n.stepping(delayed, func(i int, g *grad.Gradients[float32]) (any, error) {
		err := delayed.Add(g, i%4)
		if err == nil && delayed.Stats().Waiting == 3 {
			_, err = delayed.Apply(0.1)
		}
		return delayed.Stats(), err
	})
}

// compensatedRun pushes each gradient twice, so that the second is late.
func compensatedRun() run {
	n := newNet[float64]()
	cfg := opt.DelayedConfig{MaxDelay: 4, Capacity: 1, Compensation: opt.DCASGDAdaptive, Lambda: 2}
	delayed := must(opt.NewDelayed(must(opt.NewSGD(n.params, opt.SGDConfig{})), cfg))
	return n.stepping(delayed, func(_ int, g *grad.Gradients[float64]) (any, error) {
		var s opt.Snapshot[float64]
		err := errors.Join(delayed.Pull(&s), delayed.Push(&s, g, 0.1), delayed.Push(&s, g, 0.1))
		return delayed.Stats(), err
	})
}

func microBatchRun() run {
	m := must(grad.NewMicroBatchTrainer[float32, [2]int](2, 5, grad.Mean))
	return run{[]state.Part{m}, func(i int) (string, error) {
		tensors := []grad.Tensor[float32, [2]int]{
			must(grad.Wrap(noise[float32](6, i), [2]int{2, 3})),
			must(grad.Wrap(noise[float32](2, i), [2]int{2, 1})),
		}
		err := m.ProcessSized(m.NextSize(), tensors)
		view := fmt.Sprint(m.Progress())
		if err == nil && m.ReadyForStep() {
			tensors, err = m.AccumulatedGradients()
			for _, t := range tensors {
				view += fmt.Sprint(t.Shape(), t.Data())
			}
		}
		return view, err
	}}
}

// trainerRun stops a Trainer after every micro-batch of its epochs of five.
func trainerRun() run {
	n := newNet[float32]()
	var events string
	trainer := must(train.New(train.Config[float32, int]{
		Devices: []train.Model[float32, int]{train.Func(func(_ context.Context, i int) (train.Output[float32], error) {
			loss := float64(n.w.Data()[0])
			return train.Output[float32]{Grads: n.grads(i), Weight: 2, Loss: loss, Metrics: map[string]float64{"i": float64(i)}}, nil
		})},
		Optimizer:    must(opt.NewAdamW(n.params, opt.DefaultAdamW())),
		Schedule:     opt.Linear(0.1, 0, 10),
		Accumulation: grad.Config{Steps: 2},
		Train:        train.Slice([]int{0, 1, 2, 3, 4}),
		Epochs:       100,
		Observers: []train.Observer{func(e train.Event) error {
			events += fmt.Sprint(e.Kind, e.Position, e.Loss, e.LR, e.GradNorm, e.Summary)
			if e.Kind == train.BatchDone {
				return train.ErrStop
			}
			return nil
		}},
	}))
	return run{[]state.Part{trainer}, func(int) (string, error) {
		events = ""
		_, err := trainer.Fit(context.Background())
		return fmt.Sprint(n, events), err
	}}
}

func randomRun() run {
	rng := rand.NewPCG(1, 2)
	return run{[]state.Part{state.Binary("rng", rng)}, func(int) (string, error) { return fmt.Sprint(rng.Uint64()), nil }}
}

// runs builds every kind of part afresh.
var runs = map[string]func() run{
	"sgd":   func() run { return optimizing(opt.NewSGD[float32], opt.SGDConfig{Momentum: 0.9, Dampening: 0.5}) },
	"adam":  func() run { return optimizing(opt.NewAdam[float64], opt.DefaultAdam()) },
	"adamw": func() run { return optimizing(opt.NewAdamW[float32], opt.DefaultAdamW()) },
	"amsgrad": func() run {
		return optimizing(opt.NewAdam[float32], opt.AdamConfig{Beta1: 0.9, Beta2: 0.5, Eps: 1e-8, AMSGrad: true})
	},
	"adagrad": func() run {
		return optimizing(opt.NewAdagrad[float32], opt.AdagradConfig{Eps: 1e-10, LRDecay: 0.1, InitialSum: 0.5})
	},
	"rowwise": func() run { return optimizing(opt.NewAdagrad[float32], opt.AdagradConfig{Eps: 1e-10, RowWise: true}) },
	"rmsprop": func() run {
		return optimizing(opt.NewRMSprop[float32], opt.RMSpropConfig{Alpha: 0.9, Eps: 1e-8, Momentum: 0.5, Centered: true})
	},
	"lion":        func() run { return optimizing(opt.NewLion[float32], opt.DefaultLion()) },
	"join":        func() run { return optimizing(newJoined, 5) },
	"sparse":      sparseRun,
	"delayed":     delayedRun,
	"compensated": compensatedRun,
	"microbatch":  microBatchRun,
	"trainer":     trainerRun,
	"random":      randomRun,
}
