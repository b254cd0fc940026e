package store_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/store"
)

// scalars returns a set of n parameters of one element.
func scalars(t *testing.T, n int) *params.Params {
	ps, data := new(params.Params), make([]float32, n)
	for i := range data {
		_, err := ps.Add(fmt.Sprint("p", i), mem.Erase(data[i:i+1]), 1, 4, nil)
		require.NoError(t, err)
	}
	return ps
}

func TestViewsOfAnyDensityFindTheirPlacesAndEntries(t *testing.T) {
	const n = 300
	ps, random := scalars(t, n), rand.New(rand.NewPCG(1, 1))
	densities := []float64{0, 0.01, 0.05, 0.5, 1}
	for _, inView := range densities {
		for _, inGradient := range densities {
			var members []int
			var entries []store.Entry[float32]
			var want, got [][2]int
			for i := range n {
				member, present := random.Float64() < inView, random.Float64() < inGradient
				if member && present {
					want = append(want, [2]int{len(members), i})
				}
				if member {
					members = append(members, i)
				}
				if present {
					entries = append(entries, store.Entry[float32]{Param: i})
				}
			}
			view := ps.Select(func(i int) bool { return slices.Contains(members, i) })
			for i := range n + 1 {
				require.Equal(t, slices.Index(members, i), view.Place(i))
			}
			for place, e := range store.Within(view, entries) {
				got = append(got, [2]int{place, e.Param})
			}
			require.Equal(t, want, got)
		}
	}
}
