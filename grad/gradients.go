package grad

import (
	"fmt"
	"iter"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/store"
)

// Gradients is what an optimizer applies. It has nothing, a dense gradient or a
// sparse one for each parameter, and all its values are finite. Averaging and
// clipping only change a pending scale, which the optimizer folds into its own
// pass over memory.
type Gradients[A Float] store.Gradients[A]

func (g *Gradients[A]) core() store.AnyGradients { return (*store.Gradients[A])(g).Untyped() }

func gradientsOf[A Float](g store.AnyGradients) *Gradients[A] {
	return (*Gradients[A])(store.Typed[A](g))
}

// NewGradients returns empty gradients for ps, to be filled by Set or UnmarshalBinary.
func NewGradients[A Float](ps *Params[A]) *Gradients[A] {
	return gradientsOf[A](store.NewAnyGradients(ps.core(), kernels.Size[A]()))
}

// Set replaces the contents and resets the scale to 1. It is for a step that
// needs no accumulation, or a backward pass that accumulates by itself.
// Gradients for one parameter add up. A NaN or an infinity is [ErrNonFinite].
//
// Dense values are read once and then borrowed, so leave them alone until the
// step is done. Values that lie in a parameter of g's own set are copied instead.
// Products are computed into memory that g keeps. It holds up to two copies, since
// a Set that fails leaves the last contents as they were.
func (g *Gradients[A]) Set(gs ...Grad[A]) error { return store.SetGrads(g.core(), rawGrads(gs)) }

// SetTensors is [Gradients.Set] with one tensor for each parameter, in order.
func SetTensors[A Float, D Dimension](g *Gradients[A], tensors []Tensor[A, D]) error {
	return store.Set(g.core(), func(p store.Plan) error { return appendTensors(p, g.core().Params(), tensors) })
}

// appendTensors puts one tensor for each parameter in a plan.
func appendTensors[A Float, D Dimension](p store.Plan, ps *params.Params, tensors []Tensor[A, D]) error {
	if len(tensors) != ps.Len() {
		return fmt.Errorf("%w: there are %d parameters, got %d tensors", ErrShape, ps.Len(), len(tensors))
	}
	for place := range tensors {
		t := &tensors[place]
		if err := p.Append([]store.RawGrad{store.Shaped(ps.Handle(ps.Index(place)), mem.Erase(t.data), axes(&t.shape))}); err != nil {
			return err
		}
	}
	return nil
}

// Norm returns the L2 norm over all parameters, scale included. It is right
// whenever the true norm fits a float64, and NaN once g has expired.
func (g *Gradients[A]) Norm() float64 { return g.core().Norm() }

// UnclippedNorm returns what Norm would be without MaxNorm and Clip. Under
// [Config.MaxValue] it is the norm of the clamped values.
func (g *Gradients[A]) UnclippedNorm() float64 { return g.core().UnclippedNorm() }

// NormOf returns one parameter's L2 norm, scaled but not clipped: its part of
// UnclippedNorm. The norm is known already, so it costs no pass. It is false if
// the parameter got no gradient, or g has expired.
func (g *Gradients[A]) NormOf(name string) (float64, bool) { return g.core().NormOf(name) }

// Rescale multiplies the pending scale by a factor that is finite and not
// negative. It fails with [ErrNonFinite] if a value would then overflow.
func (g *Gradients[A]) Rescale(factor float64) error { return g.core().Rescale(factor) }

// Clip multiplies the pending scale by maxNorm/Norm() if that is below 1. No
// epsilon is added to the norm, and maxNorm must be above 0.
func (g *Gradients[A]) Clip(maxNorm float64) error { return g.core().Clip(maxNorm) }

// Values returns a parameter's whole gradient in a new slice, scale applied. It
// is false if the parameter got none, or g has expired.
func (g *Gradients[A]) Values(name string) ([]A, bool) {
	values, ok := g.core().Values(name)
	return mem.Typed[A](values), ok
}

// For yields the unscaled contents, for an optimizer of your own that is built
// on ps: multiply them by [Gradients.Scale]. It fails if g has expired or does
// not fit ps. Only parameters of ps are yielded, and their handles lead to the
// memory of ps, even if g was built on a clone.
func (g *Gradients[A]) For(ps *Params[A]) (iter.Seq[Entry[A]], error) {
	entries, err := store.For[A](g.core(), ps.core())
	if err != nil {
		return nil, err
	}
	return func(yield func(Entry[A]) bool) {
		for _, e := range store.Within(ps.core(), entries) {
			if !yield(Entry[A]{Param: ps.at(e.Param), Width: e.Width, Index: e.Index, Values: e.Values, size: e.Size}) {
				return
			}
		}
	}, nil
}

// Scale returns the pending scale, or NaN once g has expired.
func (g *Gradients[A]) Scale() float64 { return g.core().Scale() }

// Clone returns a copy that owns its memory and never expires. The copy of
// gradients that have expired already is expired too.
func (g *Gradients[A]) Clone() *Gradients[A] { return gradientsOf[A](g.core().Clone()) }

// MarshalBinary encodes g with a version and a checksum, for sending or
// keeping. A sparse entry costs only its own size. Later releases read it.
func (g *Gradients[A]) MarshalBinary() ([]byte, error) { return g.core().Encode() }

// UnmarshalBinary replaces the contents of g, which must come from
// [NewGradients]. Parameters are matched by name and shape; fewer rows are
// accepted only from a size that Rebind has since grown here. It keeps no
// reference to data, and allocates in proportion to len(data) at most.
func (g *Gradients[A]) UnmarshalBinary(data []byte) error { return g.core().Decode(data, false) }
