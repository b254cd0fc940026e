package grad_test

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
)

// model is what a window should hold, element by element: the sum of small
// integers, which is exact in any order, and whether anything touched it.
type model map[int]float64

// draw returns a gradient of any kind, and adds it to the model.
func (m model) draw(t *rapid.T, w grad.Param[float64, grad.Dyn]) grad.Grad[float64] {
	size, row := len(w.Data()), w.Shape()[1]
	run := func(offset, width int) (values []float64) {
		for at := offset; at < offset+width; at++ {
			x := math.NaN() // padding
			if at < size {
				x = float64(rapid.IntRange(-9, 9).Draw(t, "x"))
				m[at] += x
			}
			values = append(values, x)
		}
		return values
	}
	kind, width := rapid.IntRange(0, 4).Draw(t, "kind"), row
	if kind == 0 {
		return w.Dense(run(0, size))
	}
	if kind > 2 {
		width = rapid.IntRange(1, 12).Draw(t, "width")
	}
	index := rapid.SliceOfN(rapid.IntRange(0, (size-1)/width), 0, 4).Draw(t, "index")
	var values []float64
	for _, i := range index {
		values = append(values, run(i*width, width)...)
	}
	if kind > 2 {
		return w.Blocks(width, index, values)
	}
	return w.Rows(index, values)
}

// agrees checks the values and the norm, and that each element that was touched
// is covered once, and no other.
func (m model) agrees(t *rapid.T, g *grad.Gradients[float64], ps *grad.Params[float64]) {
	got, squares := model{}, 0.0
	for e := range must(g.For(ps)) {
		for offset, values := range e.Runs() {
			for i, x := range values {
				require.NotContains(t, got, offset+i)
				got[offset+i] = x * g.Scale()
			}
		}
	}
	for _, x := range m {
		squares += x * x
	}
	require.Equal(t, m, got)
	require.Equal(t, math.Sqrt(squares), g.Norm())
}

func TestAnyMixOfDenseRowsBlocksAndGrowthAddsUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "window.safetensors")
	rapid.Check(t, func(t *rapid.T) {
		row := rapid.IntRange(1, 6).Draw(t, "row")
		ps, w := single[float64](rapid.IntRange(1, 5).Draw(t, "rows"), row)
		cfg := grad.Config{Steps: 2, Mode: grad.Sum, NonFinite: grad.NonFinite(rapid.IntRange(0, 1).Draw(t, "policy"))}
		acc := must(grad.NewAccumulator(ps, cfg))
		for range 3 {
			want := model{}
			for range rapid.IntRange(1, 4).Draw(t, "batches") {
				var gs []grad.Grad[float64]
				for range rapid.IntRange(0, 2).Draw(t, "pieces") {
					g := want.draw(t, w)
					gs = append(gs, g)
					if rapid.IntRange(0, 7).Draw(t, "late") == 7 {
						require.NoError(t, acc.Add(1, gs...))
						late := w.Dense(make([]float64, len(w.Data())))
						for at := range w.Data() {
							want[at] += 0
						}
						check(ps.Rebind("w", append(w.Data(), make([]float64, 2*row)...)))
						gs = []grad.Grad[float64]{late}
					}
				}
				require.NoError(t, acc.Add(1, gs...))
				switch rapid.IntRange(0, 19).Draw(t, "between") {
				case 17:
					acc = acc.Clone()
				case 18:
					check(ps.Rebind("w", append(w.Data(), make([]float64, row)...)))
				case 19:
					require.NoError(t, checkpoint.Save(path, acc))
					acc = must(grad.NewAccumulator(ps, cfg))
					require.NoError(t, checkpoint.Load(path, acc))
				}
			}
			g, decoded := must(acc.Take()), grad.NewGradients(ps)
			want.agrees(t, g, ps)
			want.agrees(t, g.Clone(), ps)
			require.NoError(t, decoded.UnmarshalBinary(must(g.MarshalBinary())))
			want.agrees(t, decoded, ps)
		}
	})
}

func TestSetAddsUpAnyMix(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ps, w := single[float64](5, 3)
		g := grad.NewGradients(ps)
		for range 3 {
			want := model{}
			var gs []grad.Grad[float64]
			for range rapid.IntRange(0, 3).Draw(t, "pieces") {
				gs = append(gs, want.draw(t, w))
			}
			require.NoError(t, g.Set(gs...))
			want.agrees(t, g, ps)
		}
	})
}

func TestNewRowsWithoutAGradientStayOutOfADenseWindow(t *testing.T) {
	for _, denseFirst := range []bool{true, false} {
		ps, w := single[float64](2, 1)
		acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 2, Mode: grad.Sum}))
		old := w.Dense([]float64{1, 2})
		check(ps.Rebind("w", make([]float64, 5)))
		gs := []grad.Grad[float64]{old, w.Rows([]int{4, 1}, []float64{7, 10})}
		if !denseFirst {
			slices.Reverse(gs)
		}
		check(acc.Add(1, gs[0]))
		check(acc.Add(1, gs[1]))
		g := must(acc.Take())
		assert.Equal(t, []float64{1, 12, 0, 0, 7}, valuesOf(t, g, "w"))
		assert.ElementsMatch(t, []int{0, 1, 4}, slices.Collect(must(g.For(ps)))[0].Index)
	}
}

func TestManyRowsAndThenFewLeaveNothingBehind(t *testing.T) {
	const rows = 50000
	ps, w := single[float32](rows, 1)
	acc, rng := must(grad.NewAccumulator(ps, grad.Config{Steps: 1})), rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{20000, 100, 100, 3, 20000} {
		index, want := make([]int, n), make([]float32, rows)
		for i := range index {
			index[i] = rng.IntN(min(rows, 2*n))
			want[index[i]]++
		}
		check(acc.Add(1, w.Rows(index, slices.Repeat([]float32{1}, n))))
		require.True(t, slices.Equal(want, taken(t, acc)), "%d rows", n)
	}
}

// Set has a short way for a few rows. It must give what an accumulator does.
func TestSetOfAFewRowsGivesTheBitsOfAnAccumulator(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	ps, w := single[float32](40, 3)
	tables := []grad.Param[float32, grad.Dyn]{w, must(ps.Add("v", make([]float32, 5))), must(ps.Add("u", make([]float32, 900*40), 900, 40))}
	g, acc := grad.NewGradients(ps), must(grad.NewAccumulator(ps, grad.Config{Steps: 1, Mode: grad.Sum}))
	var want []byte
	for range 200 {
		var gs []grad.Grad[float32]
		spoiled := random.IntN(8) == 0 && want != nil
		for range 1 + random.IntN(9) {
			p := tables[random.IntN(len(tables))]
			rows, index := p.Shape()[0], make([]int32, 1+random.IntN(1<<random.IntN(7)))
			for i := range index {
				index[i] = random.Int32N(int32(rows))
			}
			gs = append(gs, grad.RowsOf(p, index, normals[float32](random, len(index)*len(p.Data())/rows)))
		}
		if spoiled {
			bad := []grad.Grad[float32]{w.Rows([]int{40}, make([]float32, 3)), w.Rows([]int{0}, []float32{0, float32(math.NaN()), 0})}
			require.Error(t, g.Set(append(gs, bad[random.IntN(2)])...))
		} else {
			check(g.Set(gs...))
			check(acc.Add(1, gs...))
			summed := must(acc.Take())
			require.Equal(t, summed.Norm(), g.Norm())
			want = must(summed.MarshalBinary())
		}
		require.True(t, slices.Equal(want, must(g.MarshalBinary())))
	}
}

func TestSetTakesRowsFromItsOwnEarlierContents(t *testing.T) {
	ps, w := single[float64](4, 1)
	g := grad.NewGradients(ps)
	for age := range 2 {
		check(g.Set(w.Rows([]int{3, 2, 1}, []float64{1, 2, 3})))
		own := slices.Collect(must(g.For(ps)))[0]
		for range age {
			check(g.Set(w.Rows([]int{0}, []float64{9})))
		}
		check(g.Set(w.Rows([]int{0}, []float64{7}), w.Rows(own.Index[:2], own.Values[:2])))
		assert.Equal(t, []float64{7, 0, 2, 1}, valuesOf(t, g, "w"))
	}
}
