package grad_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/matrix"
)

// formsOf returns the gradient [x, 2x] of a parameter of the shape [2, 1], in each form.
func formsOf[A grad.Float](w grad.Param[A, grad.Dyn], x A) map[string]grad.Grad[A] {
	values := []A{x, 2 * x}
	return map[string]grad.Grad[A]{
		"Dense":      w.Dense(values),
		"Named":      grad.Named("w", values),
		"Rows":       w.Rows([]int{0, 1}, values),
		"Blocks":     w.Blocks(2, []int{0}, values),
		"Product":    w.Product(matrix.Of([]A{1, 2}, 2, 1), matrix.Of([]A{x}, 1, 1)),
		"ColumnSums": w.ColumnSums(matrix.Of(values, 1, 2)),
	}
}

func TestSummedIsNotMultipliedByItsWeight(t *testing.T) {
	ps, w := single[float32](2, 1)
	for form := range formsOf(w, 0) {
		// The last weight raises the unit of the sums. The mean is (6 + 3·2 + 500) / 128.
		batches := []grad.Batch[float32]{
			{Weight: 3, Grads: []grad.Grad[float32]{formsOf(w, 6)[form].Summed()}},
			{Weight: 3, Grads: []grad.Grad[float32]{formsOf(w, 2)[form]}},
			{Weight: 122, Grads: []grad.Grad[float32]{formsOf(w, 500)[form].Summed()}},
		}
		acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 3}))
		for range 2 { // The second window finds the buffers in place.
			for _, b := range batches {
				require.NoError(t, acc.Add(b.Weight, b.Grads...))
			}
			require.Equal(t, []float32{4, 8}, taken(t, acc), form)
			require.NoError(t, acc.AddAll(batches...))
			require.Equal(t, []float32{4, 8}, taken(t, acc), form)
		}
		g := grad.NewGradients(ps)
		require.NoError(t, g.Set(formsOf(w, 6)[form].Summed()))
		require.Equal(t, []float32{6, 12}, valuesOf(t, g, "w"), form)
	}
}

func TestSummedUnderAWeightWhoseReciprocalIsNoFloat32(t *testing.T) {
	ps, w := single[float32](2, 1)
	empty := w.Product(matrix.Of[float32](nil, 2, 0), matrix.Of[float32](nil, 0, 1)).Summed()
	for _, c := range []struct {
		weight    float64
		sum, mean float32
	}{{0x1p160, 0x1p100, 0x1p-60}, {0x1p-160, 0x1p-100, 0x1p60}} {
		for form, g := range formsOf(w, c.sum) {
			acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 1}))
			for range 2 {
				require.NoError(t, acc.Add(c.weight, g.Summed()))
				require.Equal(t, []float32{c.mean, 2 * c.mean}, taken(t, acc), form)
			}
			require.NoError(t, acc.Add(c.weight, empty))
			require.Equal(t, []float32{0, 0}, taken(t, acc))
		}
	}
}

func TestDenseEmbeddingKeepsTheBitsOfAnySplit(t *testing.T) {
	const rows, width, samples = 7, 5, 100
	ps, table := single[float32](rows, width)
	random := rand.New(rand.NewPCG(1, 2))
	index, values, want := make([]int, samples), make([]float32, samples*width), make([]float32, rows*width)
	for i := range values {
		if i%width == 0 {
			index[i/width] = random.IntN(rows - 1)
		}
		values[i] = float32(random.NormFloat64())
		want[index[i/width]*width+i%width] += values[i]
	}
	for i := range want {
		want[i] *= 1.0 / samples
	}
	empty := table.Product(matrix.Of[float32](nil, rows, 0), matrix.Of[float32](nil, 0, width)).Summed()
	for _, cuts := range [][]int{{0, samples}, {0, 1, 3, 90, samples}, {0, 60, 61, samples}} {
		acc := must(grad.NewAccumulator(ps, grad.Config{Target: samples}))
		for i, end := range cuts[1:] {
			start := cuts[i]
			require.NoError(t, acc.Add(float64(end-start), empty, table.Rows(index[start:end], values[start*width:end*width]).Summed()))
		}
		g := must(acc.Take())
		require.Equal(t, want, valuesOf(t, g, "w"))
		for e := range must(g.For(ps)) {
			require.Zero(t, e.Width, "the gradient is dense")
		}
	}
}
