package workload

import "github.com/gradfold/gradfold/internal/kernels"

// Adder adds micro-batches to a sum, one tensor at a time, with a bare loop.
type Adder struct {
	Sum [][]float32

	add     func(dst, src []float32)
	batches Batches[float32]
	adds    int
}

// NewAdder returns an Adder that leaves dst += src to add.
func NewAdder(s Set, batches Batches[float32], add func(dst, src []float32)) *Adder {
	return &Adder{Sum: Zeros[float32](s), add: add, batches: batches}
}

// NewStream returns the Adder that stands for the limit that memory sets: the
// SIMD add in use, on one thread, with no checks and no bookkeeping.
func NewStream(s Set, batches Batches[float32]) *Adder {
	return NewAdder(s, batches, func(dst, src []float32) { kernels.Add(dst, src, 1) })
}

// Add adds the next micro-batch.
func (a *Adder) Add() {
	for i, g := range a.batches[a.adds%MicroBatches] {
		a.add(a.Sum[i], g)
	}
	a.adds++
}

// MoveWindow adds until it has moved as many bytes as a window must.
func (a *Adder) MoveWindow() {
	for range WindowMoves / AddMoves {
		a.Add()
	}
}
