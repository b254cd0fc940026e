package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/sparsify"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// SparseManager selects the blocks for [Sparse], and keeps the residuals and
// the statistics. Alone, it compresses gradients before they are sent.
type SparseManager[A grad.Float] struct {
	_          [0]func()
	params     *store.Params[A]
	filter     *sparsify.Filter[A]
	compressed *store.Gradients[A] // what Compress returns
	depth      int                 // how deep Sparse is known to be nested inside its Sparse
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
	filter := sparsify.New(params, func(b *store.Binding[A]) sparsify.Settings { return sparseSettings(&cfg, b) })
	return &SparseManager[A]{params: params, filter: filter, compressed: store.NewGradients(params)}, nil
}

func (m *SparseManager[A]) initialized() bool { return m != nil && m.params != nil }

// Compress returns the kept blocks of g, counts them, and holds back the rest.
// The result does not depend on g, and is valid until the next call.
func (m *SparseManager[A]) Compress(g *grad.Gradients[A]) (*grad.Gradients[A], error) {
	if !m.initialized() {
		return nil, check.Uninitialized("SparseManager")
	}
	if gradientsOf(g) == m.compressed {
		g = g.Clone()
	}
	if err := m.filter.Propose(gradientsOf(g), m.compressed.CopyFrom); err != nil {
		return nil, err
	}
	m.filter.Commit()
	return (*grad.Gradients[A])(m.compressed), nil
}

// State makes the residuals and the statistics a [state.Part].
func (m *SparseManager[A]) State(r *state.Registry) {
	if !m.initialized() {
		r.Fail(check.Uninitialized("SparseManager"))
		return
	}
	m.filter.State(r, stateRoot(sparseKind, m.depth))
}
