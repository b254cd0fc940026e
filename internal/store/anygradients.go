package store

import (
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
)

// AnyGradients is a step's gradient: finite entries in the order of their
// parameters, under a pending scale. Reading it changes nothing.
type AnyGradients interface {
	Params() *params.Params
	// Expire marks the memory of the entries as reused.
	Expire()
	// Version changes whenever the contents or the scale do.
	Version() uint64
	// Take adopts the entries of a sum, clamped and clipped unless those limits
	// are 0. It returns their norm from before either.
	Take(s Sum, scale, maxValue, maxNorm float64) (float64, error)
	// CopyFrom makes it a copy of the part of src that is in its view.
	CopyFrom(src AnyGradients) error
	// CheckSquares refuses a gradient whose norm over a view, squared, reaches largest.
	CheckSquares(view *params.Params, largest float64) error
	// Decode replaces the contents with what Encode wrote. An entry with fewer rows
	// than its parameter is taken to be from before it grew, if the parameter has
	// been that small in this process or if anyRows is set.
	Decode(data []byte, anyRows bool) error
	Encode() ([]byte, error)

	// grad.Gradients describes these.
	Scale() float64
	Norm() float64
	UnclippedNorm() float64
	NormOf(name string) (float64, bool)
	Values(name string) (mem.Untyped, bool)
	Rescale(factor float64) error
	Clip(maxNorm float64) error
	Clone() AnyGradients

	// For, Mirror and Adopt give these their types.
	entriesFor(view *params.Params) (mem.Untyped, error)
	mirror(entries mem.Untyped) mem.Untyped
	adoptClamped(entries mem.Untyped, scale, maxValue, maxNorm float64) (float64, error)
}

// NewAnyGradients returns an empty gradient of elements of that many bytes, and seals the parameters.
func NewAnyGradients(view *params.Params, elementSize int) AnyGradients {
	view.Seal()
	if elementSize == 4 {
		return &gradients[float32]{params: view, scale: 1, unclipped: 1}
	}
	return &gradients[float64]{params: view, scale: 1, unclipped: 1}
}

// Gradients is an AnyGradients of type A. grad.Gradients is defined as this, so
// gradfold's packages convert a pointer to reach the methods that users do not see.
type Gradients[A Float] struct {
	_       [0]func()
	_       [0]A
	untyped AnyGradients
}

// Typed is the inverse of [Gradients.Untyped].
func Typed[A Float](g AnyGradients) *Gradients[A] { return &Gradients[A]{untyped: g} }

// unmade stands for a nil or zero Gradients.
var unmade = NewAnyGradients(nil, 4)

// Untyped returns what g holds, which is never nil.
func (g *Gradients[A]) Untyped() AnyGradients {
	if g == nil || g.untyped == nil {
		return unmade
	}
	return g.untyped
}

// Set replaces the contents of g with the sum of the gradients that describe puts in the plan.
func Set(g AnyGradients, describe func(Plan) error) error {
	if typed, ok := g.(*gradients[float32]); ok {
		return typed.set(1, describe)
	}
	return g.(*gradients[float64]).set(1, describe)
}

// SetGrads is Set for a list of gradients.
func SetGrads(g AnyGradients, grads []RawGrad) error {
	if typed, ok := g.(*gradients[float32]); ok {
		return typed.setGrads(grads)
	}
	return g.(*gradients[float64]).setGrads(grads)
}

// For returns all entries, unless it fails because they do not fit a view. The
// caller picks those of the view with [Within], and must not change any.
func For[A Float](g AnyGradients, view *params.Params) ([]Entry[A], error) {
	entries, err := g.entriesFor(view)
	return mem.Typed[Entry[A]](entries), err
}

// Mirror returns entries with the runs of those of src that are in g's view, in
// memory of g's own that the next Mirror reuses. The caller fills in their
// values and adopts them; until then g is expired.
func Mirror[A Float](g AnyGradients, src []Entry[A]) []Entry[A] {
	return mem.Typed[Entry[A]](g.mirror(mem.Erase(src)))
}

// Adopt makes entries the contents, without a copy. It fails, and leaves g as it was, if a value is not finite.
func Adopt[A Float](g AnyGradients, entries []Entry[A], scale float64) error {
	_, err := g.adoptClamped(mem.Erase(entries), scale, 0, 0)
	return err
}
