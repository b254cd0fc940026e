package kernels

import "math"

// Kernel names a loop. table.go lists them.
type Kernel uint8

// OpRowAdagrad is Adagrad with one sum for each run. It takes OpAdagrad's
// constants and operands, and is made of other kernels.
const OpRowAdagrad = Kernel(len(signatures))

// combine joins the results of two blocks.
func (k Kernel) combine(a, b float64) float64 {
	if signatures[k].adds {
		return a + b
	}
	return max(a, b)
}

// Options is a set of a kernel's optional steps.
type Options uint8

// signature describes a kernel's operands, a bit for each.
type signature struct {
	name            string
	operands        int
	placed, written uint8
	adds            bool // its result is a sum, not a maximum
}

// Op is a kernel with its options and constants. The generator knows its layout.
type Op[A Float] struct {
	Options Options
	Kernel  Kernel
	_       [6]byte
	K       [maxConstants]A
}

// NewOp returns a kernel that multiplies its first operand by scale.
func NewOp[A Float](kernel Kernel, scale A) Op[A] {
	return Op[A]{Kernel: kernel, K: [maxConstants]A{KScale: scale}}
}

// GradientOp is NewOp for the kernels that take a gradient: OpScale and the
// update rules. They can multiply twice, so the scale keeps its precision even if
// no normal A holds it, as when clipping a gradient near the top of the range.
func GradientOp[A Float](kernel Kernel, scale float64) Op[A] {
	if scale == 0 || scale >= MinNormal[A]() && scale <= Max[A]() {
		return NewOp(kernel, A(scale))
	}
	_, exp := math.Frexp(scale)
	op := NewOp(kernel, Narrow[A](math.Ldexp(scale, -exp/2)))
	op.Options, op.K[KBoost] = Boosted, Narrow[A](math.Ldexp(1, exp/2))
	return op
}

// sibling returns another kernel that scales its gradient as op does.
func (op *Op[A]) sibling(kernel Kernel) Op[A] {
	other := NewOp(kernel, op.K[KScale])
	other.Options, other.K[KBoost] = op.Options&Boosted, op.K[KBoost]
	return other
}

// Set sets a constant.
func (op *Op[A]) Set(place int, value float64) { op.K[place] = Narrow[A](value) }

// Enable sets an option if on is true.
func (op *Op[A]) Enable(option Options, on bool) {
	if on {
		op.Options |= option
	}
}

func (op *Op[A]) has(option Options) bool { return op.Options&option != 0 }
