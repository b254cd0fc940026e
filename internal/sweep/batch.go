// Package sweep makes one pass over many tensors. It cuts the pass by total
// size rather than tensor by tensor, and shares it out only where that pays.
package sweep

import (
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/pool"
)

// A worker takes chunkSize elements at a time, or up to longChunk of a pass that
// has plenty. The processor's prefetcher starts afresh on each chunk of a backward pass.
const (
	chunkSize = 2 * kernels.Block
	longChunk = 16 * chunkSize
	plenty    = 64 // chunks
)

// Batch is kernel calls that write to separate memory. The zero value is ready.
// Results do not depend on the number of workers: each block's result is kept,
// and they are combined in order.
type Batch[A kernels.Float] struct {
	spans   kernels.Spans[A]
	calls   []kernels.Call[A]
	works   []pool.Work
	inCalls int // the elements in calls and works

	chunks []chunk
	job    pool.Job
}

// chunk is a range of the groups of spans, of the blocks of one call, or of the pieces of one work.
type chunk struct {
	kind               chunkKind
	number, first, end int
}

type chunkKind uint8

const (
	spanChunk chunkKind = iota
	callChunk
	workChunk
)

// AddDense appends op over the first n elements of the arrays. Op must not change during Run.
func (b *Batch[A]) AddDense(op *kernels.Op[A], n int, arrays ...[]A) {
	b.spans.Append(op, n, arrays...)
}

// Spans returns the dense work, for a loop that cannot afford a call to AddDense.
func (b *Batch[A]) Spans() *kernels.Spans[A] { return &b.spans }

// AddRuns is AddDense for runs of a Width above 0. The call is valid until the next one.
func (b *Batch[A]) AddRuns(op *kernels.Op[A], runs kernels.Runs, arrays ...[]A) *kernels.Call[A] {
	call := b.newCall()
	call.Bind(op, runs, arrays...)
	b.addCall(call, runs.Len())
	return call
}

// AddRunsOf is AddRuns for arrays of any element type.
func (b *Batch[A]) AddRunsOf(op *kernels.Op[A], runs kernels.Runs, operands []kernels.Operand) *kernels.Call[A] {
	call := b.newCall()
	call.BindOperands(op, runs, operands)
	b.addCall(call, runs.Len())
	return call
}

func (b *Batch[A]) newCall() *kernels.Call[A] {
	b.calls = append(b.calls, kernels.Call[A]{})
	return &b.calls[len(b.calls)-1]
}

func (b *Batch[A]) addCall(call *kernels.Call[A], elements int) {
	blocks, size := call.Blocks()
	b.addChunks(callChunk, len(b.calls)-1, blocks, size)
	b.inCalls += elements
}

// AddWork appends work that is more than one kernel call. It has that many
// pieces, each of about size elements, which may run in any order and at once.
func (b *Batch[A]) AddWork(work pool.Work, pieces, size int) {
	b.works = append(b.works, work)
	b.addChunks(workChunk, len(b.works)-1, pieces, size)
	b.inCalls += pieces * size
}

func (b *Batch[A]) addChunks(kind chunkKind, number, pieces, size int) {
	each := 1
	if pieces > 1 {
		each = max(1, chunkSize/max(1, size))
	}
	for first := 0; first < pieces; first += each {
		b.chunks = append(b.chunks, chunk{kind, number, first, min(first+each, pieces)})
	}
}

// Elements returns how many the calls cover.
func (b *Batch[A]) Elements() int { return b.spans.Elements() + b.inCalls }

// Empty reports whether nothing has been added.
func (b *Batch[A]) Empty() bool { return b.spans.Groups()+len(b.calls)+len(b.works) == 0 }

// Run runs the batch.
func (b *Batch[A]) Run(parallelism *Parallelism) {
	elements, groups := b.Elements(), b.spans.Groups()
	workers, backward := parallelism.next(elements)
	first, enough := 0, ChunkElements(elements)
	for i := 0; i < groups && elements >= minShared; i++ {
		if b.spans.Before(i)-b.spans.Before(first) >= enough {
			b.chunks = append(b.chunks, chunk{spanChunk, 0, first, i})
			first = i
		}
	}
	if first < groups {
		b.chunks = append(b.chunks, chunk{spanChunk, 0, first, groups})
	}
	b.job.Run(b, len(b.chunks), workers, backward)
}

// Do is for the pool.
func (b *Batch[A]) Do(number int) {
	switch c := b.chunks[number]; c.kind {
	case spanChunk:
		b.spans.Run(c.first, c.end)
	case callChunk:
		for block := c.first; block < c.end; block++ {
			b.calls[c.number].RunBlock(block)
		}
	case workChunk:
		for piece := c.first; piece < c.end; piece++ {
			b.works[c.number].Do(piece)
		}
	}
}

// Results returns what the dense reductions gave, valid until the next Run.
func (b *Batch[A]) Results() kernels.Results { return b.spans.Results() }

// Reset empties the batch, and lets go of the memory that it named.
func (b *Batch[A]) Reset() {
	b.spans.Reset()
	clear(b.calls)
	clear(b.works)
	b.calls, b.works, b.chunks, b.inCalls = b.calls[:0], b.works[:0], b.chunks[:0], 0
}

// Finish is Run and Reset, for calls whose results are not needed.
func (b *Batch[A]) Finish(parallelism *Parallelism) {
	b.Run(parallelism)
	b.Reset()
}
