package kernels

import "github.com/gradfold/gradfold/internal/kernels/asm"

// MaxBlockRuns is the most runs in a block of a Call, and the most spans in a group.
const MaxBlockRuns = 256

// Call is an Op bound to runs of a Width above 0. Dense work takes [Spans].
type Call[A Float] struct {
	op        *Op[A]
	at        pointers
	runs      Runs
	count     int // of runs
	blockRuns int
	out       []float64
}

// Bind prepares the call. An array that the options leave unused may be nil.
func (c *Call[A]) Bind(op *Op[A], runs Runs, arrays ...[]A) {
	var operands [MaxOperands]Operand
	for i, data := range arrays {
		operands[i] = OperandOf(data)
	}
	c.BindOperands(op, runs, operands[:len(arrays)])
}

// BindOperands is Bind for arrays of any element type.
func (c *Call[A]) BindOperands(op *Op[A], runs Runs, operands []Operand) {
	c.op, c.at, c.runs, c.count, c.out = op, pointers{}, runs, runs.Count(), nil
	c.blockRuns = MaxBlockRuns
	if runs.Width > Block/MaxBlockRuns {
		c.blockRuns = max(1, Block/runs.Width)
	}
	sig := &signatures[op.Kernel]
	for i, operand := range operands {
		c.at[i] = operand.holding(runs.extent(sig.isIndexed(i)) * sig.elementSize(i, Size[A]()))
	}
}

// Into has the kernel store its results in out: those of the first run, then
// those of the second, and so on.
func (c *Call[A]) Into(out []float64) {
	c.out = out[: c.count*signatures[c.op.Kernel].reductions : len(out)]
}

// Blocks returns the number of blocks, and the elements in all but the last.
func (c *Call[A]) Blocks() (count, elements int) {
	if c.count <= c.blockRuns { // A call on a few rows should not pay for a division.
		return min(1, c.count), c.count * c.runs.Width
	}
	return CeilDiv(c.count, c.blockRuns), c.blockRuns * c.runs.Width
}

// RunsOf returns the first run of a block, and the one after its last.
func (c *Call[A]) RunsOf(block int) (first, end int) {
	first = block * c.blockRuns
	return first, min(first+c.blockRuns, c.count)
}

// RunBlock does one block.
func (c *Call[A]) RunBlock(block int) {
	first, _ := c.RunsOf(block)
	c.RunBlockInto(block, c.resultsFrom(c.out, first))
}

// Run does all blocks in order, on this goroutine, so the index may repeat.
func (c *Call[A]) Run() {
	blocks, _ := c.Blocks()
	for b := range blocks {
		c.RunBlock(b)
	}
}

// RunBlockInto does one block, and stores the results of its runs in out, unless that is nil.
func (c *Call[A]) RunBlockInto(block int, out []float64) {
	first, end := c.RunsOf(block)
	if out != nil {
		out = out[: (end-first)*signatures[c.op.Kernel].reductions : len(out)]
	}
	for at := first; at < end; {
		next := at
		if active != Go && c.runs.Width <= Block {
			next = c.wholeRuns(at, end)
		}
		results := c.resultsFrom(out, at-first)
		if next > at {
			c.runTogether(at, next, results)
		} else {
			c.runOne(at, results)
		}
		at = max(next, at+1)
	}
}

// resultsFrom passes over the results of some runs.
func (c *Call[A]) resultsFrom(out []float64, runs int) []float64 {
	if out == nil {
		return nil
	}
	return out[runs*signatures[c.op.Kernel].reductions:]
}

// wholeRuns returns the first run from first on that is cut short or out of range, or else end.
func (c *Call[A]) wholeRuns(first, end int) int {
	whole := c.runs.Size / c.runs.Width
	if c.runs.Index == nil {
		return min(end, whole)
	}
	for i, run := range c.runs.Index[first:end] {
		if uint(run) >= uint(whole) {
			return first + i
		}
	}
	return end
}

// runOne does a run of any length.
func (c *Call[A]) runOne(run int, out []float64) {
	offset, n := c.runs.At(run)
	if offset < 0 || n <= 0 {
		panic("kernels: an index is out of range")
	}
	sig := &signatures[c.op.Kernel]
	at := sig.advanced(&c.at, Size[A](), run*c.runs.Width, offset)
	result := consecutive(c.op, &at, n)
	if out != nil {
		copy(out, result[:sig.reductions])
	}
}

// runTogether does whole runs in one call into assembly.
func (c *Call[A]) runTogether(first, end int, out []float64) {
	var unwanted Result
	sig := &signatures[c.op.Kernel]
	args := asm.Args{Span: asm.Span{Width: c.runs.Width}, Runs: end - first, Out: &unwanted[0]}
	if len(out) > 0 {
		args.Out, args.OutStep = &out[0], sig.reductions*Size[float64]()
	}
	if at := first * c.runs.Width; c.runs.Index == nil {
		args.Operands = sig.advanced(&c.at, Size[A](), at, at)
		if !prefetchStreams && args.Runs%4 == 0 {
			args.Quarter = args.Runs / 4
		}
	} else {
		args.Operands = sig.advanced(&c.at, Size[A](), at, 0)
		args.Index, args.Known = &c.runs.Index[first], len(c.runs.Index)-first
	}
	execute(c.op, &args)
}
