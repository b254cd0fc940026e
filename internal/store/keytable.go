package store

import "math/bits"

// keyTable numbers distinct keys in the order in which they first come. It is a
// hash table rather than an array over all rows, so that its memory and its
// cache misses follow the rows touched and not the size of the parameter.
type keyTable struct {
	keys    []int
	buckets []uint32 // a key's number plus 1, or 0; at most a quarter are in use
	shift   uint8
}

// home returns the bucket at which the search for a key starts. One multiplication
// would send keys at certain strides to neighbouring buckets, so the product's
// halves are mixed and multiplied again.
func (t *keyTable) home(key int) int {
	const golden = 0x9e3779b97f4a7c15
	x := uint64(key) * golden
	return int((x ^ x>>32) * golden >> (t.shift & 63))
}

// bucketOf returns the bucket that holds a key, or the empty one in which it belongs.
func (t *keyTable) bucketOf(key int) *uint32 {
	for at := t.home(key); ; at = (at + 1) & (len(t.buckets) - 1) {
		if b := &t.buckets[at]; *b == 0 || t.keys[*b-1] == key {
			return b
		}
	}
}

// find returns a key's number, or -1.
func (t *keyTable) find(key int) int {
	if len(t.keys) == 0 {
		return -1
	}
	return int(*t.bucketOf(key)) - 1
}

// number stores the number of each key in numbers, which may be keys itself.
func (t *keyTable) number(numbers, keys []int) {
	t.reserve(len(t.keys) + len(keys))
	for i, key := range keys {
		b := t.bucketOf(key)
		if *b == 0 {
			t.keys = append(t.keys, key)
			*b = uint32(len(t.keys))
		}
		numbers[i] = int(*b - 1)
	}
}

func (t *keyTable) reserve(n int) {
	if n <= len(t.buckets)/4 {
		return
	}
	order := bits.Len(uint(n-1)) + 2
	t.buckets, t.shift = make([]uint32, 1<<order), uint8(64-order)
	for i, key := range t.keys {
		*t.bucketOf(key) = uint32(i + 1)
	}
}

// reset forgets all keys, at a cost that follows their number.
func (t *keyTable) reset() {
	if len(t.buckets) <= 64*len(t.keys) {
		clear(t.buckets)
	} else {
		for _, key := range t.keys {
			for at := t.home(key); t.buckets[at] != 0; at = (at + 1) & (len(t.buckets) - 1) {
				t.buckets[at] = 0
			}
		}
	}
	t.keys = t.keys[:0]
}
