package grad_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/matrix"
)

func TestAGradientReachesItsOwnParameterAfterACallWithMany(t *testing.T) {
	var ps grad.Params[float64]
	a, b := must(ps.Add("a", make([]float64, 1))), must(ps.Add("b", make([]float64, 1)))
	acc := must(grad.NewAccumulator(&ps, grad.Config{Steps: 2, Mode: grad.Sum}))
	require.NoError(t, acc.Add(1, slices.Repeat([]grad.Grad[float64]{b.Dense([]float64{1})}, 65)...))
	require.NoError(t, acc.Add(1, a.Dense([]float64{5}), b.Dense([]float64{1000})))
	g := must(acc.Take())
	assert.Equal(t, []float64{5}, valuesOf(t, g, "a"))
	assert.Equal(t, []float64{1065}, valuesOf(t, g, "b"))
}

func TestManyDenseTensorsAccumulateBesideOneOfAnotherForm(t *testing.T) {
	type gradients = []grad.Grad[float64]
	three, one := []float64{3}, []float64{1}
	forms := map[string]func(p grad.Param[float64, grad.Dyn]) gradients{
		"rows": func(p grad.Param[float64, grad.Dyn]) gradients { return gradients{p.Rows([]int{0}, three)} },
		"product": func(p grad.Param[float64, grad.Dyn]) gradients {
			return gradients{p.Product(matrix.Of(three, 1, 1), matrix.Of(one, 1, 1))}
		},
		"column sums": func(p grad.Param[float64, grad.Dyn]) gradients {
			return gradients{p.ColumnSums(matrix.Of(three, 1, 1))}
		},
		"tied": func(p grad.Param[float64, grad.Dyn]) gradients { return gradients{p.Dense(one), p.Dense([]float64{2})} },
	}
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			var ps grad.Params[float64]
			var grads gradients
			for i := range 65 {
				grads = append(grads, must(ps.Add(fmt.Sprint("dense", i), make([]float64, 1))).Dense([]float64{float64(i)}))
			}
			grads = append(grads, form(must(ps.Add("other", make([]float64, 1), 1, 1)))...)
			acc := must(grad.NewAccumulator(&ps, grad.Config{Steps: 3, Mode: grad.Sum}))
			for range 3 {
				require.NoError(t, acc.Add(1, grads...))
			}
			g := must(acc.Take())
			for i := range 65 {
				assert.Equal(t, []float64{float64(3 * i)}, valuesOf(t, g, fmt.Sprint("dense", i)))
			}
			assert.Equal(t, []float64{9}, valuesOf(t, g, "other"))
		})
	}
}
