package nn_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
)

// moment returns the mean of a power of the values.
func moment(values []float64, power float64) (mean float64) {
	for _, x := range values {
		mean += math.Pow(x, power) / float64(len(values))
	}
	return mean
}

func TestLayersHavePyTorchsNamesShapesAndDistributions(t *testing.T) {
	var ps grad.Params[float64]
	b := nn.NewBuilder(&ps, 1)
	linear, table := b.Sub("a").Sub("b").Linear("l", 100, 200), b.Embedding("e", 200, 100)
	b.LinearNoBias("plain", 2, 3)
	layer, rms := b.LayerNorm("n", 2, 1e-5), b.RMSNorm("r", 2, 1e-5)
	b.Param("scalar", nn.Constant(3))
	assert.True(t, b.SparseEmbedding("s", 4, 1).Options.Sparse)
	require.NoError(t, b.Err())

	shapes := map[string][]int{}
	for p := range ps.All() {
		shapes[p.Name()] = p.Shape()
	}
	assert.Equal(t, map[string][]int{
		"a.b.l.weight": {200, 100}, "a.b.l.bias": {200}, "e.weight": {200, 100}, "plain.weight": {3, 2},
		"n.weight": {2}, "n.bias": {2}, "r.weight": {2}, "scalar": {}, "s.weight": {4, 1},
	}, shapes)
	assert.Equal(t, []float64{1, 1, 0, 0, 1, 1}, slices.Concat(layer.Weight.Data(), layer.Bias.Data(), rms.Weight.Data()))
	for _, values := range [][]float64{linear.Weight.Data(), linear.Bias.Data()} {
		assert.InDelta(t, 0.098, slices.Max(values), 0.002)
		assert.InDelta(t, -0.098, slices.Min(values), 0.002)
	}
	assert.InEpsilon(t, 0.01/3, moment(linear.Weight.Data(), 2), 0.03)
	for power, want := range []float64{1, 0, 1, 0, 3} {
		assert.InDelta(t, want, moment(table.Weight.Data(), float64(power)), 0.015*float64(1+power*power), "moment %d", power)
	}
}

func TestFirstValuesFollowFromTheSeedAndTheNameAlone(t *testing.T) {
	values := func(seed uint64, names ...string) []float32 {
		b := nn.NewBuilder(new(grad.Params[float32]), seed)
		var last *nn.Linear[float32]
		for _, name := range names {
			last = b.Linear(name, 3, 3)
		}
		return last.Weight.Data()
	}
	assert.Equal(t, values(1, "b"), values(1, "a", "b"))
	assert.NotEqual(t, values(1, "b"), values(1, "a"))
	assert.NotEqual(t, values(1, "b"), values(2, "b"))
}

func TestABuilderKeepsItsFirstMistake(t *testing.T) {
	type builder = *nn.Builder[float64]
	for kind, list := range map[error][]func(builder){
		grad.ErrParam: {func(b builder) { b.Linear("l", 1, 1); b.Embedding("l", 1, 1) }},
		grad.ErrShape: {
			func(b builder) { b.Linear("l", -1, 1) },
			func(b builder) { b.Embedding("e", math.MaxInt/4, 4) },
			func(b builder) { b.EmbeddingWith("e", 2, 2, nn.LookupOptions{HasPadding: true, Padding: 2}) },
		},
		grad.ErrConfig: {
			func(b builder) { b.LayerNorm("n", 1, nan) },
			func(b builder) { b.Param("p", nn.Uniform(1, 0), 1) },
			func(b builder) { b.Param("p", nn.Normal(inf, 1), 1) },
		},
	} {
		for _, mistake := range list {
			var ps grad.Params[float64]
			b := nn.NewBuilder(&ps, 1)
			mistake(b.Sub("sub"))
			before := ps.Len()
			b.Linear("later", 1, 1)
			assert.ErrorIs(t, b.Err(), kind)
			assert.ErrorContains(t, b.Err(), "sub.")
			assert.Equal(t, before, ps.Len())
		}
	}
	for _, b := range []builder{nil, {}, nn.NewBuilder[float64](nil, 1)} {
		b.Sub("sub").RMSNorm("r", 1, 0)
		assert.ErrorIs(t, b.Err(), grad.ErrConfig)
	}
}
