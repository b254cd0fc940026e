package opt_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// A vector of 3 has a gradient of 0 for its short second block of 2, and then
// gains a fourth element. Decay halves what counts as touched.
func TestPaddingStaysPaddingWhenAParameterGrows(t *testing.T) {
	type scene struct {
		ps      *grad.Params[float64]
		acc     *grad.Accumulator[float64]
		delayed *opt.Delayed[float64]
		short   grad.Grad[float64]
		grow    func()
	}
	for name, play := range map[string]func(s scene){
		"before Add":        func(s scene) { s.grow(); check(s.acc.Add(1, s.short)) },
		"in the window":     func(s scene) { check(s.acc.Add(1, s.short)); s.grow() },
		"between two Adds":  func(s scene) { check(s.acc.Add(1, s.short)); s.grow(); check(s.acc.Add(1, s.short)) },
		"in a saved window": func(s scene) { check(s.acc.Add(1, s.short)); s.grow(); check(checkpoint.Load(save(t, s.acc), s.acc)) },
		"in a saved queue": func(s scene) {
			check(s.delayed.Add(gradients(s.ps, s.short), 0))
			s.grow()
			check(checkpoint.Load(save(t, s.delayed), s.delayed))
		},
	} {
		ps, w := single([]float64{1, 1, 1})
		s := scene{
			ps: ps, acc: must(grad.NewAccumulator(ps, grad.Config{Steps: 1})),
			delayed: must(opt.NewDelayed(must(opt.NewSGD(ps, opt.SGDConfig{WeightDecay: 0.5})), opt.DefaultDelayed())),
			short:   w.Blocks(2, []int{1}, []float64{0, 99}),
			grow:    func() { check(ps.Rebind("w", append(w.Data(), 1))) },
		}
		if play(s); s.acc.Ready() {
			g := must(s.acc.Take())
			for e := range must(g.For(ps)) {
				for offset, values := range e.Runs() {
					assert.Equal(t, 3, offset+len(values), name)
				}
			}
			check(s.delayed.Add(g, 0))
		}
		require.Equal(t, 1, must(s.delayed.Apply(1)), name)
		assert.Equal(t, []float64{1, 1, 0.5, 1}, w.Data(), name)
	}
}

func TestCompressingAGradientFromBeforeGrowthKeepsTheNewerResidual(t *testing.T) {
	ps, w := single([]float64{0})
	m := must(opt.NewSparseManager(ps, opt.SparseConfig{BlockSize: 1, Threshold: 1}))
	compress := func(g *grad.Gradients[float64]) []float64 {
		values, _ := must(m.Compress(g)).Values("w")
		return values
	}
	old := gradients(ps, w.Dense([]float64{5}))
	check(ps.Rebind("w", []float64{0, 0}))
	assert.Equal(t, []float64{5, 0}, compress(gradients(ps, w.Dense([]float64{5, 0.75}))))
	assert.Equal(t, []float64{5, 0}, compress(old))
	assert.Equal(t, []float64{0, 1.5}, compress(gradients(ps, w.Dense([]float64{0, 0.75}))))
}
