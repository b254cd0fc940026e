package kernels

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

// span runs op on n consecutive elements, from 1 to Block of them.
func (c *Call[A]) span(op *Op[A], packed, placed, n int) (result float64) {
	c.execute(op, packed, placed, n, 1, nil, &result, 0)
	return result
}

// vectorRuns runs op on whole runs, in one call into assembly.
func (c *Call[A]) vectorRuns(op *Op[A], first, last int, out *float64, outStep int) {
	at := first * c.runs.Width
	if c.runs.Index == nil {
		c.execute(op, at, at, c.runs.Width, last-first, nil, out, outStep)
	} else {
		c.execute(op, at, 0, c.runs.Width, last-first, c.runs.Index[first:], out, outStep)
	}
}

// execute is asm.Args as a call, with the packed and the placed operands
// starting at the given elements. The Go loops take only one run.
func (c *Call[A]) execute(op *Op[A], packed, placed, width, runs int, index []int, out *float64, outStep int) {
	var args asm.Args
	sig := &signatures[op.Kernel]
	for i, p := range c.operands[:sig.operands] {
		at := packed
		if sig.placed>>uint(i)&1 != 0 {
			at = placed
		}
		if p != nil {
			args.Operands[i] = unsafe.Add(unsafe.Pointer(p), at*Size[A]())
		}
	}
	if active == Go {
		*out = generic(op, &args.Operands, width)
		return
	}
	args.Width, args.Runs, args.Index, args.Known = width, runs, unsafe.SliceData(index), len(index)
	args.Out, args.OutStep, args.K, args.Options = out, outStep, unsafe.Pointer(&op.K), uint64(op.Options)
	if raceEnabled {
		announceAll(sig, &args, width*Size[A]())
	}
	assembly(2*int(op.Kernel)+Size[A]()/8, &args)
}

func announceAll(sig *signature, args *asm.Args, runBytes int) {
	for i, p := range args.Operands {
		write := sig.written>>i&1 != 0
		switch {
		case p == nil:
		case args.Index == nil || sig.placed>>i&1 == 0:
			announce(p, args.Runs*runBytes, write)
		default:
			for _, run := range unsafe.Slice(args.Index, args.Runs) {
				announce(unsafe.Add(p, run*runBytes), runBytes, write)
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
	case OpCopy:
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
