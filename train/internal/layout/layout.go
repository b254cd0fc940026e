// Package layout describes how a loader cuts and orders its data, as far as
// that can be known. From this it finds the combinations of loaders that would
// repeat or drop items.
package layout

import (
	"fmt"
	"math"
	"slices"
)

// Layout describes one loader. Checkpoints hold it as JSON.
type Layout struct {
	Whole Data

	// The loader serves the batches First, First+Stride, … of Whole.
	First, Stride int

	Len int // the number of those, or -1 if it is unknown
}

// Data is an epoch's batches before any sharding.
type Data struct {
	Kind    string // the function that made the loader, or "" for the user's own
	Batches int    // -1 if unknown

	// These are known of Shuffled only.
	Items, BatchSize int
	Seed             uint64
}

const shuffled = "Shuffled"

func of(d Data) Layout { return Layout{Whole: d, Stride: 1, Len: d.Batches} }

// OfLength describes a loader of which only Len is known, if that.
func OfLength(batches int) Layout { return of(Data{Batches: max(batches, -1)}) }

// OfSlice describes train.Slice.
func OfSlice(batches int) Layout { return of(Data{Kind: "Slice", Batches: batches}) }

// OfShuffled describes train.Shuffled.
func OfShuffled(items, batchSize int, seed uint64) Layout {
	return of(Data{shuffled, EveryNth(items, 0, batchSize), items, batchSize, seed})
}

// Shard describes every size-th batch of l, starting at rank.
func (l Layout) Shard(rank, size int) Layout {
	if l.Len >= 0 {
		l.Len = EveryNth(l.Len, rank, size)
	}
	if size > math.MaxInt/l.Stride {
		return OfLength(l.Len)
	}
	l.First, l.Stride = l.First+rank*l.Stride, l.Stride*size
	return l
}

// EveryNth counts first, first+stride, … below n.
func EveryNth(n, first, stride int) int {
	if n <= first {
		return 0
	}
	return (n-first-1)/stride + 1
}

func (l Layout) sharded() bool { return l.Stride > 1 }

func (l Layout) String() string {
	if l.sharded() {
		return fmt.Sprintf("shard %d of %d of %v", l.First, l.Stride, l.Whole)
	}
	return l.Whole.String()
}

func (d Data) String() string {
	switch {
	case d.Kind == shuffled:
		return fmt.Sprintf("%d items in batches of %d, shuffled with seed %d", d.Items, d.BatchSize, d.Seed)
	case d.Batches < 0:
		return "a stream"
	default:
		return fmt.Sprintf("%d batches", d.Batches)
	}
}

// Continues reports whether l can go on in the middle of an epoch that was
// begun with before. What is unknown of either counts as unchanged.
func (l Layout) Continues(before Layout) bool {
	switch {
	case l.Whole.Kind == shuffled && before.Whole.Kind == shuffled:
		return l == before
	case l.Whole.Kind != "" && before.Whole.Kind != "" && l.Whole.Kind != before.Whole.Kind:
		return false
	case l.sharded() && before.sharded() && (l.First != before.First || l.Stride != before.Stride):
		return false
	default:
		return l.Len < 0 || before.Len < 0 || l.Len == before.Len
	}
}

// CheckShards fails if the loaders of a job, by rank, are known to serve a batch
// twice or not at all. A nil entry is a process without a loader. Processes may
// shard several sets of data, if they cover each of them.
func CheckShards(loaders []*Layout) error {
	// A loader that is no shard may hold anything, such as the missing batches.
	// One of unknown length may be a view of the same data as any other.
	allSharded := !slices.ContainsFunc(loaders, func(l *Layout) bool { return l != nil && !l.sharded() })
	distinguishable := !slices.ContainsFunc(loaders, func(l *Layout) bool { return l != nil && l.Whole.Batches < 0 })
	setOf := func(l *Layout) (set Data) {
		if distinguishable {
			set, set.Kind = l.Whole, ""
		}
		return set
	}

	ranks, covered := map[Data][]int{}, map[Data]float64{}
	for rank, l := range loaders {
		if l == nil || !l.sharded() {
			continue
		}
		set := setOf(l)
		for _, earlier := range ranks[set] {
			if other := loaders[earlier]; (l.First-other.First)%gcd(l.Stride, other.Stride) == 0 {
				return fmt.Errorf("rank %d has %v, and rank %d has %v, so batches would be repeated", earlier, other, rank, l)
			}
		}
		ranks[set] = append(ranks[set], rank)
		covered[set] += 1 / float64(l.Stride)
	}
	for rank, l := range loaders {
		if l != nil && allSharded && covered[setOf(l)] < 1-1e-9 {
			return fmt.Errorf("rank %d has %v, and some shard of that is on no process: each needs the same data, batch size and seed, and its own rank and the job's size in Shard", rank, l)
		}
	}
	return nil
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
