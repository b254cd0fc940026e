package nn

import (
	"fmt"
	"math"

	"github.com/gradfold/gradfold/grad"
)

// Builder adds layers to a set of parameters, with PyTorch's names, shapes and
// distributions: the weight of Linear("hidden", in, out) is "hidden.weight", of
// the shape [out, in]. A parameter's first values follow from the seed and its
// name alone.
//
// After a mistake it adds nothing more, so check [Builder.Err] once, at the end.
type Builder[A Float] struct {
	_      [0]func()
	params *grad.Params[A]
	seed   uint64
	prefix string
	err    *error // shared with every Sub
}

var errNoBuilder = fmt.Errorf("%w: the Builder is nil or was not made by NewBuilder", grad.ErrConfig)

// NewBuilder returns a builder that adds to ps.
func NewBuilder[A Float](ps *grad.Params[A], seed uint64) *Builder[A] {
	b := &Builder[A]{params: ps, seed: seed, err: new(error)}
	if ps == nil {
		b.fail(fmt.Errorf("%w: NewBuilder got no Params", grad.ErrConfig))
	}
	return b
}

// Err returns the first mistake, in any [Builder.Sub] too.
func (b *Builder[A]) Err() error {
	if b == nil || b.err == nil {
		return errNoBuilder
	}
	return *b.err
}

func (b *Builder[A]) fail(err error) {
	if b.Err() == nil {
		*b.err = err
	}
}

// Sub returns a builder that puts name and a dot in front of each name. An empty name puts nothing.
func (b *Builder[A]) Sub(name string) *Builder[A] {
	if b == nil || name == "" {
		return b
	}
	sub := *b
	sub.prefix += name + "."
	return &sub
}

// Param adds a parameter of that shape, drawn from d. With no shape it is a scalar.
func (b *Builder[A]) Param(name string, d Distribution, shape ...int) (p grad.Param[A, grad.Dyn]) {
	if b.Err() != nil {
		return p
	}
	name = b.prefix + name
	values, err := grad.Zeros[A](shape)
	if err != nil {
		b.fail(fmt.Errorf("%q: %w", name, err))
		return p
	}
	err = Fill(values.Data(), d, b.seed, name)
	if err == nil {
		p, err = grad.Define(b.params, name, values)
	}
	b.fail(err)
	return p
}

// Linear adds a layer that computes x·weightᵀ + bias. Both are drawn evenly from ±1/√in.
func (b *Builder[A]) Linear(name string, in, out int) *Linear[A] {
	l := b.LinearNoBias(name, in, out)
	l.Bias = b.Sub(name).Param("bias", fanIn(in), out)
	return l
}

// LinearNoBias is [Builder.Linear] without the bias.
func (b *Builder[A]) LinearNoBias(name string, in, out int) *Linear[A] {
	return &Linear[A]{Weight: b.Sub(name).Param("weight", fanIn(in), out, in)}
}

func fanIn(in int) Distribution {
	if in <= 0 {
		return Constant(0)
	}
	bound := 1 / math.Sqrt(float64(in))
	return Uniform(-bound, bound)
}

// LayerNorm adds a layer norm, with a weight of ones and a bias of zeros.
func (b *Builder[A]) LayerNorm(name string, width int, eps float64) *LayerNorm[A] {
	return &LayerNorm[A]{Weight: b.gain(name, width, eps), Bias: b.Sub(name).Param("bias", Constant(0), width), Eps: eps}
}

// RMSNorm adds a root-mean-square norm, with a weight of ones.
func (b *Builder[A]) RMSNorm(name string, width int, eps float64) *RMSNorm[A] {
	return &RMSNorm[A]{Weight: b.gain(name, width, eps), Eps: eps}
}

func (b *Builder[A]) gain(name string, width int, eps float64) grad.Param[A, grad.Dyn] {
	if b.Err() == nil && !isAmount(eps) {
		b.fail(fmt.Errorf("%w: the eps of %q must be finite and not negative, got %v", grad.ErrConfig, b.prefix+name, eps))
	}
	return b.Sub(name).Param("weight", Constant(1), width)
}

// Embedding adds a table that is drawn from the standard normal distribution. To
// an optimizer its gradient is dense, as in PyTorch.
func (b *Builder[A]) Embedding(name string, rows, width int) *Embedding[A] {
	return b.EmbeddingWith(name, rows, width, LookupOptions{})
}

// SparseEmbedding is [Builder.Embedding] with a sparse gradient, so that a step costs only the rows that were used.
func (b *Builder[A]) SparseEmbedding(name string, rows, width int) *Embedding[A] {
	return b.EmbeddingWith(name, rows, width, LookupOptions{Sparse: true})
}

// EmbeddingWith is [Builder.Embedding] with options. A padding row starts as zeros.
func (b *Builder[A]) EmbeddingWith(name string, rows, width int, o LookupOptions) *Embedding[A] {
	if b.Err() == nil && o.HasPadding && (o.Padding < 0 || o.Padding >= rows) {
		b.fail(fmt.Errorf("%w: %q has %d rows, and no padding row %d", grad.ErrShape, b.prefix+name, rows, o.Padding))
	}
	e := &Embedding[A]{Weight: b.Sub(name).Param("weight", Normal(0, 1), rows, width), Options: o}
	if b.Err() == nil && o.HasPadding {
		clear(e.Weight.Data()[o.Padding*width:][:width])
	}
	return e
}
