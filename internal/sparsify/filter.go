package sparsify

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/internal/sweep"
	"github.com/gradfold/gradfold/state"
)

// Filter selects the blocks of a view's gradients. An update has two phases:
// Propose changes only scratch memory, and Commit follows once the result has been applied.
type Filter interface {
	SetEnabled(enabled bool)
	Propose(g store.AnyGradients, use Use, lr float64) error
	Commit()
	State(r *state.Registry, root string)
	Stats(place int) *Stats
	HotAndCold(place int) (hot, cold int)
	ResetStats()
}

// Use takes the kept blocks of a gradient, as an optimizer's Check or Step does.
type Use func(kept store.AnyGradients, lr float64) error

type filter[A kernels.Float] struct {
	params   *params.Params
	states   []paramState[A] // by place in the view
	disabled bool

	// The plan is for this gradient at this version. It serves both a Check and the
	// Step that follows.
	planned store.AnyGradients
	version uint64

	// residualLimit is the magnitude above which the plan discards an element of a
	// residual. It is infinite unless the residuals have made the result overflow.
	residualLimit float64

	incoming []store.Entry[A] // the view's entries, as they came
	passed   []store.Entry[A] // what is kept of each, perhaps no block at all
	entries  []store.Entry[A] // those of passed that are not empty
	out      store.AnyGradients

	scale, scaleAndAdd, peak kernels.Op[A]
	batch                    sweep.Batch[A]
	pattern                  patternBuilder
}

// paramState is what a Filter keeps for one parameter.
type paramState[A kernels.Float] struct {
	selector blockSelector[A]
	residual residual[A]
	stats    Stats
}

// New returns a filter for a view, which it seals. It is not inlined, so that its
// generic code is compiled only in this package.
//
//go:noinline
func New(view *params.Params, elementSize int, settings func(*params.Binding) Settings) Filter {
	if elementSize == 4 {
		return newFilter[float32](view, settings)
	}
	return newFilter[float64](view, settings)
}

func newFilter[A kernels.Float](view *params.Params, settings func(*params.Binding) Settings) Filter {
	f := &filter[A]{
		params: view,
		states: make([]paramState[A], view.Len()),
		out:    store.NewAnyGradients(view, kernels.Size[A]()),
		peak:   kernels.NewOp[A](kernels.OpPeak, 1),
	}
	for i, b := range view.All() {
		f.stateOf(i).selector.Settings = settings(b)
	}
	return f
}

func (f *filter[A]) stateOf(param int) *paramState[A] { return &f.states[f.params.Place(param)] }

// SetEnabled turns the selection and the counting on or off. Residuals are added either way.
func (f *filter[A]) SetEnabled(enabled bool) { f.disabled, f.planned = !enabled, nil }

// Propose hands the kept blocks of g to use, and returns its error. They borrow
// from g and last until Commit.
//
// If the result overflows, or use finds that it would, and the residuals are to
// blame, Propose tries again without their largest elements. Otherwise what remains
// of one huge gradient would have every later one refused.
func (f *filter[A]) Propose(g store.AnyGradients, use Use, lr float64) error {
	entries, err := store.For[A](g, f.params)
	if err != nil {
		return err
	}
	if g != f.planned || g.Version() != f.version {
		f.residualLimit = math.Inf(1)
		err = f.plan(entries, g.Scale())
	}
	for f.planned = nil; ; err = f.plan(entries, g.Scale()) {
		if err == nil {
			err = use(f.out, lr)
		}
		if err == nil {
			f.planned, f.version = g, g.Version()
			return nil
		}
		if !errors.Is(err, check.ErrNonFinite) || !f.lowerResidualLimit(g.Scale()) {
			return err
		}
	}
}

// lowerResidualLimit excludes the largest elements of the residuals from the next
// plan. It is false if they are not much larger than the gradient, which is then
// itself too large.
func (f *filter[A]) lowerResidualLimit(scale float64) bool {
	var gradientPeak, residualPeak float64
	for _, e := range f.incoming {
		gradientPeak = max(gradientPeak, kernels.Peak(e.Values)*scale)
		if r := &f.stateOf(e.Param).residual; r.held && !e.Sparse() {
			residualPeak = max(residualPeak, r.peakUpTo(f.residualLimit))
		}
	}
	f.residualLimit = max(residualPeak/1024, gradientPeak)
	return residualPeak > 2*gradientPeak
}

// plan fills out with what is kept of the entries.
func (f *filter[A]) plan(entries []store.Entry[A], scale float64) error {
	f.out.Expire()
	f.incoming = f.incoming[:0]
	for _, e := range store.Within(f.params, entries) {
		f.incoming = append(f.incoming, *e)
	}
	f.passed = append(f.passed[:0], f.incoming...)
	// A residual has its scale applied already, and all entries must share one scale.
	if slices.ContainsFunc(f.incoming, f.usesResidual) {
		f.addResiduals(scale)
		scale = 1
	}
	if !f.disabled {
		if err := f.selectBlocks(scale); err != nil {
			return err
		}
	}
	f.entries = f.entries[:0]
	for _, e := range f.passed {
		if !e.Sparse() || len(e.Index) > 0 {
			f.entries = append(f.entries, e)
		}
	}
	return store.Adopt(f.out, f.entries, scale)
}

// usesResidual reports whether an entry gets a residual added, or may leave one.
func (f *filter[A]) usesResidual(e store.Entry[A]) bool {
	p := f.stateOf(e.Param)
	return !e.Sparse() && (p.residual.held || p.selector.holdsBack() && !f.disabled)
}

// addResiduals replaces the values of the passed entries by scaled copies, to
// which the residuals are added.
func (f *filter[A]) addResiduals(scale float64) {
	f.scale = kernels.GradientOp[A](kernels.OpScale, scale)
	f.scaleAndAdd = f.scale
	f.scaleAndAdd.Enable(kernels.ScalePlus, true)
	for i := range f.passed {
		e := &f.passed[i]
		if scale == 1 && !f.usesResidual(*e) {
			continue
		}
		r := &f.stateOf(e.Param).residual
		r.sum = mem.Grown(r.sum[:0], len(e.Values))
		switch {
		case !r.held || e.Sparse():
			f.batch.AddDense(&f.scale, len(e.Values), e.Values, r.sum)
		case math.IsInf(f.residualLimit, 1):
			r.extend(e.Size)
			f.batch.AddDense(&f.scaleAndAdd, len(e.Values), e.Values, r.sum, r.values)
		default:
			kernels.Scale(r.sum, e.Values, scale)
			r.addUpTo(f.residualLimit)
		}
		e.Values, e.Measured = r.sum, false
	}
	f.batch.Finish(f.params.Parallelism())
}

// selectBlocks replaces the dense passed entries by their kept blocks.
func (f *filter[A]) selectBlocks(scale float64) error {
	for i := range f.passed {
		if e := &f.passed[i]; !e.Sparse() {
			s := &f.stateOf(e.Param).selector
			blocks := s.blocks(e)
			s.peaks = mem.Grown(s.peaks[:0], blocks.Count())
			f.batch.AddRuns(&f.peak, blocks, e.Values).Into(s.peaks)
		}
	}
	f.batch.Finish(f.params.Parallelism())
	for i := range f.passed {
		if e := &f.passed[i]; !e.Sparse() {
			p := f.stateOf(e.Param)
			if p.residual.held && !kernels.Finite(p.selector.peaks) {
				return fmt.Errorf("%w: %q overflows when what was held back is added", check.ErrNonFinite, f.params.Bindings()[e.Param].Name())
			}
			*e = p.selector.selectBlocks(*e, scale)
		}
	}
	return nil
}

// Commit updates the residuals and the statistics, after a Propose that succeeded.
func (f *filter[A]) Commit() {
	for i := range f.incoming {
		in, passed := &f.incoming[i], &f.passed[i]
		p := f.stateOf(in.Param)
		if f.usesResidual(*in) {
			p.residual.commit(passed, p.selector.holdsBack())
		}
		if !f.disabled {
			f.count(p, in, passed)
		}
	}
	f.planned = nil
}

// UpdatesName is the end of a name that State uses for every parameter.
const UpdatesName = "updates"

// State names the residuals and the statistics, each as root + parameter + "." + its own name.
func (f *filter[A]) State(r *state.Registry, root string) {
	for i, b := range f.params.All() {
		p, prefix := f.stateOf(i), root+b.Name()+"."
		r.OwnedBy(b.Name(), state.Other, func() {
			p.stats.state(r, prefix, kernels.CeilDiv(b.Size, p.selector.BlockSize))
			p.residual.state(r, prefix, b)
		})
	}
	r.OnLoad(func() { f.planned = nil })
}
