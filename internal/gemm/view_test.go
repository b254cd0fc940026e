package gemm

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestViewsOverlapOnlyIfTheyShareAnElement(t *testing.T) {
	rng := rand.New(rand.NewPCG(9, 0))
	memory := make([]float32, 100)
	random := func() (View[float32], map[*float32]bool) {
		rows, cols := rng.IntN(6), rng.IntN(5)
		v, elements := Strided(memory[rng.IntN(30):], rows, cols, cols+rng.IntN(8)), map[*float32]bool{}
		for i := range rows * cols {
			elements[element(v, i/cols, i%cols)] = true
		}
		return v, elements
	}
	for range 5000 {
		v, inV := random()
		w, inW := random()
		shared := false
		for e := range inV {
			shared = shared || inW[e]
		}
		require.Equal(t, shared, v.Overlaps(w.T()), "%+v, %+v", v, w)
	}
}

func TestARangeOfRows(t *testing.T) {
	m := Of([]float64{1, 2, 3, 4, 5, 6}, 2, 3)
	for want, v := range map[[3]float64]View[float64]{{4, 5, 6}: m.Rows(1, 2), {2, 5}: m.T().Rows(1, 2)} {
		var got [3]float64
		_, cols := v.Shape()
		require.NoError(t, v.Check("v"))
		ColumnSums(got[:cols], v, Options{})
		require.Equal(t, want, got)
	}
	require.Empty(t, m.Rows(2, 2).Data())
}
