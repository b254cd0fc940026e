package mem

import (
	"slices"
	"sort"
	"unsafe"
)

// Range is the addresses of a slice, from Start up to End. Go does not move heap
// memory, so it stays true for a slice that has escaped to the heap.
type Range struct{ Start, End uintptr }

// RangeOf returns the addresses of data's elements.
func RangeOf[E Element](data []E) Range {
	start := uintptr(unsafe.Pointer(unsafe.SliceData(data)))
	return Range{start, start + uintptr(len(data))*unsafe.Sizeof(E(0))}
}

// Contains reports whether all of inner lies in r.
func (r Range) Contains(inner Range) bool { return r.Start <= inner.Start && inner.End <= r.End }

// Overlaps reports whether the two have an address in common.
func (r Range) Overlaps(other Range) bool { return max(r.Start, other.Start) < min(r.End, other.End) }

// Ranges is a set of ranges that do not overlap. The zero value is empty.
type Ranges struct {
	// The ranges ascend through all leaves, none of which is empty. Cutting the
	// list up keeps an insertion from moving more than one leaf's worth.
	leaves [][]Range
}

const maxLeaf = 256

// search returns the position of the first range that ends after address. If
// there is none, that is the end of the last leaf. The set must not be empty.
func (rs *Ranges) search(address uintptr) (leaf, at int) {
	leaf = sort.Search(len(rs.leaves)-1, func(i int) bool { return rs.leaves[i][len(rs.leaves[i])-1].End > address })
	ranges := rs.leaves[leaf]
	return leaf, sort.Search(len(ranges), func(i int) bool { return ranges[i].End > address })
}

// GapAt returns the addresses between the ranges that end by address and the others.
func (rs *Ranges) GapAt(address uintptr) Range {
	gap := Range{End: ^uintptr(0)}
	if len(rs.leaves) == 0 {
		return gap
	}
	leaf, at := rs.search(address)
	if at < len(rs.leaves[leaf]) {
		gap.End = rs.leaves[leaf][at].Start
	}
	if at > 0 {
		gap.Start = rs.leaves[leaf][at-1].End
	} else if leaf > 0 {
		gap.Start = rs.leaves[leaf-1][len(rs.leaves[leaf-1])-1].End
	}
	return gap
}

// Overlaps reports whether r has an address in common with the set.
func (rs *Ranges) Overlaps(r Range) bool { return r.Start < r.End && !rs.GapAt(r.Start).Contains(r) }

// Insert adds a range that does not overlap the set. An empty one is ignored.
func (rs *Ranges) Insert(r Range) {
	if r.Start == r.End {
		return
	}
	if len(rs.leaves) == 0 {
		rs.leaves = append(rs.leaves, []Range{r})
		return
	}
	leaf, at := rs.search(r.Start)
	ranges := slices.Insert(rs.leaves[leaf], at, r)
	if len(ranges) == maxLeaf {
		rs.leaves = slices.Insert(rs.leaves, leaf+1, slices.Clone(ranges[maxLeaf/2:]))
		ranges = ranges[:maxLeaf/2]
	}
	rs.leaves[leaf] = ranges
}

// Remove takes out a range that was inserted. An empty one is ignored.
func (rs *Ranges) Remove(r Range) {
	if r.Start == r.End {
		return
	}
	leaf, at := rs.search(r.Start)
	rs.leaves[leaf] = slices.Delete(rs.leaves[leaf], at, at+1)
	if len(rs.leaves[leaf]) == 0 {
		rs.leaves = slices.Delete(rs.leaves, leaf, leaf+1)
	}
}

// Clone returns a copy that shares no memory with the set.
func (rs *Ranges) Clone() Ranges {
	leaves := make([][]Range, len(rs.leaves))
	for i, ranges := range rs.leaves {
		leaves[i] = slices.Clone(ranges)
	}
	return Ranges{leaves}
}
