package grad

import (
	"iter"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/state"
)

// Params is an ordered set of named parameters. The values stay in your slices,
// where optimizers update them. The zero value is empty and ready to use.
//
// Add all parameters first: building an accumulator, an optimizer or a
// Gradients on the set, or on a view of it, seals it.
type Params[A Float] params.Of[A]

func (ps *Params[A]) core() *params.Params { return (*params.Of[A])(ps).Untyped() }

func paramsOf[A Float](p *params.Params) *Params[A] { return (*Params[A])(params.Typed[A](p)) }

// Add adds a parameter whose values are data. With no shape it is a vector.
//
// It fails with [ErrShape] if the shape does not have len(data) elements, and
// with [ErrConfig] on a view or a sealed set. It fails with [ErrParam] if data
// overlaps another parameter (add a tied weight once), or if the name is taken,
// empty, not UTF-8, "__metadata__", or starts with "state." or "gradfold.".
func (ps *Params[A]) Add(name string, data []A, shape ...int) (Param[A, Dyn], error) {
	if len(shape) == 0 {
		shape = []int{len(data)}
	}
	return Define(ps, name, Tensor[A, Dyn]{data: data, shape: shape})
}

// Define is [Params.Add] for a tensor. The handle keeps its rank, so that the
// compiler checks the rank of each gradient. It is also the way to add a scalar.
func Define[A Float, D Dimension](ps *Params[A], name string, value Tensor[A, D]) (Param[A, D], error) {
	h, err := ps.core().Add(name, mem.Erase(value.data), len(value.data), kernels.Size[A](), axes(&value.shape))
	return Param[A, D]{handle: h}, err
}

// Len returns the number of parameters.
func (ps *Params[A]) Len() int { return ps.core().Len() }

// All yields the parameters in the order in which they were added.
func (ps *Params[A]) All() iter.Seq[Param[A, Dyn]] {
	return func(yield func(Param[A, Dyn]) bool) {
		for i := range ps.core().All() {
			if !yield(ps.at(i)) {
				return
			}
		}
	}
}

func (ps *Params[A]) at(index int) Param[A, Dyn] {
	return Param[A, Dyn]{handle: ps.core().Handle(index)}
}

// Lookup finds a parameter by its name.
func (ps *Params[A]) Lookup(name string) (Param[A, Dyn], bool) {
	if i, ok := ps.core().Lookup(name); ok {
		return ps.at(i), true
	}
	return Param[A, Dyn]{}, false
}

// Has reports whether this set or view holds p. A handle that came from a clone
// leads to other values, and does not count. Has allocates nothing, and any number
// of goroutines may call it at once.
func (ps *Params[A]) Has(p Param[A, Dyn]) bool { return ps.core().Holds(p.handle) }

// Select returns a view of the parameters that keep accepts; a nil keep accepts
// none. What is built on a view takes gradients for the whole set and ignores
// those outside the view, in the norm too. Use it to freeze layers, or with
// opt.Join to give groups their own settings.
func (ps *Params[A]) Select(keep func(Param[A, Dyn]) bool) *Params[A] {
	return paramsOf[A](ps.core().Select(func(i int) bool { return keep != nil && keep(ps.at(i)) }))
}

// Clone returns a set with a copy of the values. Handles and gradients of a set
// and of its clones fit each other.
func (ps *Params[A]) Clone() *Params[A] { return paramsOf[A](ps.core().Clone()) }

// Rebind moves a parameter to data, which you have filled. It may hold more
// rows than before, but not fewer ([ErrShape]). Handles, optimizer state and an
// open window all carry over, and new rows start with the rule's initial state.
// A dense gradient that was made before the parameter grew covers only the old rows.
//
// Do not call it while a model reads the parameter, or during an Add or a Step.
// Under a train.Trainer the place for it is Config.Prepare, and under an
// opt.Delayed it is Do.
func (ps *Params[A]) Rebind(name string, data []A) error {
	return ps.core().Rebind(name, mem.Erase(data))
}

// Seal ends adding. Call it in the constructor of an optimizer of your own.
func (ps *Params[A]) Seal() { ps.core().Seal() }

// SetWorkers caps the goroutines that one call may use on this set and all its
// views. The default, 0, means GOMAXPROCS. Results do not depend on it.
func (ps *Params[A]) SetWorkers(n int) { ps.core().SetWorkers(n) }

// SetBase names frozen values that lie outside the set, such as the pretrained
// model under an adapter. A checkpoint keeps the fingerprint, and loading one with
// another is [state.ErrMismatch], as it is if only the file or only the set has one.
// It holds for the whole set, its views and later clones. "" means no base.
func (ps *Params[A]) SetBase(fingerprint string) { ps.core().SetBase(fingerprint) }

// State makes the values a [state.Part], each under its parameter's name.
func (ps *Params[A]) State(r *state.Registry) { ps.core().State(r) }
