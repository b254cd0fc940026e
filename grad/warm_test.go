package grad_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
)

// Once an accumulator has its buffers, Add takes a shorter way, with checks of its own.

type handle = grad.Param[float64, grad.Dyn]

// warm returns an accumulator for two parameters of two elements that has closed
// one window, in which their gradients were 1, 2 and 3, 4. Own is that gradient.
func warm() (acc *grad.Accumulator[float64], w, v handle, own []grad.Entry[float64]) {
	ps, w := single[float64](2)
	v = must(ps.Add("v", make([]float64, 2)))
	acc = must(grad.NewAccumulator(ps, grad.Config{Steps: 2, Mode: grad.Sum}))
	check(acc.Add(1, w.Dense([]float64{1, 2}), v.Dense([]float64{3, 4})))
	return acc, w, v, slices.Collect(must(must(acc.Take()).For(ps)))
}

func both(t *testing.T, acc *grad.Accumulator[float64]) []float64 {
	g := must(acc.Take())
	return append(valuesOf(t, g, "w"), valuesOf(t, g, "v")...)
}

func TestAWarmAddRefusesABadGradientWhole(t *testing.T) {
	acc, w, v, _ := warm()
	_, _, stranger, _ := warm()
	good := w.Dense([]float64{10, 20})
	check(acc.Add(1, good, v.Dense([]float64{30, 40})))
	assert.ErrorIs(t, acc.Add(1, good, stranger.Dense([]float64{5, 6})), grad.ErrParam)
	assert.ErrorIs(t, acc.Add(1, good, grad.Grad[float64]{}), grad.ErrParam)
	for _, n := range []int{0, 1, 3} {
		assert.ErrorIs(t, acc.Add(1, good, v.Dense(make([]float64, n))), grad.ErrShape, "%d elements", n)
	}
	assert.Equal(t, 1, acc.Pending())
	assert.Equal(t, []float64{10, 20, 30, 40}, both(t, acc))
}

func TestAWarmAddSumsAParameterThatComesTwice(t *testing.T) {
	acc, w, v, _ := warm()
	check(acc.Add(1, w.Dense([]float64{1, 2}), v.Dense([]float64{5, 6}), w.Dense([]float64{10, 20})))
	assert.Equal(t, []float64{11, 22, 5, 6}, both(t, acc))
}

func TestGradientsInTheAccumulatorsOwnMemoryAreCopiedFirst(t *testing.T) {
	acc, w, v, own := warm()
	check(acc.Add(1, w.Dense(own[1].Values), v.Dense(own[0].Values)))
	assert.Equal(t, []float64{3, 4, 1, 2}, both(t, acc))
}

// Memory is allocated on both sides of the accumulator's, since Add remembers
// how far the last gradient was from it.
func TestAWarmAddCopiesItsOwnMemoryAfterAnyOther(t *testing.T) {
	for _, size := range []int{2, 16, 1 << 10, 1 << 20} {
		before := make([]float64, size)
		acc, w, v, own := warm()
		for _, other := range [][]float64{before, make([]float64, size), static[:]} {
			copy(other, []float64{7, 8})
			copy(own[0].Values, []float64{1, 2})
			require.NoError(t, acc.Add(1, w.Dense(other[:2]), v.Dense(own[0].Values)))
			require.Equal(t, []float64{7, 8, 1, 2}, both(t, acc))
		}
	}
}

var static [2]float64

// A tensor of over one block is summed block by block, even where a small
// neighbour leaves room for all of it in one call into assembly.
func TestAWarmAddGivesTheNormOfTensorsOfEverySize(t *testing.T) {
	t.Run("float32", warmNorms[float32])
	t.Run("float64", warmNorms[float64])
}

func warmNorms[A grad.Float](t *testing.T) {
	for _, size := range []int{1, 8191, 8192, 8193, 10_000, 16_383, 16_384, 16_385} {
		ps, first := single[A](1)
		middle, last := must(ps.Add("middle", make([]A, size))), must(ps.Add("last", make([]A, 1)))
		acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 2, Mode: grad.Sum}))
		for window := range 3 {
			for range 2 {
				check(acc.Add(1, first.Dense([]A{1}), middle.Dense(slices.Repeat([]A{2}, size)), last.Dense([]A{3})))
			}
			want := math.Sqrt(float64(2*2 + 4*4*size + 6*6))
			require.Equal(t, want, must(acc.Take()).Norm(), "%d elements, window %d", size, window)
		}
	}
}

func TestAnAddWhoseRampPanicsChangesNothing(t *testing.T) {
	for _, policy := range []grad.NonFinite{grad.SkipWindow, grad.SkipBatch} {
		for sound := range 4 { // the calls of Ramp before the one that panics
			acc, w, v, _ := warm()
			calls := 0
			check(acc.SetConfig(grad.Config{Mode: grad.Sum, NonFinite: policy, Ramp: func(int) int {
				calls++
				if calls == sound+1 {
					panic("the ramp")
				}
				return 2
			}}))
			added, reused := 0.0, []float64{1, 1}
			for range 4 {
				func() {
					defer func() { _ = recover() }()
					check(acc.Add(1, w.Dense(reused), v.Rows([]int{1}, reused[:1])))
					added++
				}()
			}
			require.Equal(t, added, acc.Weight())
			reused[0] = 100
			check(acc.Add(1))
			require.Equal(t, []float64{3, 3, 0, 3}, both(t, acc))
		}
	}
}
