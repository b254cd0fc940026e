package grad_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
)

func TestMaxValueClampsAfterScaleAndBeforeMaxNorm(t *testing.T) {
	for name, c := range map[string]struct {
		cfg         grad.Config
		given, want []float32
	}{
		"alone":             {grad.Config{MaxValue: 4}, []float32{3, -100}, []float32{3, -4}},
		"after Scale":       {grad.Config{MaxValue: 4, Scale: 0.5}, []float32{6, -10}, []float32{3, -4}},
		"before MaxNorm":    {grad.Config{MaxValue: 4, MaxNorm: 2.5}, []float32{3, -100}, []float32{1.5, -2}},
		"out of reach":      {grad.Config{MaxValue: 1e300, Scale: 2}, []float32{3, -100}, []float32{6, -200}},
		"scaled too far":    {grad.Config{MaxValue: 4, Scale: 0x1p140}, []float32{0x1p-140, -1}, []float32{1, -4}},
		"a limit of tenths": {grad.Config{MaxValue: 0.1, Scale: 1. / 3}, []float32{7, -7}, []float32{0.1, -0.1}},
	} {
		c.cfg.Steps = 2
		ps, w := single[float32](2)
		acc := must(grad.NewAccumulator(ps, c.cfg))
		for _, g := range []grad.Grad[float32]{w.Dense(c.given), w.Blocks(3, []int{0}, append(c.given, 1000))} {
			// The mean of the two is clamped, and not each.
			check(acc.Add(2, g, g))
			check(acc.Add(2))
			result := must(acc.Take())
			assert.Equal(t, c.want, valuesOf(t, result, "w"), name)
			assert.InEpsilon(t, math.Hypot(float64(c.want[0]), float64(c.want[1])), result.Norm(), 1e-15, name)
		}
	}
}

func TestMaxValueHidesNoInfinity(t *testing.T) {
	acc, add := scalarWindow(grad.Config{Steps: 1, MaxValue: 1})
	for _, x := range []float64{math.Inf(-1), math.NaN()} {
		check(add(1, x))
		assert.ErrorIs(t, errOf(acc.Take()), grad.ErrNonFinite)
	}
	check(add(1, -1e300))
	assert.Equal(t, []float64{-1}, taken(t, acc))
}

func TestNormOfIsScaledButNotClipped(t *testing.T) {
	for _, unit := range []float64{1, 0x1p-700, 0x1p700} {
		ps, w := single[float64](2)
		table := must(ps.Add("table", make([]float64, 4), 4, 1))
		must(ps.Add("unused", make([]float64, 1)))
		acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 1, Scale: 2, MaxNorm: 1e-300}))
		check(acc.Add(1, w.Dense([]float64{3 * unit, 4 * unit}), table.Rows([]int{3, 3}, []float64{1, -7})))
		g := must(acc.Take())
		decoded := grad.NewGradients(ps)
		check(decoded.UnmarshalBinary(must(g.MarshalBinary())))
		for _, g := range []*grad.Gradients[float64]{g, g.Clone(), decoded} {
			for name, want := range map[string]float64{"w": 10 * unit, "table": 12, "unused": 0, "unknown": 0} {
				norm, ok := g.NormOf(name)
				require.Equal(t, want, norm, name)
				require.Equal(t, want != 0, ok, name)
			}
		}
		acc.Reset()
		_, ok := g.NormOf("w")
		assert.False(t, ok, "once it has expired")
	}
}
