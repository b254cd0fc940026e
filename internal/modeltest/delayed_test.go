package modeltest

import (
	"math"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// delayed is the model of opt.Delayed, with one worker.
type delayed[A grad.Float] struct {
	*scenario[A]
	covered []*tensor
	inner   node[A]
	cfg     opt.DelayedConfig
	stats   opt.DelayedStats
	queue   []queued
	squares map[*tensor][]float64

	pulled                     map[*tensor][]float64 // nil until the first Pull
	pulledApplied, pulledLoads int

	library  *opt.Delayed[A]
	snapshot opt.Snapshot[A]
}

type queued struct {
	gradient gradient
	age      int
}

func drawDelayed[A grad.Float](s *scenario[A], tensors []*tensor, depth int) node[A] {
	m := &delayed[A]{scenario: s, covered: tensors, squares: map[*tensor][]float64{}, cfg: opt.DelayedConfig{
		MaxDelay: 4, Capacity: 2, Factor: 0.9, MinScale: 0.4, Workers: 2, Lambda: 0.04,
		Compensation: pick(s.random, opt.Compensation(s.IntN(int(opt.DCASGD))), pick(s.random, opt.DCASGD, opt.DCASGDAdaptive)),
	}}
	m.stats.Delays = make([]int, m.cfg.MaxDelay+1)
	s.note("Delayed %+v of:", m.cfg)
	m.inner = s.drawTree(tensors, depth+1)
	if depth == 0 { // Otherwise only its wrapper may step it.
		s.actions = append(s.actions, action{"Push and Pull", 12, m.pushAndPull}, action{"Delayed.Add", 6, m.enqueue}, action{"Apply", 3, m.apply})
	}
	return node[A]{
		averages: m.inner.averages,
		build: func() opt.Optimizer[A] {
			m.library = must(opt.NewDelayed(m.inner.build(), m.cfg))
			return m.library
		},
		step: func(g gradient, lr float64) { m.update(g, lr, 0, nil) },
	}
}

func (m *delayed[A]) rateFactor(age float64) float64 {
	x := m.cfg.Factor * age / float64(m.cfg.MaxDelay)
	switch m.cfg.Compensation {
	case opt.StaleLinear:
		return max(m.cfg.MinScale, 1-x)
	case opt.StaleExponential:
		return max(m.cfg.MinScale, math.Exp(-x))
	case opt.StaleAdaptive:
		return max(m.cfg.MinScale, 1/(1+x))
	case opt.StaleInverse:
		return min(1, 1/age)
	case opt.StaleWorkers:
		return min(1, float64(m.cfg.Workers)/age)
	default:
		return 1
	}
}

func (m *delayed[A]) corrects() bool { return m.cfg.Compensation >= opt.DCASGD }

func (m *delayed[A]) update(g gradient, lr float64, age int, pulled map[*tensor][]float64) {
	if m.corrects() {
		g = m.correct(g, pulled)
	}
	m.inner.step(g, lr*m.rateFactor(float64(age)))
	m.stats.Applied++
	m.stats.Delays[age]++
}

// correct is DC-ASGD. Rows that the snapshot lacks get no correction.
func (m *delayed[A]) correct(g gradient, pulled map[*tensor][]float64) gradient {
	corrected := gradient{}
	for _, t := range m.covered {
		if g[t] == nil {
			continue
		}
		e, squares, old := g[t].clone(), extended(m.squares[t], t.size()), pulled[t]
		corrected[t], m.squares[t] = e, squares
		for i, x := range e.values {
			if !e.touched[i] {
				continue
			}
			lambda := m.cfg.Lambda
			squares[i] = 0.95*squares[i] + 0.05*x*x
			if m.cfg.Compensation == opt.DCASGDAdaptive {
				lambda /= math.Sqrt(squares[i] + 1e-7)
			}
			if i < len(old) {
				e.values[i] += lambda * x * x * (t.weights[i] - old[i])
			}
		}
	}
	return corrected
}

func (m *delayed[A]) pushAndPull() {
	g, want := m.set()
	lr, age := m.rate(), m.stats.Applied-m.pulledApplied
	switch {
	case m.pulled == nil:
		require.ErrorIs(m.t, m.library.Push(&m.snapshot, g, lr), grad.ErrConfig)
	case m.loads != m.pulledLoads: // A checkpoint holds no snapshots, so the worker pulls again.
	case age > m.cfg.MaxDelay:
		require.ErrorIs(m.t, m.library.Push(&m.snapshot, g, lr), opt.ErrStale)
		m.stats.Dropped++
	default:
		m.ok(m.library.Push(&m.snapshot, g, lr))
		m.update(want, lr, age, m.pulled)
	}
	m.check()
	m.ok(m.library.Pull(&m.snapshot))
	m.pulled, m.pulledApplied, m.pulledLoads = map[*tensor][]float64{}, m.stats.Applied, m.loads
	for _, t := range m.covered {
		m.pulled[t] = slices.Clone(t.weights)
		p, _ := m.snapshot.Params().Lookup(t.name)
		require.True(m.t, slices.Equal(p.Data(), m.handle(t).Data()), "the snapshot of %v differs", t)
	}
}

func (m *delayed[A]) enqueue() {
	g, want := m.set()
	age := m.IntN(m.cfg.MaxDelay + 2)
	switch err := m.library.Add(g, age); {
	case m.corrects():
		require.ErrorIs(m.t, err, grad.ErrConfig)
	case age > m.cfg.MaxDelay:
		require.ErrorIs(m.t, err, opt.ErrStale)
		m.stats.Dropped++
	case len(m.queue) == m.cfg.Capacity:
		require.ErrorIs(m.t, err, opt.ErrFull)
	default:
		m.ok(err)
		m.queue = append(m.queue, queued{want, age})
	}
	m.reclaim()
	m.check()
}

func (m *delayed[A]) apply() {
	lr := m.rate()
	require.Equal(m.t, len(m.queue), must(m.library.Apply(lr)))
	for _, q := range m.queue {
		m.update(q.gradient, lr, q.age, nil)
	}
	m.queue = nil
	m.check()
}

func (m *delayed[A]) check() {
	m.checkWeights()
	m.stats.Waiting = len(m.queue)
	require.Equal(m.t, m.stats, m.library.Stats())
}
