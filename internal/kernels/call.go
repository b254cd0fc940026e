package kernels

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

const maxBlockRuns = 256

// Runs says which parts of the placed operands a call covers: for each entry of
// Index, or for each in turn if Index is nil, a run of Width elements. The run
// that reaches past Size is cut short. Width 0 is all Size elements as one run.
type Runs struct {
	Size  int
	Width int
	Index []int
}

// Len returns the elements that a packed operand holds.
func (r *Runs) Len() int {
	if r.Index == nil {
		return r.Size
	}
	return len(r.Index) * r.Width
}

// Count returns the number of runs, for a Width above 0.
func (r *Runs) Count() int {
	if r.Index == nil {
		return CeilDiv(r.Size, r.Width)
	}
	return len(r.Index)
}

// At returns where a run starts in a placed operand, and its length.
func (r *Runs) At(run int) (offset, n int) {
	if r.Index != nil {
		run = r.Index[run]
	}
	offset = run * r.Width
	return offset, min(r.Width, r.Size-offset)
}

// CeilDiv returns a/b rounded up, for a >= 0 and b > 0.
func CeilDiv(a, b int) int {
	if a == 0 {
		return 0
	}
	return (a-1)/b + 1
}

// Call is an Op bound to runs of a Width above 0. Dense work takes [Spans].
type Call[A Float] struct {
	op   *Op[A]
	at   operands
	runs Runs
	out  []float64
}

// Bind prepares the call. An array that the options leave unused may be nil.
func (c *Call[A]) Bind(op *Op[A], runs Runs, arrays ...[]A) {
	*c = Call[A]{op: op, runs: runs}
	for i, data := range arrays {
		if data != nil {
			c.at[i] = unsafe.Pointer(unsafe.SliceData(data[:c.needs(i):len(data)]))
		}
	}
}

func (c *Call[A]) needs(operand int) int {
	kernel := c.op.Kernel
	if kernel == OpRowAdagrad {
		if kernel = OpAdagrad; operand == rowSums {
			return c.runs.Size / c.runs.Width
		}
	}
	if c.runs.Index == nil || signatures[kernel].placed>>operand&1 != 0 {
		return c.runs.Size
	}
	return c.runs.Len()
}

// Into has a reduction store each run's result in out.
func (c *Call[A]) Into(out []float64) { c.out = out[:c.runs.Count():len(out)] }

// Blocks returns the number of blocks, and the elements in all but the last.
func (c *Call[A]) Blocks() (count, elements int) {
	runs, each := c.runs.Count(), c.blockRuns()
	return CeilDiv(runs, each), min(runs, each) * c.runs.Width
}

func (c *Call[A]) blockRuns() int { return max(1, min(Block/c.runs.Width, maxBlockRuns)) }

// RunBlock does one block.
func (c *Call[A]) RunBlock(block int) {
	each := c.blockRuns()
	first := block * each
	last := min(first+each, c.runs.Count())
	switch {
	case c.op.Kernel == OpRowAdagrad:
		c.rowAdagrad(first, last)
	case c.out != nil:
		c.several(c.op, first, last, c.out[first:])
	default:
		c.several(c.op, first, last, nil)
	}
}

// Run does all blocks in order, on this goroutine, so the index may repeat.
func (c *Call[A]) Run() {
	blocks, _ := c.Blocks()
	for b := range blocks {
		c.RunBlock(b)
	}
}

// several does the runs from first to last. Out is nil, or gets their results.
func (c *Call[A]) several(op *Op[A], first, last int, out []float64) {
	for at := first; at < last; {
		end := at
		if active != Go && c.runs.Width <= Block {
			end = c.wholeRuns(at, last)
		}
		if end > at {
			c.together(op, at, end, out[min(len(out), at-first):])
		} else if result := c.one(op, at); out != nil {
			out[at-first] = result
		}
		at = max(end, at+1)
	}
}

// wholeRuns returns the first run from first on that is cut short, or last.
func (c *Call[A]) wholeRuns(first, last int) int {
	whole := c.runs.Size / c.runs.Width
	if c.runs.Index == nil {
		return min(last, whole)
	}
	for i, run := range c.runs.Index[first:last] {
		if uint(run) >= uint(whole) {
			return first + i
		}
	}
	return last
}

// one does a run of any length.
func (c *Call[A]) one(op *Op[A], run int) (result float64) {
	placed, n := c.runs.At(run)
	if placed < 0 || n <= 0 {
		panic("kernels: an index is out of range")
	}
	return consecutive(op, c.moved(op, run*c.runs.Width, placed), n)
}

// together does whole runs in one call into assembly.
func (c *Call[A]) together(op *Op[A], first, last int, out []float64) {
	var unwanted float64
	args := asm.Args{Span: asm.Span{Width: c.runs.Width}, Runs: last - first, Out: &unwanted}
	if len(out) > 0 {
		args.Out, args.OutStep = &out[0], 8
	}
	if at := first * c.runs.Width; c.runs.Index == nil {
		args.Operands = c.moved(op, at, at)
		if !prefetchStreams && args.Runs%4 == 0 {
			args.Quarter = args.Runs / 4
		}
	} else {
		args.Operands, args.Index, args.Known = c.moved(op, at, 0), &c.runs.Index[first], len(c.runs.Index)-first
	}
	execute(op, &args)
}

// moved returns the packed and the placed operands from the given elements on.
func (c *Call[A]) moved(op *Op[A], packed, placed int) operands {
	at, isPlaced := c.at, signatures[op.Kernel].placed
	for i, p := range at {
		offset := packed
		if isPlaced>>uint(i)&1 != 0 {
			offset = placed
		}
		if p != nil {
			at[i] = unsafe.Add(p, offset*Size[A]())
		}
	}
	return at
}
