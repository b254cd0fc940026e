package opt_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

func TestJoinGivesEachGroupItsOwnSettings(t *testing.T) {
	ps, w := single([]float64{8})
	b, frozen := must(ps.Add("b", []float64{8})), must(ps.Add("frozen", []float64{8}))
	o := must(opt.Join(
		must(opt.ScaleLR(plainSGD(only(ps, "b")), 4)),
		must(opt.NewSGD(only(ps, "w"), opt.SGDConfig{WeightDecay: 0.25})),
	))
	one := []float64{1}
	require.NoError(t, o.Step(gradients(ps, w.Dense(one), b.Dense(one), frozen.Dense(one)), 0.5))
	assert.Equal(t, []float64{6.5, 6, 8}, []float64{w.Data()[0], b.Data()[0], frozen.Data()[0]})
	assert.Equal(t, 2, o.Params().Len())
}

func TestJoinStepsAllOrNone(t *testing.T) {
	ps, w := single([]float32{0})
	b := must(ps.Add("b", []float32{0}))
	// Only the residual makes the second gradient too large for Adam.
	held := must(opt.NewSparse(must(opt.NewAdam(only(ps, "b"), opt.DefaultAdam())), opt.SparseConfig{Threshold: 1.5e19}))
	o := must(opt.Join[float32](plainSGD(only(ps, "w")), held))
	g := gradients(ps, w.Dense([]float32{1}), b.Dense([]float32{1e19}))
	require.NoError(t, o.Step(g, 1))
	before := dump(ps, o)
	assert.ErrorIs(t, o.Step(g, 1), grad.ErrNonFinite)
	assert.Equal(t, before, dump(ps, o))
}

func TestJoinAndScaleLRRefuseWhatCannotWork(t *testing.T) {
	ps, w := single([]float64{0})
	sgd := plainSGD(ps)
	second := func(_ opt.Optimizer[float64], err error) error { return err }
	assert.ErrorIs(t, second(opt.Join[float64]()), grad.ErrConfig)
	assert.ErrorIs(t, second(opt.Join[float64](sgd, nil)), grad.ErrConfig)
	assert.ErrorIs(t, second(opt.Join[float64](sgd, plainSGD(only(ps, "w")))), grad.ErrParam)
	assert.ErrorIs(t, second(opt.Join[float64](sgd, plainSGD(only(ps.Clone())))), grad.ErrParam)
	assert.ErrorIs(t, second(opt.ScaleLR[float64](sgd, -1)), grad.ErrConfig)
	assert.ErrorIs(t, must(opt.ScaleLR[float64](sgd, 0)).Step(gradients(ps, w.Dense([]float64{1})), -1), grad.ErrConfig)
}
