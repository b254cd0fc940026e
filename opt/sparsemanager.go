package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/sparsify"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// SparseManager selects the blocks for [Sparse], and keeps the residuals and
// the statistics. Alone, it compresses gradients before they are sent.
type SparseManager[A grad.Float] struct {
	_          [0]func()
	params     *params.Params
	filter     sparsify.Filter
	compressed *grad.Gradients[A] // what Compress returns
	keep       sparsify.Use       // This copies into compressed.
	depth      int                // how deep Sparse is known to be nested inside its Sparse
}

// NewSparseManager returns a manager for ps.
func NewSparseManager[A grad.Float](ps *grad.Params[A], cfg SparseConfig) (*SparseManager[A], error) {
	if ps == nil {
		return nil, fmt.Errorf("%w: a SparseManager needs Params, got nil", grad.ErrConfig)
	}
	if err := cfg.check(paramsOf(ps)); err != nil {
		return nil, err
	}
	filter := sparsify.New(paramsOf(ps), kernels.Size[A](), cfg.settingsFor)
	compressed := grad.NewGradients(ps)
	keep := func(kept store.AnyGradients, _ float64) error { return gradientsOf(compressed).CopyFrom(kept) }
	return &SparseManager[A]{params: paramsOf(ps), filter: filter, compressed: compressed, keep: keep}, nil
}

func (m *SparseManager[A]) initialized() bool { return m != nil && m.params != nil }

// Compress returns the kept blocks of g, counts them, and holds back the rest.
// The result does not depend on g, and is valid until the next call.
func (m *SparseManager[A]) Compress(g *grad.Gradients[A]) (*grad.Gradients[A], error) {
	if !m.initialized() {
		return nil, check.Uninitialized("SparseManager")
	}
	if g == m.compressed {
		g = g.Clone()
	}
	if err := m.filter.Propose(gradientsOf(g), m.keep, 0); err != nil {
		return nil, err
	}
	m.filter.Commit()
	return m.compressed, nil
}

// State makes the residuals and the statistics a [state.Part].
func (m *SparseManager[A]) State(r *state.Registry) {
	if !m.initialized() {
		r.Fail(check.Uninitialized("SparseManager"))
		return
	}
	m.filter.State(r, rule.StateRoot("sparse", m.depth))
}
