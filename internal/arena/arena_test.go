package arena

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/mem"
)

func TestBlocksAreAlignedAndApartAndTheirMemoryComesBack(t *testing.T) {
	type held struct {
		data    []int32
		block   Block
		holders int
	}
	var a Arena
	var live []held
	choose := rand.New(rand.NewPCG(1, 2))
	release := func(i int) {
		h := &live[i]
		require.Equal(t, h.holders > 1, a.Shared(h.block))
		require.False(t, slices.ContainsFunc(h.data, func(x int32) bool { return x != int32(h.block) }), "a block was overwritten")
		a.Release(h.block)
		h.holders--
		if h.holders == 0 {
			live = slices.Delete(live, i, i+1)
		}
	}
	for range 3000 {
		switch action := choose.IntN(5); {
		case action < 2 || len(live) == 0:
			data, block := Make[int32](&a, 1+choose.IntN(1<<choose.IntN(13)))
			require.Zero(t, mem.RangeOf(data).Start%mem.LineBytes)
			for i := range data {
				data[i] = int32(block)
			}
			live = append(live, held{data, block, 1})
		case action == 2:
			h := &live[choose.IntN(len(live))]
			a.Retain(h.block)
			h.holders++
		default:
			release(choose.IntN(len(live)))
		}
	}
	for len(live) > 0 {
		release(0)
	}
	require.Len(t, a.free, len(a.chunks), "each chunk is one extent again")
	require.Zero(t, a.live)
}
