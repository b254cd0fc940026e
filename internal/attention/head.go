package attention

import (
	"github.com/gradfold/gradfold/internal/gemm"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// head is one head of one sequence. Its queries and keys are numbered from 0.
type head[A Float] struct {
	r *Runner[A]
	scratch[A]
	number, keyHead      int
	firstQuery, firstKey int // among all rows
	queries, keyCount    int
	stride               int // of the scratch memory
	scale                A
	mask                 uint64
}

// band is the queries from first to end, which together see the keys from firstKey to endKey.
type band struct{ first, end, firstKey, endKey int }

// visible returns the keys that a query sees.
func (h *head[A]) visible(query int) (first, end int) {
	if !h.r.Causal {
		return 0, h.keyCount
	}
	end = max(0, query+1+h.keyCount-h.queries)
	if h.r.Window > 0 {
		first = max(0, end-h.r.Window)
	}
	return first, end
}

// bandFrom returns the band that starts at a query.
func (h *head[A]) bandFrom(query int) band {
	b := band{first: query, end: min(query+h.r.band, h.queries)}
	b.firstKey, _ = h.visible(b.first)
	_, b.endKey = h.visible(b.end - 1)
	return b
}

// part views some rows of one head, in a matrix that has so many heads of that width.
func part[A Float](data []A, firstRow, rows, head, heads, width int) gemm.View[A] {
	if rows == 0 || width == 0 {
		return gemm.Of[A](nil, rows, width)
	}
	return gemm.Strided(data[(firstRow*heads+head)*width:], rows, width, heads*width)
}

// ofQueries views a band's rows in a matrix with a row for each query.
func (h *head[A]) ofQueries(data []A, b band, width int) gemm.View[A] {
	return part(data, h.firstQuery+b.first, b.end-b.first, h.number, h.r.Heads, width)
}

// ofKeys views a band's rows in the gradient of the keys or of the values.
func (h *head[A]) ofKeys(data []A, b band, width int) gemm.View[A] {
	return part(data, h.firstKey+b.firstKey, b.endKey-b.firstKey, h.number, h.r.Heads, width)
}

func (h *head[A]) k(first, end int) gemm.View[A] {
	return part(h.r.K, h.firstKey+first, end-first, h.keyHead, h.r.KeyHeads, h.r.Width)
}

func (h *head[A]) v(first, end int) gemm.View[A] {
	return part(h.r.V, h.firstKey+first, end-first, h.keyHead, h.r.KeyHeads, h.r.ValueWidth)
}

// transpose copies the transpose of m to scratch memory, and pads its rows with zeros.
func (h *head[A]) transpose(to []A, m gemm.View[A]) {
	_, width := m.Shape()
	if h.keyCount == 0 || width == 0 {
		return
	}
	gemm.Copy(gemm.Strided(to, width, h.keyCount, h.stride), m.T())
	for i := range width {
		clear(to[i*h.stride+h.keyCount : (i+1)*h.stride])
	}
}

// score multiplies a band's rows by its part of transposed keys or values.
func (h *head[A]) score(to []A, rows gemm.View[A], transposed []A, b band) {
	_, width := rows.Shape()
	cols := kernels.CeilDiv(b.endKey-b.firstKey, padding) * padding
	multiply(gemm.Strided(to, b.end-b.first, cols, h.stride), rows,
		gemm.Strided(transposed[min(b.firstKey, len(transposed)):], width, cols, h.stride), false)
}

// scores views a band's scores, or what has been made of them.
func (h *head[A]) scores(data []A, b band) gemm.View[A] {
	return gemm.Strided(data, b.end-b.first, b.endKey-b.firstKey, h.stride)
}

// masked returns the scores of the keys that a query sees, and sets its other scores to 0.
func (h *head[A]) masked(data []A, b band, query int) []A {
	row := data[(query-b.first)*h.stride:][:b.endKey-b.firstKey]
	first, end := h.visible(query)
	clear(row[:first-b.firstKey])
	clear(row[end-b.firstKey:])
	return row[first-b.firstKey : end-b.firstKey]
}

// drop applies a query's dropout mask.
func (h *head[A]) drop(row []A, query int) {
	if h.r.Dropout > 0 {
		rowmath.Dropout(row, row, h.r.Dropout, h.mask, uint32(query)*uint32(h.keyCount))
	}
}

func multiply[A Float](dst, a, b gemm.View[A], add bool) {
	gemm.Multiply(dst, a, b, gemm.Options{Add: add, Workers: 1})
}

// forward computes softmax(q·kᵀ·scale)·v.
func (h *head[A]) forward() {
	r := h.r
	for first := 0; first < h.queries; first += r.band {
		b := h.bandFrom(first)
		h.score(h.weights, h.ofQueries(r.Q, b, r.Width), h.keys, b)
		for query := b.first; query < b.end; query++ {
			p := h.masked(h.weights, b, query)
			rowmath.Softmax(p, p, h.scale)
			h.drop(p, query)
		}
		multiply(h.ofQueries(r.Out, b, r.ValueWidth), h.scores(h.weights, b), h.v(b.firstKey, b.endKey), false)
	}
}

// backward computes the gradients of q, k and v. Those of a key continue their
// sums from band to band, in the order of the queries.
func (h *head[A]) backward() {
	r := h.r
	add := h.queries == 0 || h.bandFrom(0) != band{0, h.queries, 0, h.keyCount}
	if add {
		h.clearKeys(r.DK, r.Width)
		h.clearKeys(r.DV, r.ValueWidth)
	}
	for first := 0; first < h.queries; first += r.band {
		b := h.bandFrom(first)
		q, dOut := h.ofQueries(r.Q, b, r.Width), h.ofQueries(r.Out, b, r.ValueWidth)
		h.score(h.weights, q, h.keys, b)
		h.score(h.dWeight, dOut, h.values, b)
		for query := b.first; query < b.end; query++ {
			p, d := h.masked(h.weights, b, query), h.masked(h.dWeight, b, query)
			rowmath.Softmax(p, p, h.scale)
			h.drop(d, query)
			rowmath.SoftmaxBackward(d, d, p, h.scale)
			h.drop(p, query)
		}
		dScores := h.scores(h.dWeight, b)
		if r.DQ != nil {
			multiply(h.ofQueries(r.DQ, b, r.Width), dScores, h.k(b.firstKey, b.endKey), false)
		}
		if r.DK != nil {
			multiply(h.ofKeys(r.DK, b, r.Width), dScores.T(), q, add)
		}
		if r.DV != nil {
			multiply(h.ofKeys(r.DV, b, r.ValueWidth), h.scores(h.weights, b).T(), dOut, add)
		}
	}
}

// clearKeys sets this head's part of the gradient of the keys or of the values to 0.
func (h *head[A]) clearKeys(data []A, width int) {
	for key := 0; key < h.keyCount && data != nil; key++ {
		clear(data[((h.firstKey+key)*h.r.Heads+h.number)*width:][:width])
	}
}
