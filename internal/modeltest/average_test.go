package modeltest

import (
	"math"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

func drawEMA[A grad.Float](s *scenario[A], tensors []*tensor, depth int) node[A] {
	cfg := opt.EMAConfig{Decay: pick(s.random, 0, 0.6, 0.9)}
	s.note("EMA %v of:", cfg.Decay)
	inner := s.drawTree(tensors, depth+1)
	values, averages := map[*tensor][]float64{}, map[*tensor]func() []float64{}
	for _, t := range tensors {
		averages[t] = func() []float64 { return slices.Concat(values[t], t.weights[len(values[t]):]) }
	}
	return node[A]{
		averages: averages,
		build:    func() opt.Optimizer[A] { return must(opt.NewEMA(inner.build(), cfg)) },
		step: func(g gradient, lr float64) {
			inner.step(g, lr)
			for _, t := range tensors {
				values[t] = averages[t]()
				for i, w := range t.weights {
					values[t][i] += (1 - cfg.Decay) * (w - values[t][i])
				}
				for _, slack := range t.slack {
					t.averageSlack = max(t.averageSlack, slack)
				}
			}
		},
	}
}

// checkAverage compares the weights for evaluation, and checks that looking changes nothing.
func (s *scenario[A]) checkAverage() {
	averager, ok := opt.AveragerOf(s.optimizer)
	require.True(s.t, ok || len(s.tree.averages) == 0, "the Averager is out of reach")
	if !ok || s.uninterrupted {
		return
	}
	before := s.dump()
	s.ok(averager.WithAverage(func() error {
		for _, t := range s.tensors {
			want := t.weights
			if average := s.tree.averages[t]; average != nil {
				want = average()
			}
			for i, w := range s.handle(t).Data() {
				if !s.near(float64(w), want[i], 1+math.Abs(want[i])+math.Abs(t.weights[i])+t.averageSlack/s.tolerance) {
					s.t.Fatalf("average %d of %v is %v, and the model has %v", i, t, w, want[i])
				}
			}
		}
		return nil
	}))
	s.requireState(before)
}
