package pool

import "sync/atomic"

// share is a range of chunks that can be taken from either end.
type share struct {
	bounds atomic.Uint64
	_      [120]byte // its own pair of cache lines
}

func (s *share) set(first, end int) { s.bounds.Store(uint64(first)<<32 | uint64(end)) }

func (s *share) next(fromEnd bool) (chunk int, ok bool) {
	for {
		bounds := s.bounds.Load()
		first, end := int(bounds>>32), int(uint32(bounds))
		switch {
		case first >= end:
			return 0, false
		case fromEnd && s.bounds.CompareAndSwap(bounds, bounds-1):
			return end - 1, true
		case !fromEnd && s.bounds.CompareAndSwap(bounds, bounds+1<<32):
			return first, true
		}
	}
}
