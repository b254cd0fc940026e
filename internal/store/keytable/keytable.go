// Package keytable numbers the rows of a sparse sum.
package keytable

import (
	"math/bits"
	"slices"
)

// Table numbers distinct keys in the order in which they first come. Its user
// keeps the list of those keys. It is a hash table rather than an array over all
// rows, so that its memory and its cache misses follow the rows touched and not
// the size of the parameter.
type Table struct {
	buckets []uint32 // a key's number plus 1, or 0; at most a quarter are in use
	shift   uint8
	used    []uint32 // the bucket of each key that has been hashed
}

// maxUnhashed is the number of keys up to which searching the list is quicker than hashing.
const maxUnhashed = 8

// home returns the bucket at which the search for a key starts. One multiplication
// would send keys at certain strides to neighbouring buckets, so the product's
// halves are mixed and multiplied again.
func home(key int, shift uint8) int {
	const golden = 0x9e3779b97f4a7c15
	x := uint64(key) * golden
	return int((x ^ x>>32) * golden >> (shift & 63))
}

// bucketOf returns the bucket that holds a key, or the empty one in which it belongs.
func bucketOf(key int, known []int, buckets []uint32, shift uint8) int {
	at := home(key, shift)
	for buckets[at] != 0 && known[buckets[at]-1] != key {
		at = (at + 1) & (len(buckets) - 1)
	}
	return at
}

// Find returns a key's number in the list that Extend last returned, or -1.
func (t *Table) Find(known []int, key int) int {
	if len(known) <= maxUnhashed {
		return slices.Index(known, key)
	}
	return int(t.buckets[bucketOf(key, known, t.buckets, t.shift)]) - 1
}

// Extend appends to known those keys that it lacks, and stores the number of each
// key in numbers, which may be keys itself. Known is what the last call
// returned, or empty to start a new list.
func (t *Table) Extend(known, numbers, keys []int) []int {
	if len(known) == 0 && len(t.used) > 0 {
		t.forget()
	}
	numbers = numbers[:len(keys)]
	if len(known)+len(keys) <= maxUnhashed && len(t.used) == 0 {
		for i, key := range keys {
			numbers[i] = slices.Index(known, key)
			if numbers[i] < 0 {
				numbers[i], known = len(known), append(known, key)
			}
		}
		return known
	}
	n, most := len(known), len(known)+len(keys)
	t.Reserve(known, most)
	known = slices.Grow(known, len(keys))[:most]
	buckets, shift, used := t.buckets, t.shift, t.used[:most]
	for i, key := range keys {
		at := bucketOf(key, known, buckets, shift)
		number := int(buckets[at]) - 1
		if number < 0 {
			number, known[n], used[n], buckets[at] = n, key, uint32(at), uint32(n+1)
			n++
		}
		numbers[i] = number
	}
	t.used = used[:n]
	return known[:n]
}

// Reserve makes room for n keys, and hashes those of known that are not hashed yet.
func (t *Table) Reserve(known []int, n int) {
	if n > len(t.buckets)/4 {
		order := bits.Len(uint(n-1)) + 2
		t.buckets, t.shift, t.used = make([]uint32, 1<<order), uint8(64-order), make([]uint32, 0, 1<<order/4)
	}
	for _, key := range known[len(t.used):] {
		at := bucketOf(key, known, t.buckets, t.shift)
		t.used = append(t.used, uint32(at))
		t.buckets[at] = uint32(len(t.used))
	}
}

// forget empties the table, at a cost that follows the number of its keys.
func (t *Table) forget() {
	if len(t.buckets) <= 16*len(t.used) {
		clear(t.buckets)
	} else {
		for _, at := range t.used {
			t.buckets[at] = 0
		}
	}
	t.used = t.used[:0]
}
