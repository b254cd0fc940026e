package kernels

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

// execute runs op on what args points to. The Go loops take only one run, or a list.
func execute[A Float](op *Op[A], args *asm.Args) {
	if active == Go {
		spans := spansOf(args)
		results := unsafe.Slice(args.Out, len(spans))
		for i := range spans {
			results[i] = generic(op, &spans[i].Operands, spans[i].Width)
		}
		return
	}
	if raceEnabled {
		announceAll(&signatures[op.Kernel], args, Size[A]())
	}
	args.Prefetch = prefetchStreams || args.Index != nil
	assembly(2*int(op.Kernel)+Size[A]()/8, args, unsafe.Pointer(op))
}

func spansOf(args *asm.Args) []asm.Span {
	if args.List == nil {
		return unsafe.Slice(&args.Span, 1)
	}
	return unsafe.Slice(args.List, args.Runs)
}

func announceAll(sig *signature, args *asm.Args, size int) {
	spans := spansOf(args)
	for _, s := range spans {
		runBytes := s.Width * size
		for i, p := range s.Operands[:sig.operands] {
			write := sig.written>>i&1 != 0
			switch {
			case p == nil:
			case args.Index == nil || sig.placed>>i&1 == 0:
				announce(p, args.Runs/len(spans)*runBytes, write)
			default:
				for _, run := range unsafe.Slice(args.Index, args.Runs) {
					announce(unsafe.Add(p, run*runBytes), runBytes, write)
				}
			}
		}
	}
}

// generic runs the Go loop of op. An unused operand stands on the first one, so
// that a loop can give all its slices one length and need no bounds checks.
func generic[A Float](op *Op[A], operands *[asm.MaxOperands]unsafe.Pointer, n int) float64 {
	at := func(i int) []A {
		if operands[i] == nil {
			i = 0
		}
		return unsafe.Slice((*A)(operands[i]), n)
	}
	scale := op.K[KScale]
	switch op.Kernel {
	case OpCopy, OpCopyPastCache:
		copyGo(at(0), at(1), scale)
	case OpCopySquares:
		copyGo(at(0), at(1), scale)
		return squaresGo(at(1), 1)
	case OpAdd:
		addGo(at(0), at(1), scale)
	case OpAddSquares:
		addGo(at(0), at(1), scale)
		return squaresGo(at(1), 1)
	case OpScale:
		scaleGo(op, at(0), at(1), at(2))
	case OpFill:
		fillGo(at(0), scale)
	case OpSquares:
		return squaresGo(at(0), scale)
	case OpTotal:
		return totalGo(at(0), scale)
	case OpPeak:
		return peakGo(at(0))
	case OpExponent:
		return exponentGo(at(0))
	case OpSGD:
		sgdGo(op, at(0), at(1), at(2))
	case OpAdam:
		adamGo(op, at(0), at(1), at(2), at(3), at(4))
	case OpAdagrad:
		adagradGo(op, at(0), at(1), at(2))
	case OpRowSquares:
		return rowSquaresGo(op, at(0), at(1))
	case OpRMSprop:
		rmspropGo(op, at(0), at(1), at(2), at(3), at(4))
	case OpLion:
		lionGo(op, at(0), at(1), at(2))
	case OpDCASGD:
		dcasgdGo(op, at(0), at(1), at(2), at(3), at(4))
		return squaresGo(at(1), 1)
	case OpMeanSquare:
		meanSquareGo(op, at(0), at(2))
	}
	return 0
}
