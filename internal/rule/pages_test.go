package rule

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/kernels"
)

func TestOnlyTheRegionsThatAreHalfInUseMoveToHugePages(t *testing.T) {
	page := perPage[float32]()
	s := State[float32]{size: (2*regionPages + 10) * page, arrays: make([]array[float32], 1)}
	s.watchPages()
	touch := func(first, count int) {
		runs := kernels.Runs{Size: s.size, Width: page}
		for i := range count {
			runs.Index = append(runs.Index, first+i)
		}
		s.touch(&runs)
	}
	huge := func() []bool {
		return []bool{s.pages[0].huge, s.pages[1].huge, s.pages[2].huge}
	}

	touch(regionPages, regionPages/2-1)
	touch(regionPages, regionPages/2-1)
	require.Equal(t, []bool{false, false, false}, huge())
	touch(2*regionPages-1, 5)
	require.Equal(t, []bool{false, true, false}, huge())
	touch(2*regionPages+9, 1)
	require.Equal(t, []bool{false, true, true}, huge())
	touch(0, regionPages/2)
	require.True(t, s.huge && s.pages == nil)
}
