package store

import (
	"slices"
	"unsafe"
)

// span is the addresses of a slice. Go does not move heap memory, and every
// slice that is kept here has escaped to the heap.
type span struct {
	start, end uintptr
	owner      int
}

func spanOf[E Float | int](data []E, owner int) span {
	start := uintptr(unsafe.Pointer(unsafe.SliceData(data)))
	return span{start, start + uintptr(len(data))*unsafe.Sizeof(E(0)), owner}
}

func (s span) holds(inner span) bool { return s.start <= inner.start && inner.end <= s.end }

// spans is memory that does not overlap, in order.
type spans []span

// after returns the first span that ends after address.
func (ss spans) after(address uintptr) int {
	lo, hi := 0, len(ss)
	for lo < hi {
		if mid := (lo + hi) / 2; ss[mid].end <= address {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	return lo
}

// gapAt returns the memory between the spans that end by address and the rest.
func (ss spans) gapAt(address uintptr) span {
	i, gap := ss.after(address), span{end: ^uintptr(0)}
	if i > 0 {
		gap.start = ss[i-1].end
	}
	if i < len(ss) {
		gap.end = ss[i].start
	}
	return gap
}

// find returns the owner of memory that s overlaps.
func (ss spans) find(s span) (owner int, ok bool) {
	if i := ss.after(s.start); i < len(ss) && ss[i].start < s.end && s.start < s.end {
		return ss[i].owner, true
	}
	return 0, false
}

func (ss spans) overlaps(s span) bool {
	_, ok := ss.find(s)
	return ok
}

func (ss *spans) insert(s span) {
	if s.start < s.end {
		*ss = slices.Insert(*ss, ss.after(s.start), s)
	}
}
