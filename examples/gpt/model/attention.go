package model

import (
	"iter"
	"math"

	"github.com/gradfold/gradfold/examples/internal/layer"
	"github.com/gradfold/gradfold/matrix"
)

// attention is causal self-attention. For each sequence and head it computes
// softmax(q·kᵀ/√size)·v, in which a token sees only itself and those before it.
// A row of its input holds the queries, the keys and the values side by side.
type attention struct {
	heads         int
	qkv, y, dQKV  layer.Matrix
	weights, grad layer.Matrix // the softmax of every head, and the gradient of one
}

// head is one head of one sequence.
type head struct {
	row, col   int // where it starts in the output, and among the queries
	n, size    int // its tokens, and its columns
	allColumns int // the model's width
	weights    layer.Matrix
}

// The parts of a row of the input. A row of the output has only one.
const (
	queries = iota
	keys
	values
	output = 0
)

// in returns the head's share of one part of m, as a view that copies nothing.
func (h head) in(m layer.Matrix, part int) matrix.View[float32] {
	return matrix.Strided(m.Data[h.row*m.Cols+part*h.allColumns+h.col:], h.n, h.size, m.Cols)
}

func (h head) scale() float32 { return float32(1 / math.Sqrt(float64(h.size))) }

// each yields every head of every sequence.
func (a *attention) each(lengths []int) iter.Seq[head] {
	return func(yield func(head) bool) {
		width, row, free := a.y.Cols, 0, a.weights.Data
		for _, n := range lengths {
			for col := 0; col < width; col += width / a.heads {
				weights := layer.Matrix{Rows: n, Cols: n, Data: free[:n*n]}
				if !yield(head{row, col, n, width / a.heads, width, weights}) {
					return
				}
				free = free[n*n:]
			}
			row += n
		}
	}
}

func (a *attention) forward(qkv layer.Matrix, lengths []int) layer.Matrix {
	a.qkv = qkv
	pairs := 0
	for _, n := range lengths {
		pairs += n * n
	}
	layer.Resize(&a.weights, a.heads, pairs)
	layer.Resize(&a.y, qkv.Rows, qkv.Cols/3)
	for h := range a.each(lengths) {
		must(matrix.Mul(h.weights.View(), h.in(qkv, queries), h.in(qkv, keys).T()))
		scale := h.scale()
		for i := range h.n {
			row := layer.Row(h.weights, i)
			softmax(row[:i+1], scale)
			clear(row[i+1:])
		}
		must(matrix.Mul(h.in(a.y, output), h.weights.View(), h.in(qkv, values)))
	}
	return a.y
}

func (a *attention) backward(dy layer.Matrix, lengths []int) layer.Matrix {
	layer.Resize(&a.dQKV, a.qkv.Rows, a.qkv.Cols)
	for h := range a.each(lengths) {
		layer.Resize(&a.grad, h.n, h.n)
		must(matrix.Mul(h.in(a.dQKV, values), h.weights.View().T(), h.in(dy, output)))
		must(matrix.Mul(a.grad.View(), h.in(dy, output), h.in(a.qkv, values).T()))
		scale := h.scale()
		for i := range h.n {
			row := layer.Row(a.grad, i)
			softmaxBackward(row[:i+1], layer.Row(h.weights, i), scale)
			clear(row[i+1:])
		}
		must(matrix.Mul(h.in(a.dQKV, queries), a.grad.View(), h.in(a.qkv, keys)))
		must(matrix.Mul(h.in(a.dQKV, keys), a.grad.View().T(), h.in(a.qkv, queries)))
	}
	return a.dQKV
}
