package kernels

import "math"

// Kernel names a loop. table.go lists them.
type Kernel uint8

// Reductions returns the number of results that the kernel gives.
func (k Kernel) Reductions() int { return signatures[k].reductions }

// Options is a set of a kernel's optional steps.
type Options uint8

// Op is a kernel with its options and constants. The assembly reads it, and
// layout.go asserts that it is laid out as the assembly expects.
type Op[A Float] struct {
	Options Options
	Kernel  Kernel
	seeds   [MaxOperands]uint32
	K       [maxConstants]A
}

// NewOp returns a kernel that multiplies its first operand by scale.
func NewOp[A Float](kernel Kernel, scale A) Op[A] {
	return Op[A]{Kernel: kernel, K: [maxConstants]A{KScale: scale}}
}

// GradientOp is NewOp for the kernels that take a gradient: OpScale and the
// update rules. They can multiply twice, so the scale keeps its precision even if
// no normal A holds it, as when clipping a gradient near the top of the range.
func GradientOp[A Float](kernel Kernel, scale float64) (op Op[A]) {
	op.SetGradient(kernel, scale)
	return op
}

// SetGradient is GradientOp in place, for an op that is zero.
func (op *Op[A]) SetGradient(kernel Kernel, scale float64) {
	op.Kernel, op.K[KScale] = kernel, A(scale)
	if scale == 0 || scale >= MinNormal[A]() && scale <= Max[A]() {
		return
	}
	_, exp := math.Frexp(scale)
	op.K[KScale] = Narrow[A](math.Ldexp(scale, -exp/2))
	op.Options, op.K[KBoost] = Boosted, Narrow[A](math.Ldexp(1, exp/2))
}

// Sibling returns another kernel that scales its gradient as op does.
func (op *Op[A]) Sibling(kernel Kernel) Op[A] {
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
