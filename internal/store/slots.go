package store

import "math/bits"

// slots numbers distinct keys in the order in which they first come. It is a
// hash table rather than an array over all rows, so that its memory and its
// cache misses follow the rows touched and not the size of the table.
type slots struct {
	keys  []int
	cells []uint32 // a key's number plus 1, or 0; at most a quarter are in use
	shift uint8
}

func (s *slots) home(key int) int { return int(uint64(key) * 0x9e3779b97f4a7c15 >> (s.shift & 63)) }

// number replaces each key by its number.
func (s *slots) number(keys []int) {
	s.reserve(len(s.keys) + len(keys))
	known, cells, mask := s.keys, s.cells, len(s.cells)-1
	for i, key := range keys {
		at := s.home(key)
		for cells[at] != 0 && known[cells[at]-1] != key {
			at = (at + 1) & mask
		}
		if cells[at] == 0 {
			known = append(known, key)
			cells[at] = uint32(len(known))
		}
		keys[i] = int(cells[at] - 1)
	}
	s.keys = known
}

func (s *slots) reserve(n int) {
	if n <= len(s.cells)/4 {
		return
	}
	order := bits.Len(uint(n-1)) + 2
	s.cells, s.shift = make([]uint32, 1<<order), uint8(64-order)
	for i, key := range s.keys {
		at := s.home(key)
		for s.cells[at] != 0 {
			at = (at + 1) & (len(s.cells) - 1)
		}
		s.cells[at] = uint32(i + 1)
	}
}

// reset forgets all keys, at a cost that follows their number.
func (s *slots) reset() {
	if len(s.cells) <= 64*len(s.keys) {
		clear(s.cells)
	} else {
		for _, key := range s.keys {
			for at := s.home(key); s.cells[at] != 0; at = (at + 1) & (len(s.cells) - 1) {
				s.cells[at] = 0
			}
		}
	}
	s.keys = s.keys[:0]
}
