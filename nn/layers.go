package nn

import "github.com/gradfold/gradfold/grad"

// Linear is a layer that computes x·Weightᵀ + Bias.
type Linear[A Float] struct {
	_ [0]func()
	// Weight has the shape [out, in]. Bias is the zero Param in a layer that has none.
	Weight, Bias grad.Param[A, grad.Dyn]
}

// Forward applies the layer to each row of x.
func (l *Linear[A]) Forward(x Value[A]) Value[A] { return l.ForwardWith(x, AffineOptions[A]{}) }

// ForwardWith is [Affine] with the layer's weight and bias. It applies an
// activation, dropout or a residual in the same pass.
func (l *Linear[A]) ForwardWith(x Value[A], o AffineOptions[A]) Value[A] {
	t := x.Tape()
	if l == nil {
		return failNilLayer(t)
	}
	if o.Bias.node != nil {
		return t.fail(grad.ErrConfig, "the options have a Bias, but a layer uses its own")
	}
	o.Bias = optionalParam(t, l.Bias)
	return Affine(x, t.Param(l.Weight), o)
}

// LayerNorm is a layer that applies [LayerNormalize].
type LayerNorm[A Float] struct {
	_            [0]func()
	Weight, Bias grad.Param[A, grad.Dyn]
	Eps          float64
}

// Forward normalizes each row of x.
func (l *LayerNorm[A]) Forward(x Value[A]) Value[A] {
	t := x.Tape()
	if l == nil {
		return failNilLayer(t)
	}
	return LayerNormalize(x, t.Param(l.Weight), optionalParam(t, l.Bias), l.Eps)
}

// RMSNorm is a layer that applies [RMSNormalize].
type RMSNorm[A Float] struct {
	_      [0]func()
	Weight grad.Param[A, grad.Dyn]
	Eps    float64
}

// Forward normalizes each row of x.
func (l *RMSNorm[A]) Forward(x Value[A]) Value[A] {
	t := x.Tape()
	if l == nil {
		return failNilLayer(t)
	}
	return RMSNormalize(x, t.Param(l.Weight), l.Eps)
}

// Embedding is a table with a row for each id.
type Embedding[A Float] struct {
	_       [0]func()
	Weight  grad.Param[A, grad.Dyn]
	Options LookupOptions
}

// Forward returns the rows of the ids. For ids of another type, call
// Lookup(e.Table(t), ids, e.Options), and for bags of them [Bag].
func (e *Embedding[A]) Forward(t *Tape[A], ids []int) Value[A] {
	if e == nil {
		return failNilLayer(t)
	}
	return Lookup(e.Table(t), ids, e.Options)
}

// Table returns the whole table as a value, for a head that is tied to it too.
func (e *Embedding[A]) Table(t *Tape[A]) Value[A] {
	if e == nil {
		return failNilLayer(t)
	}
	return t.Param(e.Weight)
}

// optionalParam is Param, but gives the zero Value for the zero Param.
func optionalParam[A Float](t *Tape[A], p grad.Param[A, grad.Dyn]) Value[A] {
	if p.Index() < 0 {
		return Value[A]{}
	}
	return t.Param(p)
}

func failNilLayer[A Float](t *Tape[A]) Value[A] { return t.fail(grad.ErrConfig, "the layer is nil") }
