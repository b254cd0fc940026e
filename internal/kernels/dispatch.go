package kernels

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

// execute runs op on what args points to. The Go loops take only one run, or a
// list, and give each a whole Result.
func execute[A Float](op *Op[A], args *asm.Args) {
	routine := 2*int(op.Kernel) + Size[A]()/8
	if active == Go {
		spans := spansOf(args)
		results := unsafe.Slice((*Result)(unsafe.Pointer(args.Out)), len(spans))
		for i := range spans {
			generic(routine, &spans[i], unsafe.Pointer(op), &results[i])
		}
		return
	}
	if RaceEnabled {
		announceAll(&signatures[op.Kernel], args, Size[A]())
	}
	args.Prefetch, args.NoiseSteps = prefetchStreams || args.Index != nil, &noiseSteps
	assembly(routine, args, unsafe.Pointer(op))
}

func spansOf(args *asm.Args) []asm.Span {
	if args.List == nil {
		return unsafe.Slice(&args.Span, 1)
	}
	return unsafe.Slice(args.List, args.Runs)
}

// announceAll tells the race detector of all memory that a routine will touch.
func announceAll(sig *signature, args *asm.Args, size int) {
	spans := spansOf(args)
	for _, s := range spans {
		for i, p := range s.Operands[:sig.operands] {
			runBytes, write := s.Width*sig.elementSize(i, size), sig.written>>i&1 != 0
			switch {
			case p == nil:
			case args.Index == nil || !sig.isIndexed(i):
				Announce(p, args.Runs/len(spans)*runBytes, write)
			default:
				for _, run := range unsafe.Slice(args.Index, args.Runs) {
					Announce(unsafe.Add(p, run*runBytes), runBytes, write)
				}
			}
		}
	}
}

// consecutive runs op on n elements, block by block, and combines the results.
func consecutive[A Float](op *Op[A], at *pointers, n int) (result Result) {
	var partial Result
	args := asm.Args{Span: asm.Span{Operands: *at, Width: min(Block, n)}, Runs: 1, Out: &partial[0]}
	sig := &signatures[op.Kernel]
	for done := 0; done < n; done += Block {
		if done > 0 {
			args.Operands = sig.advanced(at, Size[A](), done, done)
			args.Width = min(Block, n-done)
		}
		execute(op, &args)
		result.combine(&partial, sig.maxima)
	}
	return result
}

// operandAt returns an operand of a span. One that the options leave unused
// stands on the first, so that a loop can give all its slices one length and
// needs no bounds checks.
func operandAt(span *asm.Span, number int) unsafe.Pointer {
	if p := span.Operands[number]; p != nil {
		return p
	}
	return span.Operands[0]
}
