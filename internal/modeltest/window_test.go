package modeltest

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective/collectivetest"
	"github.com/gradfold/gradfold/matrix"
	"github.com/gradfold/gradfold/state"
)

// window is the model of an accumulator.
type window struct {
	tensors []*tensor
	cfg     grad.Config
	closed  int

	sum     gradient
	pending int
	weight  float64
	spoiled bool // A NaN has been added.

	// If the noise is tracked, this is Σw·|g|² of the first micro-batch, and a bound for its rounding.
	probe, probeMagnitude float64
}

func (w *window) add(weight float64, terms []term) {
	first := w.weight == 0 && weight > 0
	w.pending++
	w.weight += weight
	switch {
	case weight == 0:
	case w.cfg.Mode == grad.Mean:
		w.sum.add(w.tensors, weight, terms)
	default:
		w.sum.add(w.tensors, 1, terms)
	}
	if first && (w.cfg.TrackNoise || w.cfg.MaxTarget > 0) {
		norm, magnitude := w.sum.norm()
		w.probe, w.probeMagnitude = norm*norm/weight, magnitude*magnitude/weight
	}
}

// ready is given the library's target, which MaxTarget lets follow the noise.
func (w *window) ready(target float64) bool {
	switch {
	case w.cfg.Target > 0:
		return w.weight >= target
	case w.cfg.Ramp != nil:
		return w.pending >= w.cfg.Ramp(w.closed)
	default:
		return w.pending >= w.cfg.Steps
	}
}

// scale returns what turns the sum into the gradient, before any clipping.
func (w *window) scale() float64 {
	if w.cfg.Mode == grad.Sum {
		return cmp.Or(w.cfg.Scale, 1)
	}
	return cmp.Or(w.cfg.Scale, 1) / w.weight
}

func (w *window) drop() {
	*w = window{tensors: w.tensors, cfg: w.cfg, closed: w.closed, sum: gradient{}}
}

func (s *scenario[A]) drawWindow() {
	s.window = window{tensors: s.subset(s.tensors), cfg: s.drawConfig(), sum: gradient{}}
	s.note("accumulator on %v", s.window.tensors)
}

func (s *scenario[A]) drawConfig() grad.Config {
	cfg := grad.Config{
		Mode:       pick(s.random, grad.Mean, grad.Mean, grad.MeanOfSums, grad.Sum),
		NonFinite:  pick(s.random, grad.SkipWindow, grad.SkipWindow, grad.SkipBatch),
		Scale:      s.maybe(0.7),
		MaxNorm:    pick(s.random, 0, 0, 1.5, 40),
		MaxValue:   pick(s.random, 0, 0, 0, 0.6),
		TrackNoise: s.oneIn(3) || s.profile.cheap,
	}
	switch s.IntN(4) {
	case 0:
		cfg.Target, cfg.MaxTarget = 5, s.maybe(9)
	case 1:
		cfg.Ramp = func(window int) int { return 1 + window%3 }
	default:
		cfg.Steps = 1 + s.IntN(4)
	}
	s.note("    %+v", cfg)
	return cfg
}

func (s *scenario[A]) reconfigure() {
	cfg := s.drawConfig()
	if s.window.pending > 0 {
		cfg.Mode = s.window.cfg.Mode
	}
	s.ok(s.accumulator.SetConfig(cfg))
	s.window.cfg = cfg
}

// drawWeight returns weights whose sums are exact, so that Ready can be predicted.
func (s *scenario[A]) drawWeight() float64 {
	weight := pick(s.random, 1, 1, 1, 2, 3, 3, 0.75, 100, 0)
	s.note("    weight %v", weight)
	return weight
}

// addTo adds one micro-batch to an accumulator and to the model.
func (s *scenario[A]) addTo(accumulator *grad.Accumulator[A]) {
	weight := s.drawWeight()
	grads, terms := s.drawBatch()
	if s.maybeGrow(terms) && s.oneIn(2) { // Gradients from after the growth come first.
		later, laterTerms := s.drawBatch()
		s.ok(accumulator.Add(1, later...))
		s.window.add(1, laterTerms)
	}
	s.ok(accumulator.Add(weight, grads...))
	s.window.add(weight, terms)
	s.reclaim()
}

// maybeGrow may rebind the parameter of one of the terms, which then cover only its old rows.
func (s *scenario[A]) maybeGrow(terms []term) bool {
	if !s.growing || !s.oneIn(3) || len(terms) == 0 || slices.ContainsFunc(terms, func(m term) bool { return m.byName }) {
		return false
	}
	s.rebind(pick(s.random, terms...).tensor)
	return true
}

func (s *scenario[A]) add() {
	s.addTo(s.accumulator)
	s.takeIfReady()
}

func (s *scenario[A]) addAll() {
	batches := make([]grad.Batch[A], s.IntN(7))
	var all []term
	for i := range batches {
		var terms []term
		batches[i].Weight = s.drawWeight()
		batches[i].Grads, terms = s.drawBatch()
		s.window.add(batches[i].Weight, terms)
		all = append(all, terms...)
		s.maybeGrow(all)
	}
	if s.uninterrupted { // The twin shows that AddAll gives the bits of one Add after another.
		for _, b := range batches {
			s.ok(s.accumulator.Add(b.Weight, b.Grads...))
		}
	} else {
		s.ok(s.accumulator.AddAll(batches...))
	}
	s.reclaim()
	s.takeIfReady()
}

// takeIfReady sometimes leaves a full window open, to be added to.
func (s *scenario[A]) takeIfReady() {
	s.checkCounts()
	s.checkProbe()
	if s.accumulator.Ready() && !s.oneIn(8) {
		s.take()
	}
}

// checkProbe compares what the noise scale will be estimated from, which a checkpoint shows.
func (s *scenario[A]) checkProbe() {
	w := &s.window
	s.ok(state.Export(func(items []state.Item, _ map[string]string) error {
		for _, item := range items {
			if item.Name == "gradfold.window.probe_squares" && !w.spoiled {
				got := math.Float64frombits(binary.NativeEndian.Uint64(item.Data))
				require.True(s.t, s.near(got, w.probe, w.probeMagnitude), "the probe has %v, and the model %v", got, w.probe)
			}
		}
		return nil
	}, s.accumulator))
}

func (s *scenario[A]) addNaN() {
	i := slices.IndexFunc(s.window.tensors, func(t *tensor) bool { return t.size() > 0 && s.oneIn(2) })
	if i < 0 {
		return
	}
	t := s.window.tensors[i]
	values := s.values(t.size())
	values[s.IntN(len(values))] = pick(s.random, math.NaN(), math.Inf(1), math.Inf(-1))
	p, lent := s.handle(t), s.lend(values)
	bad := pick(s.random, p.Dense(lent), p.Blocks(len(lent), []int{0}, lent), p.ColumnSums(matrix.Of(lent, 1, len(lent))),
		p.Product(matrix.Of([]A{1}, 1, 1), matrix.Of(lent, 1, len(lent))))
	if len(t.shape) > 1 {
		bad = pick(s.random, p.Dense(lent), p.Rows(countTo(t.shape[0]), lent))
	}
	s.requireRefusal(grad.ErrNonFinite, func() error { return s.direct.Set(bad) })
	copy(lent, convert[A](values)) // The refusal has reclaimed it.
	add := func() error { return s.accumulator.Add(1, bad) }
	if s.window.cfg.NonFinite == grad.SkipBatch {
		s.requireRefusal(grad.ErrNonFinite, add)
		return
	}
	s.ok(add())
	s.window.add(1, nil)
	s.window.spoiled = true
}

// allReduce joins the window with that of a second process.
func (s *scenario[A]) allReduce() {
	accumulators := []*grad.Accumulator[A]{s.accumulator, must(grad.NewAccumulator(s.view(s.window.tensors), s.window.cfg))}
	for range s.IntN(3) {
		s.addTo(accumulators[1])
	}
	s.ok(errors.Join(collectivetest.Run(collectivetest.Group(2), func(m *collectivetest.Member) error {
		return accumulators[m.Rank()].AllReduce(s.t.Context(), m)
	})...))
	s.take()
}

func (s *scenario[A]) take() { s.takeAndStep() }

// takeAndStep returns the library's gradient, or nil if the window has none.
func (s *scenario[A]) takeAndStep() *grad.Gradients[A] {
	s.note("    Take")
	w := &s.window
	defer w.drop()
	g, err := s.accumulator.Take()
	switch {
	case w.weight == 0:
		require.ErrorIs(s.t, err, grad.ErrEmpty)
	case w.spoiled:
		require.ErrorIs(s.t, err, grad.ErrNonFinite)
	default:
		s.ok(err)
		w.closed++
		w.sum.scale(w.scale())
		w.sum.clamp(w.cfg.MaxValue)
		s.checkNorm(g.UnclippedNorm(), w.sum)
		for t, e := range w.sum {
			norm, _ := g.NormOf(t.name)
			s.checkNorm(norm, gradient{t: e})
		}
		w.sum.clip(w.cfg.MaxNorm)
		s.step(s.adjust(g, w.sum), w.sum)
	}
	return g
}

func (s *scenario[A]) peek() {
	if s.window.spoiled {
		return
	}
	t := pick(s.random, s.tensors...)
	got, ok := s.accumulator.Peek(t.name)
	require.Equal(s.t, s.window.sum[t] != nil, ok, "whether %v has a gradient", t)
	if ok {
		s.checkValues(t, got, s.window.sum[t].clone().scale(s.window.scale()))
	}
}

func (s *scenario[A]) reset() {
	s.accumulator.Reset()
	s.window.drop()
}

func (s *scenario[A]) checkCounts() {
	a, w := s.accumulator, &s.window
	require.Equal(s.t, w.pending, a.Pending(), "Pending")
	require.Equal(s.t, w.weight, a.Weight(), "Weight")
	require.Equal(s.t, w.closed, a.Windows(), "Windows")
	require.Equal(s.t, w.ready(a.Target()), a.Ready(), "Ready")
	require.True(s.t, a.Target() >= w.cfg.Target && a.Target() <= max(w.cfg.Target, w.cfg.MaxTarget), "Target is %v", a.Target())
}
