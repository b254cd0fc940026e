package nn

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// Activation names a function of each element, for [Affine].
type Activation uint8

// The activations. Each is the operation of that name.
const (
	NoActivation Activation = iota
	ActivationReLU
	ActivationGELU
	ActivationGELUTanh
	ActivationSiLU
	ActivationSigmoid
	ActivationTanh

	// The other functions of each element are no activations to a user.
	functionExp
	functionLog
	functionSqrt
)

// ReLU returns max(x, 0).
func ReLU[A Float](x Value[A]) Value[A] { return mapElements(x, ActivationReLU) }

// GELU returns x·Φ(x), where Φ is the normal distribution function.
func GELU[A Float](x Value[A]) Value[A] { return mapElements(x, ActivationGELU) }

// GELUTanh returns the approximation of [GELU] by tanh, which GPT-2 uses.
func GELUTanh[A Float](x Value[A]) Value[A] { return mapElements(x, ActivationGELUTanh) }

// SiLU returns x·sigmoid(x).
func SiLU[A Float](x Value[A]) Value[A] { return mapElements(x, ActivationSiLU) }

// Sigmoid returns 1/(1 + e⁻ˣ).
func Sigmoid[A Float](x Value[A]) Value[A] { return mapElements(x, ActivationSigmoid) }

// Tanh returns the hyperbolic tangent of each element.
func Tanh[A Float](x Value[A]) Value[A] { return mapElements(x, ActivationTanh) }

// Exp returns eˣ.
func Exp[A Float](x Value[A]) Value[A] { return mapElements(x, functionExp) }

// Log returns the natural logarithm of each element.
func Log[A Float](x Value[A]) Value[A] { return mapElements(x, functionLog) }

// Sqrt returns the square root of each element.
func Sqrt[A Float](x Value[A]) Value[A] { return mapElements(x, functionSqrt) }

// activate computes y = f(x). With NoActivation the two are one slice.
func activate[A Float](f Activation, y, x []A) {
	switch f {
	case ActivationReLU:
		rowmath.ReLU(y, x)
	case ActivationGELU:
		rowmath.GELU(y, x)
	case ActivationGELUTanh:
		rowmath.GELUTanh(y, x)
	case ActivationSiLU:
		rowmath.SiLU(y, x)
	case ActivationSigmoid:
		rowmath.Sigmoid(y, x)
	case ActivationTanh:
		rowmath.Tanh(y, x)
	case functionExp:
		rowmath.Exp(y, x)
	case functionLog:
		rowmath.Log(y, x)
	case functionSqrt:
		rowmath.Sqrt(y, x)
	}
}

// deriveActivation computes dx = dy·f′(x), where y = f(x).
func deriveActivation[A Float](f Activation, dx, dy, x, y []A) {
	switch f {
	case ActivationReLU:
		rowmath.ReLUBackward(dx, dy, y) // y is above 0 just where x is.
	case ActivationGELU:
		rowmath.GELUBackward(dx, dy, x)
	case ActivationGELUTanh:
		rowmath.GELUTanhBackward(dx, dy, x)
	case ActivationSiLU:
		rowmath.SiLUBackward(dx, dy, x)
	case ActivationSigmoid:
		rowmath.SigmoidBackward(dx, dy, y)
	case ActivationTanh:
		rowmath.TanhBackward(dx, dy, y)
	case functionExp:
		rowmath.Mul(dx, dy, y)
	case functionLog:
		rowmath.Div(dx, dy, x)
	case functionSqrt:
		rowmath.SqrtBackward(dx, dy, y)
	}
}

// needsInput reports whether an activation's derivative reads x.
func (f Activation) needsInput() bool {
	return f == ActivationGELU || f == ActivationGELUTanh || f == ActivationSiLU
}

func mapElements[A Float](v Value[A], f Activation) Value[A] {
	t, x := operand(v)
	if x == nil {
		return t.nothing()
	}
	n := t.result(activation[A]{}, x.rows, x.cols, x)
	n.function = f
	return n.compute(activation[A]{}, n.cols)
}

type activation[A Float] struct{}

func (activation[A]) Forward(n *node[A], first, end int) {
	activate(n.function, n.span(first, end), n.in[0].span(first, end))
}

func (op activation[A]) Backward(t *Tape[A], n *node[A]) { deriveRows(t, op, n, n.cols, true) }

func (activation[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	deriveActivation(n.function, d[0].span(first, end), n.grad.span(first, end), n.in[0].span(first, end), n.span(first, end))
}

// SwiGLU returns Mul(SiLU(gate), up), for two values of one shape. It keeps no value for the SiLU.
func SwiGLU[A Float](gate, up Value[A]) Value[A] {
	t, x, y := operands(gate, up)
	if x == nil || !checkAlike(t, x, y) {
		return t.nothing()
	}
	return t.result(swiGLU[A]{}, x.rows, x.cols, x, y).compute(swiGLU[A]{}, x.cols)
}

// checkAlike records a mistake, and is false, unless two nodes have one shape.
func checkAlike[A Float](t *Tape[A], x, y *node[A]) bool {
	if x.rows != y.rows || x.cols != y.cols {
		t.fail(grad.ErrShape, "the arguments must have one shape, got %s and %s", x.shape(), y.shape())
	}
	return t.err == nil
}

type swiGLU[A Float] struct{}

func (swiGLU[A]) Forward(n *node[A], first, end int) {
	rowmath.SwiGLU(n.span(first, end), n.in[0].span(first, end), n.in[1].span(first, end))
}

func (op swiGLU[A]) Backward(t *Tape[A], n *node[A]) {
	d := derivatives[A]{t.overwritable(n.grad), t.allocate(n.rows, n.cols)}
	n.differentiate(op, d, n.rows, n.cols)
	t.give(n.in[0], d[0])
	t.give(n.in[1], d[1])
}

func (swiGLU[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	rowmath.SwiGLUBackward(d[0].span(first, end), d[1].span(first, end), n.grad.span(first, end),
		n.in[0].span(first, end), n.in[1].span(first, end))
}
