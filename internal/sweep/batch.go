// Package sweep makes one pass over many tensors. It cuts the pass by total
// size rather than tensor by tensor, and shares it out only where that pays.
package sweep

import (
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/pool"
)

const (
	// chunkSize is the elements that a worker takes at a time.
	chunkSize = 2 * kernels.Block

	// minShared is the elements below which waking a helper costs more than it saves.
	minShared = 128 << 10
)

// Batch is kernel calls that write to separate memory. The zero value is ready.
// Results do not depend on the number of workers: each block's result is kept,
// and they are combined in order.
type Batch[A kernels.Float] struct {
	calls    []kernels.Call[A]
	ends     []int     // for each call, the blocks up to its end
	results  []float64 // for each block
	chunks   []chunk
	blocks   int
	elements int
	room     int // elements left in the last chunk
	job      pool.Job
}

// chunk is where a worker starts. It goes on to the next chunk's block.
type chunk struct{ call, block int }

// Add appends a call. The op must not change before Run, and the result is
// valid until the next Add.
func (b *Batch[A]) Add(op *kernels.Op[A], runs kernels.Runs, operands ...[]A) *kernels.Call[A] {
	number := len(b.calls)
	b.calls = slices.Grow(b.calls, 1)[:number+1]
	call := &b.calls[number]
	call.Bind(op, runs, operands...)
	blocks, size := call.Blocks()
	for range blocks {
		if b.room <= 0 {
			b.chunks, b.room = append(b.chunks, chunk{number, b.blocks}), chunkSize
		}
		b.room -= size
		b.blocks++
	}
	b.ends, b.elements = append(b.ends, b.blocks), b.elements+runs.Len()
	return call
}

// Run runs the calls on at most workers goroutines, where 0 means GOMAXPROCS.
func (b *Batch[A]) Run(workers int) {
	if b.elements < minShared {
		workers = 1
	}
	b.results = slices.Grow(b.results[:0], b.blocks)[:b.blocks]
	b.job.Run(b, len(b.chunks), workers, false)
}

// Do is for the pool.
func (b *Batch[A]) Do(number int) {
	end := b.blocks
	if number+1 < len(b.chunks) {
		end = b.chunks[number+1].block
	}
	for call, block := b.chunks[number].call, b.chunks[number].block; block < end; call++ {
		for first := b.start(call); block < min(end, b.ends[call]); block++ {
			b.results[block] = b.calls[call].RunBlock(block - first)
		}
	}
}

func (b *Batch[A]) start(call int) int {
	if call == 0 {
		return 0
	}
	return b.ends[call-1]
}

// Result returns what a dense reduction gave. Calls are numbered from 0.
func (b *Batch[A]) Result(call int) (result float64) {
	kernel := b.calls[call].Kernel()
	for _, r := range b.results[b.start(call):b.ends[call]] {
		result = kernel.Combine(result, r)
	}
	return result
}

// Reset empties the batch, and lets go of the memory that its calls named.
func (b *Batch[A]) Reset() {
	clear(b.calls)
	b.calls, b.ends, b.chunks = b.calls[:0], b.ends[:0], b.chunks[:0]
	b.blocks, b.elements, b.room = 0, 0, 0
}

// Finish is Run and Reset, for calls that have no results.
func (b *Batch[A]) Finish(workers int) {
	b.Run(workers)
	b.Reset()
}
