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
