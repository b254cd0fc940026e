package modeltest

import (
	"cmp"
	"math"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// sparse is the model of opt.Sparse.
type sparse[A grad.Float] struct {
	*scenario[A]
	cfg       opt.SparseConfig
	enabled   bool
	residuals map[*tensor][]float64
	updates   int
	library   *opt.Sparse[A]
}

func drawSparse[A grad.Float](s *scenario[A], tensors []*tensor, depth int) node[A] {
	m := &sparse[A]{scenario: s, enabled: true, residuals: map[*tensor][]float64{}, cfg: opt.SparseConfig{
		BlockSize:     pick(s.random, 0, 0, 5, 64),
		Threshold:     pick(s.random, 0, 0, 0.4321),
		Adaptive:      s.oneIn(5),
		KeepTop:       s.maybe(0.25),
		MinSparsity:   pick(s.random, 0, 0, 0.3),
		Discard:       s.oneIn(4),
		TrackPatterns: s.oneIn(2),
	}}
	s.note("Sparse %+v of:", m.cfg)
	inner := s.drawTree(tensors, depth+1)
	s.actions = append(s.actions, action{"Sparse.SetEnabled", 2, func() {
		require.Equal(s.t, m.updates, m.library.Stats().Updates)
		m.enabled = !s.oneIn(3)
		m.library.SetEnabled(m.enabled)
	}})
	return node[A]{
		averages: inner.averages,
		build: func() opt.Optimizer[A] {
			m.library = must(opt.NewSparse(inner.build(), m.cfg))
			m.library.SetEnabled(m.enabled)
			return m.library
		},
		step: func(g gradient, lr float64) {
			passed := gradient{}
			for _, t := range tensors {
				if e := m.filter(t, g[t]); e != nil {
					passed[t] = e
				}
			}
			inner.step(passed, lr)
		},
	}
}

// filter returns what the inner optimizer gets of an entry, which may be nothing.
func (m *sparse[A]) filter(t *tensor, e *entry) *entry {
	if e != nil && m.enabled {
		m.updates++
	}
	if e == nil || !e.dense {
		return e
	}
	e = e.clone()
	m.residuals[t] = extended(m.residuals[t], t.size())
	residual := m.residuals[t]
	for i := range e.values {
		e.values[i] += residual[i]
		residual[i] = 0
	}
	if !m.enabled {
		return e
	}
	width := cmp.Or(m.cfg.BlockSize, 32)
	if m.cfg.BlockSize == 0 && len(t.shape) > 1 {
		width = t.rowSize()
	}
	keep, kept := m.choose(e.values, width)
	if skipped := len(keep) - kept; skipped == 0 || float64(skipped)/float64(len(keep)) < m.cfg.MinSparsity {
		return e
	}
	e.dense = false
	for i, x := range e.values {
		if !keep[i/width] {
			if !m.cfg.Discard {
				residual[i] = x
			}
			e.values[i], e.touched[i] = 0, false
		}
	}
	if kept == 0 {
		return nil
	}
	return e
}

// choose says of each block whether it is kept, and how many are.
func (m *sparse[A]) choose(values []float64, width int) (keep []bool, kept int) {
	threshold := m.cfg.Threshold
	if m.cfg.Adaptive {
		var sum, squares float64
		for _, x := range values {
			sum, squares = sum+x, squares+x*x
		}
		n := float64(len(values))
		threshold = min(max(0.1*math.Sqrt(max(0, squares/n-sum*sum/n/n)), threshold), 0.01*math.Sqrt(squares))
	}
	var peaks []float64
	var order []int
	for block := range slices.Chunk(values, width) {
		peak := max(slices.Max(block), -slices.Min(block))
		m.noteCloseCall(peak, threshold)
		if peak > threshold {
			order = append(order, len(peaks))
		}
		peaks = append(peaks, peak)
	}
	if limit := int(math.Ceil(m.cfg.KeepTop * float64(len(peaks)))); limit > 0 && limit < len(order) {
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(peaks[b], peaks[a]) })
		m.noteCloseCall(peaks[order[limit]], peaks[order[limit-1]])
		order = order[:limit]
	}
	keep = make([]bool, len(peaks))
	for _, block := range order {
		keep[block] = true
	}
	return keep, len(order)
}

// noteCloseCall ends the scenario if rounding could reverse a comparison.
func (m *sparse[A]) noteCloseCall(a, b float64) {
	if a != b && m.near(a, b, b/50) {
		m.undecidable = true
	}
}
