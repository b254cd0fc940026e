package store

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/sweep"
)

// Gradients is a step's gradient: finite entries in the order of their
// parameters, under a pending scale. Reading it changes nothing.
type Gradients[A Float] struct {
	_         [0]func()
	params    *Params[A]
	entries   []Entry[A]
	norm      norm // without the scale
	scale     float64
	unclipped float64 // the scale, had there been no clipping
	expired   bool
	version   uint64

	// Set fills the spare sum, and swaps them if the result is finite.
	current, spare *Sum[A]
	few            *fewRowsScratch[A]

	// The memory of the entries that Mirror returns.
	copies []Entry[A]
	values []A
	index  []int

	op    kernels.Op[A]
	batch sweep.Batch[A]
}

// NewGradients returns an empty gradient, and seals the parameters.
func NewGradients[A Float](params *Params[A]) *Gradients[A] {
	params.Seal()
	return &Gradients[A]{params: params, scale: 1, unclipped: 1}
}

// Made fails unless g was built on parameters.
func (g *Gradients[A]) Made() error {
	if g == nil || g.params == nil {
		return fmt.Errorf("%w: the Gradients is nil or has no Params; make it with NewGradients", check.ErrConfig)
	}
	return nil
}

// Usable fails if g cannot be read.
func (g *Gradients[A]) Usable() error {
	if err := g.Made(); err != nil {
		return err
	}
	if g.expired {
		return fmt.Errorf("%w: apply them before the next Add or Reset, or Clone them", check.ErrExpired)
	}
	return nil
}

// Expire marks the memory of the entries as reused.
func (g *Gradients[A]) Expire() { g.expired = true }

// Version changes whenever the contents or the scale do.
func (g *Gradients[A]) Version() uint64 { return g.version }

// Scale returns the pending scale.
func (g *Gradients[A]) Scale() float64 { return g.read(func() float64 { return g.scale }) }

// Norm returns the L2 norm, scale included.
func (g *Gradients[A]) Norm() float64 { return g.read(func() float64 { return g.norm.times(g.scale) }) }

// UnclippedNorm returns what Norm would be without clipping.
func (g *Gradients[A]) UnclippedNorm() float64 {
	return g.read(func() float64 { return g.norm.times(g.unclipped) })
}

func (g *Gradients[A]) read(value func() float64) float64 {
	if g.Made() != nil || g.expired {
		return math.NaN()
	}
	return value()
}

// Adopt makes entries the contents, without a copy, clipped to maxNorm unless
// that is 0. It fails, and leaves g as it was, if a value is not finite.
func (g *Gradients[A]) Adopt(entries []Entry[A], scale, maxNorm float64) error {
	n, err := g.measure(entries)
	if err != nil {
		return err
	}
	return g.adopt(entries, n, scale, maxNorm)
}

// adopt is Adopt for measured entries whose norm is n.
func (g *Gradients[A]) adopt(entries []Entry[A], n norm, scale, maxNorm float64) error {
	clipped := scale
	if maxNorm > 0 && scale <= math.MaxFloat64 {
		clipped = n.clipped(scale, maxNorm)
	}
	if err := g.checkScale(entries, n, clipped); err != nil {
		return err
	}
	g.replace(entries, n, clipped, scale)
	return nil
}

func (g *Gradients[A]) replace(entries []Entry[A], n norm, scale, unclipped float64) {
	g.entries, g.norm, g.scale, g.unclipped, g.expired = entries, n, scale, unclipped, false
	g.version++
}

// Set replaces the contents with the sum of the gradients that describe puts in
// the plan, under a pending scale. It borrows dense values where it can.
func (g *Gradients[A]) Set(scale float64, describe func(*Plan[A]) error) error {
	if g.spare == nil {
		g.current, g.spare = NewSum(g.params), NewSum(g.params)
	}
	g.spare.Reset()
	err := g.spare.Add(Options{borrowUnlessIn: &g.current.memory}, func(p *Plan[A]) error {
		p.Begin(Weighting[A]{Factor: 1, Unit: 1, Measure: true})
		return describe(p)
	})
	if err != nil {
		return err
	}
	if err := g.Adopt(g.spare.Entries(), scale, 0); err != nil {
		return err
	}
	g.current, g.spare = g.spare, g.current
	return nil
}

// Rescale multiplies the pending scale.
func (g *Gradients[A]) Rescale(factor float64) error {
	if err := g.Usable(); err != nil {
		return err
	}
	if err := check.Amount("the factor", factor); err != nil {
		return err
	}
	if err := g.checkScale(g.entries, g.norm, g.scale*factor); err != nil {
		return err
	}
	g.scale, g.unclipped = g.scale*factor, min(g.unclipped*factor, math.MaxFloat64)
	g.version++
	return nil
}

// Clip lowers the pending scale until the norm is at most maxNorm.
func (g *Gradients[A]) Clip(maxNorm float64) error {
	if err := g.Usable(); err != nil {
		return err
	}
	if !(maxNorm > 0) {
		return fmt.Errorf("%w: the norm to clip to must be above 0, got %v", check.ErrConfig, maxNorm)
	}
	g.scale = g.norm.clipped(g.scale, maxNorm)
	g.version++
	return nil
}

// Values returns one parameter's gradient as a new dense slice, scale applied.
func (g *Gradients[A]) Values(name string) ([]A, bool) {
	at, ok := g.find(name)
	if !ok {
		return nil, false
	}
	e := &g.entries[at]
	return e.Expand(g.params.Bindings()[e.Param].Size, g.scale), true
}

// NormOf returns one parameter's part of UnclippedNorm.
func (g *Gradients[A]) NormOf(name string) (float64, bool) {
	at, ok := g.find(name)
	if !ok {
		return 0, false
	}
	return normOf(g.entries[at:at+1], g.params).times(g.unclipped), true
}

// find returns the position of a parameter's entry, if g is usable and has one.
func (g *Gradients[A]) find(name string) (at int, ok bool) {
	if g.Usable() != nil {
		return 0, false
	}
	param, ok := g.params.Lookup(name)
	at = searchEntries(g.entries, param)
	return at, ok && at < len(g.entries) && g.entries[at].Param == param
}

// For returns all entries, if they fit params. The caller picks those of its view
// with [Params.Within], and must not change any.
func (g *Gradients[A]) For(params *Params[A]) ([]Entry[A], error) {
	if err := g.Usable(); err != nil {
		return nil, err
	}
	switch {
	case params == nil:
		return nil, fmt.Errorf("%w: the Params is nil", check.ErrConfig)
	case params.set == g.params.set:
		return g.entries, nil
	case params.set == nil || params.set.family != g.params.set.family:
		return nil, fmt.Errorf("%w: the gradients were built on another set of parameters", check.ErrParam)
	}
	if err := g.checkClone(params); err != nil {
		return nil, err
	}
	return g.entries, nil
}

// checkClone fails unless the entries fit params, which is a clone of g's set.
func (g *Gradients[A]) checkClone(params *Params[A]) error {
	from, to := g.params.Bindings(), params.Bindings()
	// Clones share the parameters that were added before they parted, and no later one.
	shared := sort.Search(len(g.entries), func(i int) bool {
		param := g.entries[i].Param
		return param >= len(to) || to[param].def != from[param].def
	})
	for _, e := range params.Within(g.entries[:shared]) {
		if b := &to[e.Param]; e.Size > b.Size {
			return fmt.Errorf("%w: %q has %d elements, got a gradient for %d", check.ErrShape, b.Name(), b.Size, e.Size)
		}
	}
	if shared < len(g.entries) {
		return fmt.Errorf("%w: %q was added to only one of two clones", check.ErrParam, from[g.entries[shared].Param].Name())
	}
	return nil
}

// Mirror returns entries with the runs of those of src that are in g's view, in
// memory of g's own that the next Mirror reuses. The caller fills in their
// values and adopts them; until then g is expired.
func (g *Gradients[A]) Mirror(src []Entry[A]) []Entry[A] {
	g.copies, g.expired = g.copies[:0], true
	values, index := 0, 0
	for _, e := range g.params.Within(src) {
		g.copies = append(g.copies, Entry[A]{Runs: e.Runs, Param: e.Param})
		values, index = values+mem.Padded[A](len(e.Values)), index+len(e.Index)
	}
	g.values, g.index = mem.Grown(g.values[:0], values), slices.Grow(g.index[:0], index)
	free := g.values
	for i := range g.copies {
		e, n := &g.copies[i], g.copies[i].Len()
		e.Values, free = free[:n:n], free[mem.Padded[A](n):]
		if e.Sparse() {
			g.index = append(g.index, e.Index...)
			e.Index = slices.Clip(g.index[len(g.index)-len(e.Index):])
		}
	}
	return g.copies
}

// CopyFrom makes g a copy of the part of src that is in its view.
func (g *Gradients[A]) CopyFrom(src *Gradients[A]) error {
	entries, err := src.For(g.params)
	if err != nil {
		return err
	}
	copies, next := g.Mirror(entries), 0
	for _, from := range g.params.Within(entries) {
		to := &copies[next]
		mem.Copy(to.Values, from.Values)
		to.Squares, to.Measured = from.Squares, true
		next++
	}
	g.replace(copies, normOf(copies, g.params), src.scale, src.unclipped)
	return nil
}

// Clone returns a copy that owns its memory. That of an unusable g is unusable.
func (g *Gradients[A]) Clone() *Gradients[A] {
	if g == nil {
		return NewGradients[A](nil)
	}
	clone := NewGradients(g.params)
	clone.expired = clone.CopyFrom(g) != nil
	return clone
}
