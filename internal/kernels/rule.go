package kernels

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

// Fast paths for an update rule, where the bookkeeping would cost more than the arithmetic.

// Arrays is the operands of a rule that follow the gradient and the weights,
// checked once for many calls. The zero value covers no element.
type Arrays[A Float] struct {
	at    [MaxOperands - 2]unsafe.Pointer
	count int // of elements in each
}

// NewArrays takes arrays that are nil or have at least size elements.
func NewArrays[A Float](size int, arrays ...[]A) Arrays[A] {
	a := Arrays[A]{count: size}
	for i, data := range arrays {
		a.at[i] = OperandOf(data).holding(size * Size[A]())
	}
	return a
}

// TryRule is Append for a gradient, weights and arrays, if they make one span.
func (l *Spans[A]) TryRule(op *Op[A], g, weights []A, arrays *Arrays[A]) bool {
	n := len(g)
	if n == 0 || n > min(arrays.count, Block) {
		return false
	}
	s := l.add(op, n)
	SetPair(s, g, weights)
	*(*[MaxOperands - 2]unsafe.Pointer)(s.Operands[2:]) = arrays.at
	return true
}

// TryAtOnce runs op on a gradient, weights and arrays, if the gradient is at most a
// block, and is dense or whole indexed runs. Op has no reductions.
func TryAtOnce[A Float](op *Op[A], runs *Runs, g, weights []A, arrays *Arrays[A]) bool {
	if active == Go || len(g) == 0 || len(g) > Block || len(g) != runs.Len() || runs.Size > arrays.count {
		return false
	}
	for _, run := range runs.Index {
		// The first test keeps the product from overflowing.
		if uint(run) >= uint(runs.Size) || uint64(run+1)*uint64(runs.Width) > uint64(runs.Size) {
			return false
		}
	}
	var args asm.Args
	args.Operands[0], args.Operands[1] = unsafe.Pointer(&g[0]), unsafe.Pointer(&weights[:runs.Size][0])
	*(*[MaxOperands - 2]unsafe.Pointer)(args.Operands[2:]) = arrays.at
	args.Width, args.Runs = len(g), 1
	if runs.Index != nil {
		args.Width, args.Runs, args.Index, args.Known = runs.Width, len(runs.Index), &runs.Index[0], len(runs.Index)
	}
	execute(op, &args)
	return true
}
