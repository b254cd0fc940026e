package opt

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/sparsify"
	"github.com/gradfold/gradfold/state"
)

// Sparse wraps any [Optimizer], and hands it only the blocks of a dense gradient
// that its [SparseConfig] keeps. A skipped block gets no decay and no momentum,
// so Sparse around Adam is lazy Adam. Entries that are sparse already pass
// through, and are counted.
//
// If you know which rows a batch touches, [grad.Param.Rows] is far cheaper:
// Sparse must read the whole gradient to find them.
type Sparse[A grad.Float] struct {
	_           [0]func()
	inner       Optimizer[A]
	check, step sparsify.Use // These call inner.
	manager     *SparseManager[A]
	submitted   *grad.Gradients[A]
	named       []grad.Grad[A]
}

// NewSparse wraps inner.
func NewSparse[A grad.Float](inner Optimizer[A], cfg SparseConfig) (*Sparse[A], error) {
	if _, err := innerParams(inner, "Sparse"); err != nil {
		return nil, err
	}
	manager, err := NewSparseManager(inner.Params(), cfg)
	if err != nil {
		return nil, err
	}
	manager.depth = nesting[*Sparse[A]](inner)
	u := &untyped[A]{Optimizer: inner}
	return &Sparse[A]{inner: inner, check: u.Check, step: u.Step, manager: manager, submitted: grad.NewGradients(inner.Params())}, nil
}

// Manager returns what holds the residuals and the statistics.
func (s *Sparse[A]) Manager() *SparseManager[A] {
	if s == nil {
		return nil
	}
	return s.manager
}

// Params returns the parameters that Step updates.
func (s *Sparse[A]) Params() *grad.Params[A] {
	if s.Manager() == nil {
		return nil
	}
	return s.inner.Params()
}

// Check returns the error that Step would. It must select the blocks to know,
// but a Step of the same gradients then need not.
func (s *Sparse[A]) Check(g *grad.Gradients[A], lr float64) error {
	if s.Manager() == nil {
		return check.Uninitialized("Sparse")
	}
	return s.manager.filter.Propose(gradientsOf(g), s.check, lr)
}

// Step applies the kept blocks of g. If the inner optimizer refuses them, the
// residuals and the statistics stay as they were.
//
// What is held back never blocks later gradients. If it is what makes a step
// overflow, being over twice as large as anything in g, its largest elements are
// discarded and the step is taken without them.
func (s *Sparse[A]) Step(g *grad.Gradients[A], lr float64) error {
	if s.Manager() == nil {
		return check.Uninitialized("Sparse")
	}
	err := s.manager.filter.Propose(gradientsOf(g), s.step, lr)
	if err == nil {
		s.manager.filter.Commit()
	}
	return err
}

// Submit is Step for dense gradients by name.
func (s *Sparse[A]) Submit(gradients map[string][]A, lr float64) error {
	if s.Manager() == nil {
		return check.Uninitialized("Sparse")
	}
	s.named = s.named[:0]
	for name, values := range gradients {
		s.named = append(s.named, grad.Named(name, values))
	}
	if err := s.submitted.Set(s.named...); err != nil {
		return err
	}
	return s.Step(s.submitted, lr)
}

// SetEnabled turns the selection on or off. While it is off, gradients pass
// through whole and uncounted, and what is held back joins its parameter's next
// dense gradient. It is a setting, so checkpoints do not hold it.
func (s *Sparse[A]) SetEnabled(enabled bool) {
	if m := s.Manager(); m != nil {
		m.filter.SetEnabled(enabled)
	}
}

// ParamStats is [SparseManager.ParamStats].
func (s *Sparse[A]) ParamStats(name string) (PatternStats, bool) { return s.Manager().ParamStats(name) }

// Stats is [SparseManager.Stats].
func (s *Sparse[A]) Stats() SparseStats { return s.Manager().Stats() }

// State makes the inner optimizer, the residuals and the statistics a [state.Part].
func (s *Sparse[A]) State(r *state.Registry) {
	if s.Manager() == nil {
		r.Fail(check.Uninitialized("Sparse"))
		return
	}
	s.inner.State(r)
	m := s.manager
	m.filter.State(r, rule.FreeRoot("sparse", m.depth, func(root string) bool {
		return rule.TakenForAny(r, m.params, root, sparsify.UpdatesName)
	}))
}
