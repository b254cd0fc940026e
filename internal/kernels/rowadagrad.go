package kernels

import (
	"math"
	"unsafe"
)

// rowSums is the operand of OpRowAdagrad that has one element for each run.
const rowSums = 2

// rowAdagrad measures the rows from first to last, and then takes a plain SGD
// step on each, at the rate that its sum gives.
func (c *Call[A]) rowAdagrad(first, last int) {
	k, width := &c.op.K, c.runs.Width
	sums := unsafe.Slice((*A)(c.at[rowSums]), c.runs.Size/width)
	rows := *c
	rows.at[rowSums] = nil

	measure := c.op.sibling(OpRowSquares)
	measure.K[RowSquaresDecay] = k[AdagradDecay]
	var squares [maxBlockRuns]float64
	rows.several(&measure, first, last, squares[:])

	step := c.op.sibling(OpSGD)
	step.K[SGDDecay] = k[AdagradDecay]
	step.Enable(SGDL2, c.op.has(AdagradL2))
	for run := first; run < last; run++ {
		offset, _ := c.runs.At(run)
		sum := &sums[offset/width]
		*sum = flush(*sum + A(squares[run-first]/float64(width)))
		step.Set(SGDRate, float64(k[AdagradRate])/(math.Sqrt(float64(*sum))+float64(k[AdagradEps])))
		rows.one(&step, run)
	}
}
