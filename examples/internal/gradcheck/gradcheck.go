// Package gradcheck tests a model's backward pass against finite differences.
package gradcheck

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train"
)

// Run compares every element of the model's gradient on a batch with
// (loss(w+h) − loss(w−h)) / 2h.
func Run[B any](t *testing.T, ps *grad.Params[float32], model train.Model[float32, B], batch B) {
	t.Helper()
	// In float32 the loss is good to about 1e-7, so a slope to about 1e-7/h.
	const h, tolerance = 1e-3, 5e-4
	step := func() train.Output[float32] {
		out, err := model.TrainStep(t.Context(), batch)
		require.NoError(t, err)
		return out
	}

	step() // leaves the scratch memory dirty, as it is in training
	borrowed := grad.NewGradients(ps)
	require.NoError(t, borrowed.Set(step().Grads...))
	g := borrowed.Clone()

	for p := range ps.All() {
		got, ok := g.Values(p.Name())
		require.True(t, ok, "%s got no gradient", p.Name())
		weights, steep := p.Data(), false
		for i, w := range weights {
			weights[i] = w + h
			above := step().Loss
			weights[i] = w - h
			below := step().Loss
			weights[i] = w
			slope := (above - below) / (2 * h)
			assert.InDelta(t, slope, got[i], tolerance, "%s[%d]", p.Name(), i)
			steep = steep || max(slope, -slope) > 20*tolerance
		}
		assert.True(t, steep, "the loss hardly depends on %s, so this checks nothing", p.Name())
	}
}
