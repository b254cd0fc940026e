package kernels

import (
	"slices"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

// Block is the most elements that one call into assembly covers. Sums are taken
// block by block, so changing it changes their last bits.
const Block = 8192

// operands is where a kernel's arrays start. One that the options leave unused is nil.
type operands [asm.MaxOperands]unsafe.Pointer

// Span is an Op bound to at most one block of consecutive elements. It is small
// and quick to make, since a model may have thousands of tiny tensors.
type Span[A Float] struct {
	op *Op[A]
	at operands
	n  int
}

// AppendSpans appends the spans of op over the first n elements of each array.
func AppendSpans[A Float](spans []Span[A], op *Op[A], n int, arrays ...[]A) []Span[A] {
	for done := 0; done < n; done += Block {
		last := len(spans)
		if last == cap(spans) {
			spans = slices.Grow(spans, CeilDiv(n-done, Block))
		}
		spans = spans[:last+1]
		s := &spans[last]
		s.at = operands{} // apart from the rest, or it is built on the stack and copied
		s.op, s.n = op, min(Block, n-done)
		for i, data := range arrays {
			if data != nil {
				_ = data[n-1]
				s.at[i] = unsafe.Pointer(&data[done])
			}
		}
	}
	return spans
}

// Len returns the elements in the span.
func (s *Span[A]) Len() int { return s.n }

// RunSpans runs each span, and stores a reduction's result for it in results.
func RunSpans[A Float](spans []Span[A], results []float64) {
	args := asm.Args{Runs: 1}
	results = results[:len(spans)]
	for i := range spans {
		s := &spans[i]
		args.Operands = s.at
		args.Width, args.Out = s.n, &results[i]
		execute(s.op, &args)
	}
}

// Combine joins the results of spans of one kernel, in order.
func Combine[A Float](spans []Span[A], results []float64) (result float64) {
	for i, r := range results {
		result = spans[i].op.Kernel.combine(result, r)
	}
	return result
}

// consecutive runs op on n elements, block by block, and combines the results.
func consecutive[A Float](op *Op[A], at operands, n int) (result float64) {
	var partial float64
	args := asm.Args{Runs: 1, Out: &partial}
	for done := 0; done < n; done += Block {
		for i, p := range at {
			if p != nil {
				args.Operands[i] = unsafe.Add(p, done*Size[A]())
			}
		}
		args.Width = min(Block, n-done)
		execute(op, &args)
		result = op.Kernel.combine(result, partial)
	}
	return result
}
