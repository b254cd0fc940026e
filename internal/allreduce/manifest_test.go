package allreduce

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
)

// threeParams are a table of 4 by 3, an empty one, and a vector of 5.
func threeParams(tb testing.TB) *params.Params {
	ps := new(params.Params)
	for i, shape := range [][]int{{4, 3}, {2, 0}, {5, 1}} {
		_, err := ps.Add(string(rune('a'+i)), mem.Untyped{}, shape[0]*shape[1], 4, shape)
		require.NoError(tb, err)
	}
	return ps
}

var (
	soundManifest    = []byte{denseSum, 3, denseSum, 0, sparseSum, 0, 2, 2, 2, 0}
	damagedManifests = map[string][]byte{
		"empty":             {},
		"cut short":         soundManifest[:9],
		"too long":          {noSum, noSum, noSum, noSum},
		"unknown kind":      {3, noSum, noSum},
		"part of a row":     {denseSum, 1, noSum, noSum},
		"less than nothing": {denseSum, 15, noSum, noSum},
		"width 0":           {sparseSum, 0, 0, 1, 0, noSum, noSum},
		"rows of nothing":   {noSum, sparseSum, 0, 1, 1, 0, noSum},
		"no rows":           {sparseSum, 0, 3, 0, noSum, noSum},
		"index too large":   {sparseSum, 0, 3, 1, 4, noSum, noSum},
		"a run of padding":  {sparseSum, 6, 3, 1, 2, noSum, noSum},
		"too many rows":     {sparseSum, 0, 6, 3, 0, 1, 0, noSum, noSum},
	}
)

func TestADamagedManifestIsRefused(t *testing.T) {
	ps, s := threeParams(t), rankWindow[float32]{manifest: soundManifest}
	require.NoError(t, s.parse(ps))
	assert.Equal(t, 9, s.entries[0].Size)
	assert.Equal(t, []int{2, 0}, s.entries[2].Index)
	for name, manifest := range damagedManifests {
		s.manifest = manifest
		assert.Error(t, s.parse(ps), name)
	}
}

func FuzzAnAcceptedManifestStaysWithinItsParameters(f *testing.F) {
	f.Add(soundManifest)
	for _, manifest := range damagedManifests {
		f.Add(manifest)
	}
	ps := threeParams(f)
	f.Fuzz(func(t *testing.T, manifest []byte) {
		s := rankWindow[float32]{manifest: manifest}
		if s.parse(ps) != nil {
			return
		}
		for _, e := range s.entries {
			size := ps.Bindings()[e.Param].Size
			require.True(t, e.Size >= 0 && e.Size <= size && e.Len() <= 2*size)
			for _, i := range e.Index {
				require.True(t, i >= 0 && i*e.Width < size)
			}
		}
	})
}
