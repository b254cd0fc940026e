package opt

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/internal/sweep"
	"github.com/gradfold/gradfold/state"
)

// SparseManager selects the blocks for [Sparse], and keeps the residuals and
// the statistics. Alone, it compresses gradients before they are sent.
type SparseManager[A grad.Float] struct {
	_        [0]func()
	params   *store.Params[A]
	cfg      SparseConfig
	sieves   []sieve[A] // by parameter index
	disabled bool
	depth    int // how many of Sparse are inside this one

	// An update is planned, which changes only scratch memory, and committed once
	// it has been applied. A plan serves both the Check and the Step of one gradient.
	planned  *store.Gradients[A]
	version  uint64
	incoming []store.Entry[A] // as they came
	passed   []store.Entry[A] // one for each of those, perhaps without runs
	entries  []store.Entry[A] // those that have runs
	out      *store.Gradients[A]

	compressed *store.Gradients[A] // a copy of out, for Compress

	scale, scalePlus, peak kernels.Op[A]
	batch                  sweep.Batch[A]
	marks                  marks
}

// NewSparseManager returns a manager for ps.
func NewSparseManager[A grad.Float](ps *grad.Params[A], cfg SparseConfig) (*SparseManager[A], error) {
	if ps == nil {
		return nil, fmt.Errorf("%w: a SparseManager needs Params, got nil", grad.ErrConfig)
	}
	params := paramsOf(ps)
	if err := checkSparse(&cfg, params); err != nil {
		return nil, err
	}
	m := &SparseManager[A]{params: params, cfg: cfg, out: store.NewGradients(params), peak: kernels.NewOp[A](kernels.OpPeak, 1)}
	m.compressed, m.sieves = store.NewGradients(params), make([]sieve[A], len(params.Bindings()))
	for i, b := range params.All() {
		s := &m.sieves[i]
		s.width, s.threshold = blockWidth(&cfg, b), cfg.threshold(b.Name())
		s.feedback = !cfg.Discard && (s.threshold > 0 || cfg.Adaptive || cfg.KeepTop > 0)
	}
	m.cfg.Thresholds = nil // the caller's map
	return m, nil
}

func (m *SparseManager[A]) made() bool { return m != nil && m.params != nil }

// Compress returns the kept blocks of g, counts them, and holds back the rest.
// The result does not depend on g, and is valid until the next call.
func (m *SparseManager[A]) Compress(g *grad.Gradients[A]) (*grad.Gradients[A], error) {
	if m.made() && gradientsOf(g) == m.compressed {
		g = g.Clone()
	}
	if _, err := m.plan(g); err != nil {
		return nil, err
	}
	if err := m.compressed.CopyFrom(m.out); err != nil {
		return nil, err
	}
	m.commit()
	return (*grad.Gradients[A])(m.compressed), nil
}

// plan returns the gradients to pass on. They borrow from g, and last until commit.
func (m *SparseManager[A]) plan(gradients *grad.Gradients[A]) (*grad.Gradients[A], error) {
	if !m.made() {
		return nil, check.Uninitialized("SparseManager")
	}
	g := gradientsOf(gradients)
	entries, err := g.For(m.params)
	if err != nil {
		return nil, err
	}
	if g != m.planned || g.Version() != m.version {
		m.planned = nil
		m.out.Expire()
		if err := m.replan(entries, g.Scale()); err != nil {
			return nil, err
		}
		m.planned, m.version = g, g.Version()
	}
	return (*grad.Gradients[A])(m.out), nil
}

func (m *SparseManager[A]) replan(entries []store.Entry[A], scale float64) error {
	m.incoming = m.incoming[:0]
	for i := range entries {
		if m.params.Has(entries[i].Param) {
			m.incoming = append(m.incoming, entries[i])
		}
	}
	m.passed = append(m.passed[:0], m.incoming...)
	// A residual has its scale applied, and all entries share one scale.
	if slices.ContainsFunc(m.incoming, m.usesResidual) {
		m.applyScale(scale)
		scale = 1
	}
	if !m.disabled {
		if err := m.sift(scale); err != nil {
			return err
		}
	}
	m.entries = m.entries[:0]
	for _, e := range m.passed {
		if !e.Sparse() || len(e.Index) > 0 {
			m.entries = append(m.entries, e)
		}
	}
	return m.out.Adopt(m.entries, scale, 0)
}

func (m *SparseManager[A]) usesResidual(e store.Entry[A]) bool {
	s := &m.sieves[e.Param]
	return !e.Sparse() && (s.holding || s.feedback && !m.disabled)
}

// applyScale replaces the values of the passed entries by scaled copies, to
// which the residuals are added.
func (m *SparseManager[A]) applyScale(scale float64) {
	m.scale = kernels.GradientOp[A](kernels.OpScale, scale)
	m.scalePlus = m.scale
	m.scalePlus.Enable(kernels.ScalePlus, true)
	for i := range m.passed {
		e := &m.passed[i]
		if scale == 1 && !m.usesResidual(*e) {
			continue
		}
		s := &m.sieves[e.Param]
		s.work = mem.Grown(s.work[:0], len(e.Values))
		if s.holding && !e.Sparse() {
			s.extendResidual(e.Size)
			m.batch.AddDense(&m.scalePlus, len(e.Values), e.Values, s.work, s.residual)
		} else {
			m.batch.AddDense(&m.scale, len(e.Values), e.Values, s.work)
		}
		e.Values, e.Measured = s.work, false
	}
	m.batch.Finish(m.params.Parallelism())
}

// sift replaces the dense passed entries by their kept blocks.
func (m *SparseManager[A]) sift(scale float64) error {
	for i := range m.passed {
		if e := &m.passed[i]; !e.Sparse() {
			s := &m.sieves[e.Param]
			blocks := s.blocks(e)
			s.peaks = mem.Grown(s.peaks[:0], blocks.Count())
			m.batch.AddRuns(&m.peak, blocks, e.Values).Into(s.peaks)
		}
	}
	m.batch.Finish(m.params.Parallelism())
	for i := range m.passed {
		if e := &m.passed[i]; !e.Sparse() {
			s := &m.sieves[e.Param]
			if s.holding && !kernels.Finite(s.peaks) {
				return fmt.Errorf("%w: %q overflows when what was held back is added", grad.ErrNonFinite, m.params.Bindings()[e.Param].Name())
			}
			*e = s.pick(&m.cfg, *e, scale)
		}
	}
	return nil
}

func (m *SparseManager[A]) commit() {
	for i := range m.incoming {
		in, passed := &m.incoming[i], &m.passed[i]
		s := &m.sieves[in.Param]
		if m.usesResidual(*in) {
			s.holdBack(passed)
		}
		if !m.disabled {
			m.count(s, in, passed)
		}
	}
	m.planned = nil
}

// count adds an update to a parameter's statistics.
func (m *SparseManager[A]) count(s *sieve[A], in, passed *store.Entry[A]) {
	blocks := kernels.CeilDiv(in.Size, s.width)
	m.marks.start(blocks)
	if in.Sparse() {
		for run := range in.Index {
			offset, n := in.At(run)
			for block := offset / s.width; block <= (offset+n-1)/s.width; block++ {
				m.marks.add(block)
			}
		}
	} else {
		for _, block := range s.kept {
			m.marks.add(block)
		}
	}
	kept := m.marks.finish()
	if m.cfg.TrackPatterns {
		s.stats.patterns.remember(kept)
	}
	size := int64(kernels.Size[A]())
	s.stats.add(kept.len(), blocks, passed.Sparse(), int64(in.Size)*size, int64(len(passed.Values))*size+8*int64(len(passed.Index)))
}

// ParamStats describes one parameter. It is false until that has had an update.
func (m *SparseManager[A]) ParamStats(name string) (PatternStats, bool) {
	if !m.made() {
		return PatternStats{}, false
	}
	param, ok := m.params.Lookup(name)
	if !ok || m.sieves[param].stats.updates == 0 {
		return PatternStats{}, false
	}
	s := &m.sieves[param]
	return s.stats.describe(kernels.CeilDiv(m.params.Bindings()[param].Size, s.width)), true
}

// Stats sums up all parameters.
func (m *SparseManager[A]) Stats() SparseStats {
	var total sparseTotal
	if m.made() {
		for i := range m.sieves {
			total.add(&m.sieves[i].stats)
		}
	}
	return total.describe()
}

// ResetStats forgets the statistics and the patterns, but not the residuals.
func (m *SparseManager[A]) ResetStats() {
	if m.made() {
		for i := range m.sieves {
			m.sieves[i].stats = sieveStats{}
		}
	}
}

// State makes the residuals and the statistics a [state.Part].
func (m *SparseManager[A]) State(r *state.Registry) {
	if !m.made() {
		r.Fail(check.Uninitialized("SparseManager"))
		return
	}
	for i, b := range m.params.All() {
		m.sieves[i].state(r, stateRoot("sparse", m.depth)+b.Name()+".", b)
	}
	r.OnLoad(func() { m.planned = nil })
}
