package rowmath

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// BenchmarkRows runs each function on the rows of a float32 matrix: one that
// fits in the first cache, one of short rows, and a transformer's widest.
func BenchmarkRows(b *testing.B) {
	for _, shape := range [][2]int{{1, 1536}, {32, 37}, {1152, 1536}} {
		rows, cols := shape[0], shape[1]
		rng := rand.New(rand.NewPCG(1, 2))
		draw := func(n int) []float32 { return random(rng, n, ordinary[float32]) }
		dst, second, x, dy, up, gain := draw(rows*cols), draw(rows*cols), draw(rows*cols), draw(rows*cols), draw(rows*cols), draw(cols)
		moments := Moments[float32]{0, 0, 0.3}
		type row = []float32
		for _, function := range []struct {
			name string
			run  func(dst, second, x, dy, up row)
		}{
			{"Add", func(dst, _, x, dy, _ row) { Add(dst, x, dy) }},
			{"GELU", func(dst, _, x, _, _ row) { GELU(dst, x) }},
			{"GELUBackward", func(dst, _, x, dy, _ row) { GELUBackward(dst, dy, x) }},
			{"GELUTanh", func(dst, _, x, _, _ row) { GELUTanh(dst, x) }},
			{"Tanh", func(dst, _, x, _, _ row) { Tanh(dst, x) }},
			{"SwiGLU", func(dst, _, x, _, up row) { SwiGLU(dst, x, up) }},
			{"SwiGLUBackward", func(dst, second, x, dy, up row) { SwiGLUBackward(dst, second, dy, x, up) }},
			{"Softmax", func(dst, _, x, _, _ row) { Softmax(dst, x, 1) }},
			{"SoftmaxBackward", func(dst, _, x, dy, _ row) { SoftmaxBackward(dst, dy, x, 1) }},
			{"LogSumExp", func(_, _, x, _, _ row) { LogSumExp(x) }},
			{"LayerNorm", func(dst, _, x, _, _ row) { LayerNorm(dst, x, gain, gain, 1e-5) }},
			{"LayerNormBackward", func(dst, second, x, dy, _ row) { LayerNormBackward(dst, second, dy, x, gain, moments) }},
			{"RMSNorm", func(dst, _, x, _, _ row) { RMSNorm(dst, x, gain, 1e-5) }},
			{"Dropout", func(dst, _, x, _, _ row) { Dropout(dst, x, 0.1, 1, 0) }},
		} {
			b.Run(fmt.Sprintf("%dx%d/%s", rows, cols, function.name), func(b *testing.B) {
				for b.Loop() {
					for at := 0; at < len(x); at += cols {
						function.run(dst[at:][:cols], second[at:][:cols], x[at:][:cols], dy[at:][:cols], up[at:][:cols])
					}
				}
			})
		}
	}
}
