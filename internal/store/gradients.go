package store

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/sweep"
)

// gradients implements AnyGradients.
type gradients[A Float] struct {
	params    *params.Params
	entries   []Entry[A]
	norm      norm // without the scale
	scale     float64
	unclipped float64 // the scale, had there been no clipping
	expired   bool
	version   uint64

	// Set fills the spare sum, and swaps them if the result is finite.
	current, spare *sum[A]
	few            *fewRowsScratch[A]

	// The memory of the entries that Mirror returns.
	copies []Entry[A]
	values []A
	index  []int

	op    kernels.Op[A]
	batch sweep.Batch[A]
}

func (g *gradients[A]) made() error {
	if g.params == nil {
		return fmt.Errorf("%w: the Gradients is nil or has no Params; make it with NewGradients", check.ErrConfig)
	}
	return nil
}

func (g *gradients[A]) usable() error {
	if err := g.made(); err != nil {
		return err
	}
	if g.expired {
		return fmt.Errorf("%w: apply them before the next Add or Reset, or Clone them", check.ErrExpired)
	}
	return nil
}

func (g *gradients[A]) Params() *params.Params { return g.params }

func (g *gradients[A]) Expire() { g.expired = true }

func (g *gradients[A]) Version() uint64 { return g.version }

func (g *gradients[A]) Scale() float64 { return g.orNaN(g.scale) }

func (g *gradients[A]) Norm() float64 { return g.orNaN(g.norm.times(g.scale)) }

func (g *gradients[A]) UnclippedNorm() float64 { return g.orNaN(g.norm.times(g.unclipped)) }

// orNaN returns value if g is usable, and otherwise NaN.
func (g *gradients[A]) orNaN(value float64) float64 {
	if g.params == nil || g.expired {
		return math.NaN()
	}
	return value
}

func (g *gradients[A]) replace(entries []Entry[A], n norm, scale, unclipped float64) {
	g.entries, g.norm, g.scale, g.unclipped, g.expired = entries, n, scale, unclipped, false
	g.version++
}

// set replaces the contents with the sum of the gradients that describe puts in
// the plan, under a pending scale. It borrows dense values where it can.
func (g *gradients[A]) set(scale float64, describe func(Plan) error) error {
	if err := g.made(); err != nil {
		return err
	}
	if g.spare == nil {
		g.current, g.spare = newSum[A](g.params), newSum[A](g.params)
	}
	g.spare.Reset()
	err := g.spare.add(Options{borrowUnlessIn: &g.current.memory}, func(p Plan) error {
		p.Begin(Weighting{Factor: 1, Unit: 1, Measure: true})
		return describe(p)
	})
	if err != nil {
		return err
	}
	if _, err := g.adoptClamped(mem.Erase(g.spare.allEntries()), scale, 0, 0); err != nil {
		return err
	}
	g.current, g.spare = g.spare, g.current
	return nil
}

func (g *gradients[A]) Rescale(factor float64) error {
	if err := g.usable(); err != nil {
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

func (g *gradients[A]) Clip(maxNorm float64) error {
	if err := g.usable(); err != nil {
		return err
	}
	if !(maxNorm > 0) {
		return fmt.Errorf("%w: the norm to clip to must be above 0, got %v", check.ErrConfig, maxNorm)
	}
	g.scale = g.norm.clipped(g.scale, maxNorm)
	g.version++
	return nil
}

func (g *gradients[A]) Values(name string) (mem.Untyped, bool) {
	at, ok := g.find(name)
	if !ok {
		return mem.Untyped{}, false
	}
	e := &g.entries[at]
	return mem.Erase(expand(e, g.params.Bindings()[e.Param].Size, g.scale)), true
}

func (g *gradients[A]) NormOf(name string) (float64, bool) {
	at, ok := g.find(name)
	if !ok {
		return 0, false
	}
	return normOf(g.entries[at:at+1], g.params).times(g.unclipped), true
}

// find returns the position of a parameter's entry, if g is usable and has one.
func (g *gradients[A]) find(name string) (at int, ok bool) {
	if g.usable() != nil {
		return 0, false
	}
	param, ok := g.params.Lookup(name)
	at = searchEntries(g.entries, param)
	return at, ok && at < len(g.entries) && g.entries[at].Param == param
}

func (g *gradients[A]) entriesFor(view *params.Params) (mem.Untyped, error) {
	err := g.usable()
	switch {
	case err != nil:
		return mem.Untyped{}, err
	case view == nil:
		err = fmt.Errorf("%w: the Params is nil", check.ErrConfig)
	case g.params.SameSet(view):
	case g.params.SameFamily(view):
		err = g.checkClone(view)
	default:
		err = fmt.Errorf("%w: the gradients were built on another set of parameters", check.ErrParam)
	}
	return mem.Erase(g.entries), err
}

// checkClone fails unless the entries fit a view, which is of a clone of g's set.
func (g *gradients[A]) checkClone(view *params.Params) error {
	from, to := g.params.Bindings(), view.Bindings()
	// Clones share the parameters that were added before they parted, and no later one.
	shared := sort.Search(len(g.entries), func(i int) bool {
		param := g.entries[i].Param
		return param >= len(to) || to[param].Def != from[param].Def
	})
	for _, e := range Within(view, g.entries[:shared]) {
		if b := &to[e.Param]; e.Size > b.Size {
			return fmt.Errorf("%w: %q has %d elements, got a gradient for %d", check.ErrShape, b.Name(), b.Size, e.Size)
		}
	}
	if shared < len(g.entries) {
		return fmt.Errorf("%w: %q was added to only one of two clones", check.ErrParam, from[g.entries[shared].Param].Name())
	}
	return nil
}

func (g *gradients[A]) mirror(src mem.Untyped) mem.Untyped {
	g.copies, g.expired = g.copies[:0], true
	values, index := 0, 0
	for _, e := range Within(g.params, mem.Typed[Entry[A]](src)) {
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
	return mem.Erase(g.copies)
}

func (g *gradients[A]) CopyFrom(other AnyGradients) error {
	entries, err := For[A](other, g.params)
	if err != nil {
		return err
	}
	src, copies, next := other.(*gradients[A]), Mirror(g, entries), 0
	for _, from := range Within(g.params, entries) {
		to := &copies[next]
		mem.Copy(to.Values, from.Values)
		to.Squares, to.Measured = from.Squares, true
		next++
	}
	g.replace(copies, normOf(copies, g.params), src.scale, src.unclipped)
	return nil
}

func (g *gradients[A]) Clone() AnyGradients {
	if g.made() != nil {
		return g
	}
	clone := NewAnyGradients(g.params, kernels.Size[A]())
	if clone.CopyFrom(g) != nil {
		clone.Expire()
	}
	return clone
}
