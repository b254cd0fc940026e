// Package attention computes scaled dot-product attention and its gradient.
//
// One task is one head of one sequence. It takes a band of queries at a time
// against all the keys that they see: the scores by a product, a softmax along
// each row, and a product with the values. So its memory grows with the length,
// and a row's bits depend neither on the band nor on later tokens. The backward
// pass computes the probabilities again.
package attention

import (
	"math"
	"runtime"
	"sync"

	"github.com/gradfold/gradfold/internal/arena"
	"github.com/gradfold/gradfold/internal/exact"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/pool"
)

// Float is an element type.
type Float = kernels.Float

const (
	// bandRows is the most queries that are scored at once.
	bandRows = 48
	// padding is the multiple to which a band's keys are filled up, so that a product writes whole vectors.
	padding = 16
	// minShared is the multiply-adds below which waking a helper costs more than it saves.
	minShared = 1 << 17
)

// Layout says how the rows and columns are cut, and which keys a query sees.
type Layout struct {
	// Sequence s has the queries from QueryStarts[s] to QueryStarts[s+1], and likewise its keys.
	QueryStarts, KeyStarts []int

	Heads, KeyHeads   int
	Width, ValueWidth int // of one head

	Causal bool
	Window int

	Dropout float64
	Seed    uint64 // of the dropout masks
}

// Operands are the matrices of one call. They are row-major, with the heads side by side.
type Operands[A Float] struct {
	Q, K, V []A

	// Out is the result of the forward pass, and the gradient of that result in the backward pass.
	Out []A

	// The backward pass writes those of these that are not nil. DK and DV have
	// Heads heads, and the caller adds up the ones that share a key head.
	DQ, DK, DV []A
}

// Runner carries out calls. The zero value is ready, and it is for one goroutine.
type Runner[A Float] struct {
	Layout
	Operands[A]
	backward bool
	band     int // the queries in a band

	job  pool.Job
	mu   sync.Mutex
	idle []scratch[A] // one for each worker that has no task
}

// scratch is one worker's memory.
type scratch[A Float] struct {
	keys, values     []A // transposed
	weights, dWeight []A // of a band: its probabilities, and their gradient
	loaded           int // one more than the number of the key head that keys and values hold
}

// Run makes the forward or the backward pass on at most so many workers, with scratch memory from an arena.
func (r *Runner[A]) Run(l *Layout, o Operands[A], backward bool, memory *arena.Arena, workers int) {
	r.Layout, r.Operands, r.backward = *l, o, backward
	sequences, longest, mostQueries, work := len(l.QueryStarts)-1, 0, 0, 0.0
	for s := range sequences {
		queries, keys := l.QueryStarts[s+1]-l.QueryStarts[s], l.KeyStarts[s+1]-l.KeyStarts[s]
		longest, mostQueries = max(longest, keys), max(mostQueries, queries)
		work += float64(float64(queries+4) * float64(keys))
	}
	r.band = min(bandRows, mostQueries)
	if r.band > 1 && l.Causal && (!kernels.Finite(o.V) || backward && !kernels.Finite(o.K)) {
		// A weight of 0 does not hide an infinity or a NaN. A band of one query has no masked keys.
		r.band = 1
	}

	tasks := sequences * l.Heads
	if workers <= 0 || workers > runtime.GOMAXPROCS(0) {
		workers = runtime.GOMAXPROCS(0)
	}
	workers = min(workers, tasks)
	if work*float64(l.Heads*(l.Width+l.ValueWidth)) < minShared {
		workers = 1
	}
	block := r.carve(memory, workers, strideFor(longest))
	r.job.Run(r, tasks, workers, false)
	memory.Release(block)
	r.Layout, r.Operands = Layout{}, Operands[A]{}
}

// strideFor returns the length of a row of scratch memory. A band's keys may
// start anywhere, and are padded beyond their end. An odd number of cache lines
// keeps the rows from falling into one set of the cache.
func strideFor(keys int) int { return ((kernels.CeilDiv(keys, padding) + 1) | 1) * padding }

// carve gives each worker its scratch memory, for rows of up to that length.
func (r *Runner[A]) carve(memory *arena.Arena, workers, stride int) arena.Block {
	rows := [4]int{r.Width, r.band}
	if r.backward {
		rows[2], rows[3] = r.ValueWidth, r.band
	}
	all, block := arena.Make[A](memory, workers*stride*(rows[0]+rows[1]+rows[2]+rows[3]))
	r.idle = r.idle[:0]
	for range workers {
		var parts [4][]A
		for i, n := range rows {
			parts[i], all = all[:n*stride], all[n*stride:]
		}
		r.idle = append(r.idle, scratch[A]{keys: parts[0], weights: parts[1], values: parts[2], dWeight: parts[3]})
	}
	return block
}

// Do runs one task, for the pool.
func (r *Runner[A]) Do(task int) {
	r.mu.Lock()
	s := r.idle[len(r.idle)-1]
	r.idle = r.idle[:len(r.idle)-1]
	r.mu.Unlock()

	h := r.head(task, &s)
	if r.backward {
		h.backward()
	} else {
		h.forward()
	}

	r.mu.Lock()
	r.idle = append(r.idle, h.scratch)
	r.mu.Unlock()
}

// head describes a task.
func (r *Runner[A]) head(task int, s *scratch[A]) head[A] {
	sequence, number := task/r.Heads, task%r.Heads
	h := head[A]{
		r: r, scratch: *s, number: number, keyHead: number / (r.Heads / r.KeyHeads),
		firstQuery: r.QueryStarts[sequence], firstKey: r.KeyStarts[sequence],
		scale: A(1 / math.Sqrt(float64(max(1, r.Width)))), mask: MaskKey(r.Seed, uint64(task)),
	}
	h.queries, h.keyCount = r.QueryStarts[sequence+1]-h.firstQuery, r.KeyStarts[sequence+1]-h.firstKey
	h.stride = strideFor(h.keyCount)
	if loaded := sequence*r.KeyHeads + h.keyHead + 1; h.loaded != loaded && h.queries > 0 {
		h.loaded = loaded
		h.transpose(h.keys, h.k(0, h.keyCount))
		if r.backward {
			h.transpose(h.values, h.v(0, h.keyCount))
		}
	}
	return h
}

// MaskKey returns the key of the dropout mask with that number.
func MaskKey(seed, number uint64) uint64 { return exact.SplitMix(exact.SplitMix(seed, 0), number+1) }
