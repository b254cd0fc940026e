package kernels

// Runs says which parts of the indexed operands a call covers: for each entry of
// Index, or for each in turn if Index is nil, a run of Width elements. The run
// that reaches past Size is cut short. Width 0 is all Size elements as one run.
type Runs struct {
	Size  int
	Width int
	Index []int
}

// Len returns the elements that a contiguous operand holds.
func (r *Runs) Len() int {
	if r.Index == nil {
		return r.Size
	}
	return len(r.Index) * r.Width
}

// extent returns the elements that an indexed or a contiguous operand must hold.
func (r *Runs) extent(indexed bool) int {
	if indexed {
		return r.Size
	}
	return r.Len()
}

// Count returns the number of runs, for a Width above 0.
func (r *Runs) Count() int {
	if r.Index == nil {
		return CeilDiv(r.Size, r.Width)
	}
	return len(r.Index)
}

// At returns where a run starts in an indexed operand, and its length.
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
