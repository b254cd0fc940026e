package pool

import "sync/atomic"

// chunkRange is the chunks that one goroutine starts on. They can be taken from either end.
type chunkRange struct {
	bounds atomic.Uint64
	_      [120]byte // Padding gives each range a pair of cache lines to itself.
}

func (r *chunkRange) set(first, end int) { r.bounds.Store(uint64(first)<<32 | uint64(end)) }

func (r *chunkRange) left() int {
	bounds := r.bounds.Load()
	return int(uint32(bounds)) - int(bounds>>32)
}

func (r *chunkRange) next(fromEnd bool) (chunk int, ok bool) {
	for {
		bounds := r.bounds.Load()
		first, end := int(bounds>>32), int(uint32(bounds))
		switch {
		case first >= end:
			return 0, false
		case fromEnd && r.bounds.CompareAndSwap(bounds, bounds-1):
			return end - 1, true
		case !fromEnd && r.bounds.CompareAndSwap(bounds, bounds+1<<32):
			return first, true
		}
	}
}
