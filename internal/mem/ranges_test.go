package mem

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRangesAgreeWithAFlagForEachAddress(t *testing.T) {
	const addresses = 8 * maxLeaf
	random := rand.New(rand.NewPCG(1, 2))
	var set Ranges
	var inserted []Range
	used := make([]bool, addresses+2)
	mark := func(r Range, in bool) {
		for a := r.Start; a < r.End; a++ {
			used[a] = in
		}
	}
	probe := func() (r Range, free bool) {
		r.Start = uintptr(random.IntN(addresses))
		r.End = r.Start + uintptr(random.IntN(3))
		free = !slices.Contains(used[r.Start:r.End], true)
		require.Equal(t, !free, set.Overlaps(r), r)
		if gap := set.GapAt(r.Start); free && r.Start < r.End {
			require.False(t, slices.Contains(used[gap.Start:min(gap.End, addresses)], true), r)
		}
		return r, free
	}
	for range addresses {
		if r, free := probe(); free {
			set.Insert(r)
			mark(r, true)
			inserted = append(inserted, r)
		}
	}
	require.Greater(t, len(set.leaves), 2)
	clone := set.Clone()
	for _, r := range inserted {
		set.Remove(r)
		mark(r, false)
		probe()
		require.Equal(t, r.Start < r.End, clone.Overlaps(r))
	}
	require.Empty(t, set.leaves)
}
