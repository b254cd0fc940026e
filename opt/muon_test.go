package opt_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/opt"
)

func TestMuonRefusesAVectorAndSaysWhatToDo(t *testing.T) {
	ps, _ := single(make([]float32, 4), 2, 2)
	must(ps.Add("bias", make([]float32, 2)))
	_, err := opt.NewMuon(ps, opt.DefaultMuon())
	require.ErrorIs(t, err, grad.ErrConfig)
	for _, want := range []string{`"bias"`, "Join", "AdamW"} {
		assert.ErrorContains(t, err, want)
	}
	_, err = opt.Join(must(opt.NewMuon(only(ps, "w"), opt.DefaultMuon())), must(opt.NewAdamW(only(ps, "bias"), opt.DefaultAdamW())))
	assert.NoError(t, err)
}

// muonStep returns how far the first step moves weights of 0, at a rate of 1.
func muonStep[A grad.Float](t *testing.T, cfg opt.MuonConfig, g []A, shape ...int) []A {
	ps, w := single(make([]A, len(g)), shape...)
	step(t, must(opt.NewMuon(ps, cfg)), 1, w.Dense(g))
	return w.Data()
}

// The cubic iteration converges, so the update is the gradient's orthogonal factor.
func TestMuonFindsTheOrthogonalFactor(t *testing.T) {
	cfg := opt.MuonConfig{Eps: 1e-7, NSSteps: 40, NSCoefficients: [3]float64{1.5, -0.5}}
	// This is the rotation (0.6 −0.8; 0.8 0.6) times diag(10, 5), above 6 rows of zeros.
	g := append([]float64{6, -4, 8, 3}, make([]float64, 12)...)
	for adjustment, factor := range map[opt.LRAdjustment]float64{
		opt.AdjustOriginal: 2, opt.AdjustTransposed: 1, opt.AdjustMatchRMSAdamW: 0.2 * math.Sqrt(8),
	} {
		cfg.AdjustLR = adjustment
		want := append([]float64{-0.6 * factor, 0.8 * factor, -0.8 * factor, -0.6 * factor}, g[4:]...)
		assert.InDeltaSlice(t, want, muonStep(t, cfg, g, 8, 2), 1e-14)
	}
	cfg.AdjustLR = opt.AdjustTransposed
	assert.InDeltaSlice(t, []float64{0, -1.2, 0, -1.6}, muonStep(t, cfg, []float64{0, 3, 0, 4}, 1, 4), 1e-14)
}

func TestMuonTakesFurtherAxesAsColumns(t *testing.T) {
	g := noise[float32](1, 60)
	assert.Equal(t, muonStep(t, opt.DefaultMuon(), g, 5, 12), muonStep(t, opt.DefaultMuon(), g, 5, 3, 2, 2))
}

func TestMuonsStepIsBoundedAtEveryScale(t *testing.T) {
	boundedMuon[float32](t)
	boundedMuon[float64](t)
}

func boundedMuon[A grad.Float](t *testing.T) {
	cfg := opt.DefaultMuon()
	cfg.Eps = kernels.MinPositive[A]()
	assert.Equal(t, make([]A, 36), muonStep(t, cfg, make([]A, 36), 6, 6))
	for scale := kernels.MinPositive[A](); scale < math.Sqrt(kernels.Max[A]())/6; scale *= 7 {
		moved := muonStep(t, cfg, slices.Repeat([]A{A(scale)}, 36), 6, 6)
		require.LessOrEqual(t, math.Abs(float64(moved[0])), 1.3/6, "a gradient of %g", scale)
	}
}

func TestMuonRefusesCoefficientsThatWereLeftOut(t *testing.T) {
	_, err := opt.NewMuon(new(grad.Params[float64]), opt.MuonConfig{Momentum: 0.95, Eps: 1e-7, NSSteps: 5})
	require.ErrorIs(t, err, grad.ErrConfig)
	require.ErrorContains(t, err, "NSCoefficients")
}
