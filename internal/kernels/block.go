package kernels

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

// RunOnBlock is [Run] for a kernel of one operand and one result, on 1 to Block
// elements. It is for callers that count nanoseconds.
func RunOnBlock[A Float](op *Op[A], x []A) float64 {
	var result Result
	var args asm.Args
	args.Operands[0], args.Width, args.Runs, args.Out = unsafe.Pointer(&x[0]), len(x), 1, &result[0]
	execute(op, &args)
	return result[0]
}

// Span is a piece of dense work: at most Block elements of each operand.
type Span = asm.Span

// SetPair makes a zero span cover all of src, which is not empty, and as much of dst.
func SetPair[A Float](s *Span, src, dst []A) {
	s.Operands[0], s.Operands[1], s.Width = unsafe.Pointer(&src[0]), unsafe.Pointer(&dst[:len(src)][0]), len(src)
}

// Room returns the zero spans that the last group can still take, and the most
// elements that they may cover. It lets a loop over tiny tensors make no calls.
func (l *Spans[A]) Room() (free []Span, elements int) { return l.spans[len(l.spans):l.limit], l.room }

// Extend takes into the last group the first spans from Room, which leave it that much room.
func (l *Spans[A]) Extend(spans, room int) { l.spans, l.room = l.spans[:len(l.spans)+spans], room }
