package store

import (
	"iter"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/sweep"
)

// The generic forms of what package params and AnyGradients now provide.

type (
	Params[A Float]  params.Of[A]
	Binding[A Float] struct {
		_       *params.Def
		_, Size int
		Data    []A
	}
)

func (b *Binding[A]) u() *params.Binding { return (*params.Binding)(unsafe.Pointer(b)) }
func (b *Binding[A]) Name() string       { return b.u().Name() }
func (b *Binding[A]) Row() int           { return b.u().Row() }
func (b *Binding[A]) Rows() int          { return b.u().Rows() }
func (b *Binding[A]) Rank() int          { return b.u().Rank() }
func (b *Binding[A]) Shape() []int       { return b.u().Shape() }

func typedParams[A Float](p *params.Params) *Params[A] { return (*Params[A])(unsafe.Pointer(p)) }

func (p *Params[A]) Untyped() *params.Params                       { return (*params.Params)(unsafe.Pointer(p)) }
func (p *Params[A]) Len() int                                      { return p.Untyped().Len() }
func (p *Params[A]) Seal()                                         { p.Untyped().Seal() }
func (p *Params[A]) Place(i int) int                               { return p.Untyped().Place(i) }
func (p *Params[A]) Index(i int) int                               { return p.Untyped().Index(i) }
func (p *Params[A]) Has(i int) bool                                { return p.Untyped().Has(i) }
func (p *Params[A]) Loads() int64                                  { return p.Untyped().Loads() }
func (p *Params[A]) LoadedAt(i int) int64                          { return p.Untyped().LoadedAt(i) }
func (p *Params[A]) Lookup(name string) (int, bool)                { return p.Untyped().Lookup(name) }
func (p *Params[A]) Parallelism() *sweep.Parallelism               { return p.Untyped().Parallelism() }
func (p *Params[A]) Whole() *Params[A]                             { return typedParams[A](p.Untyped().Whole()) }
func (p *Params[A]) Clone() *Params[A]                             { return typedParams[A](p.Untyped().Clone()) }
func (p *Params[A]) ViewOf(i []int) *Params[A]                     { return typedParams[A](p.Untyped().ViewOf(i)) }
func (p *Params[A]) Within(e []Entry[A]) iter.Seq2[int, *Entry[A]] { return Within(p.Untyped(), e) }
func (p *Params[A]) Bindings() []Binding[A] {
	b := p.Untyped().Bindings()
	return *(*[]Binding[A])(unsafe.Pointer(&b))
}
func (p *Params[A]) All() iter.Seq2[int, *Binding[A]] {
	return func(yield func(int, *Binding[A]) bool) {
		for i, b := range p.Untyped().All() {
			if !yield(i, (*Binding[A])(unsafe.Pointer(b))) {
				return
			}
		}
	}
}
func Union[A Float](views []*Params[A]) (*Params[A], error) {
	p, err := params.Union(*(*[]*params.Params)(unsafe.Pointer(&views)))
	return typedParams[A](p), err
}

func NewGradients[A Float](p *Params[A]) *Gradients[A] {
	return Typed[A](NewAnyGradients(p.Untyped(), kernels.Size[A]()))
}
func (g *Gradients[A]) For(p *Params[A]) ([]Entry[A], error) { return For[A](g.Untyped(), p.Untyped()) }
func (g *Gradients[A]) Mirror(e []Entry[A]) []Entry[A]       { return Mirror(g.Untyped(), e) }
func (g *Gradients[A]) Adopt(e []Entry[A], scale, _ float64) error {
	return Adopt(g.Untyped(), e, scale)
}
func (g *Gradients[A]) CopyFrom(src *Gradients[A]) error { return g.Untyped().CopyFrom(src.Untyped()) }
func (g *Gradients[A]) Expire()                          { g.Untyped().Expire() }
func (g *Gradients[A]) Version() uint64                  { return g.Untyped().Version() }
func (g *Gradients[A]) Scale() float64                   { return g.Untyped().Scale() }
func (g *Gradients[A]) Norm() float64                    { return g.Untyped().Norm() }
func (g *Gradients[A]) Encode() ([]byte, error)          { return g.Untyped().Encode() }
func (g *Gradients[A]) Decode(d []byte, a bool) error    { return g.Untyped().Decode(d, a) }
func (g *Gradients[A]) CheckSquaresWithin(p *Params[A], x float64) error {
	return g.Untyped().CheckSquares(p.Untyped(), x)
}

func (p *Params[A]) Rebind(name string, data []A) error {
	return p.Untyped().Rebind(name, mem.Erase(data))
}
