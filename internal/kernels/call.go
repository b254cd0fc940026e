package kernels

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

const (
	// Block is the most elements that one call into assembly covers. Sums are
	// taken block by block, so changing it changes their last bits.
	Block = 8192

	maxBlockRuns = 256
)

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

// Call is an Op bound to memory.
type Call[A Float] struct {
	op       *Op[A]
	operands [asm.MaxOperands]*A
	runs     Runs
	out      *float64
}

// Bind prepares the call. An operand that the options leave unused may be nil.
func (c *Call[A]) Bind(op *Op[A], runs Runs, operands ...[]A) {
	*c = Call[A]{op: op, runs: runs}
	for i, data := range operands {
		if data == nil {
			continue
		}
		if len(data) < c.needs(i) {
			panic("kernels: an operand is too short")
		}
		c.operands[i] = unsafe.SliceData(data)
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
func (c *Call[A]) Into(out []float64) { c.out = unsafe.SliceData(out[:c.runs.Count():len(out)]) }

// Kernel returns the kernel that the call runs.
func (c *Call[A]) Kernel() Kernel { return c.op.Kernel }

// Blocks returns the number of blocks, and the elements in all but the last.
func (c *Call[A]) Blocks() (count, elements int) {
	if c.runs.Width == 0 {
		return CeilDiv(c.runs.Size, Block), min(Block, c.runs.Size)
	}
	runs, each := c.runs.Count(), c.blockRuns()
	return CeilDiv(runs, each), min(runs, each) * c.runs.Width
}

func (c *Call[A]) blockRuns() int { return max(1, min(Block/c.runs.Width, maxBlockRuns)) }

// RunBlock does one block. If Width is 0, it returns a reduction's result for it.
func (c *Call[A]) RunBlock(block int) float64 {
	if c.runs.Width == 0 {
		at := block * Block
		return c.span(c.op, at, at, min(Block, c.runs.Size-at))
	}
	each := c.blockRuns()
	first := block * each
	last := min(first+each, c.runs.Count())
	switch {
	case c.op.Kernel == OpRowAdagrad:
		c.rowAdagrad(first, last)
	case c.out != nil:
		c.several(c.op, first, last, unsafe.Slice(c.out, last)[first:])
	default:
		c.several(c.op, first, last, nil)
	}
	return 0
}

// Run does all blocks on this goroutine, and combines their results in order.
func (c *Call[A]) Run() (result float64) {
	blocks, _ := c.Blocks()
	for b := range blocks {
		result = c.op.Kernel.Combine(result, c.RunBlock(b))
	}
	return result
}

// Combine joins the results of two blocks.
func (k Kernel) Combine(a, b float64) float64 {
	if k == OpRowAdagrad || signatures[k].adds {
		return a + b
	}
	return max(a, b)
}

// several does the runs from first to last. Out is nil, or gets their results.
func (c *Call[A]) several(op *Op[A], first, last int, out []float64) {
	for at := first; at < last; {
		end := at
		if active != Go && c.runs.Width <= Block {
			end = c.wholeRuns(at, last)
		}
		switch {
		case end > at && out != nil:
			c.vectorRuns(op, at, end, &out[at-first], 8)
		case end > at:
			c.vectorRuns(op, at, end, new(float64), 0)
		default:
			if result := c.one(op, at); out != nil {
				out[at-first] = result
			}
			end++
		}
		at = end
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
	for at := 0; at < n; at += Block {
		result = op.Kernel.Combine(result, c.span(op, run*c.runs.Width+at, placed+at, min(Block, n-at)))
	}
	return result
}
