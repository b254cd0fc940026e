package opt_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

func TestATinyEpsMovesAWeightByAtMostAboutTheRate(t *testing.T) {
	boundedByTheRate[float32](t, 1e-44, opt.FullPrecision, -12, -30)
	boundedByTheRate[float64](t, 1e-300, opt.FullPrecision, -145, -170)
	boundedByTheRate[float64](t, 1e-300, opt.BFloat16, -12, -30)
}

// boundedByTheRate tries gradients from 10^from down to 10^to, around the one whose square is flushed.
func boundedByTheRate[A grad.Float](t *testing.T, eps float64, moments opt.Precision, from, to float64) {
	for name, c := range map[string]struct {
		build maker[A]
		most  float64 // that exact arithmetic gives, in rates
	}{
		"adam":         {with(opt.NewAdam[A], opt.AdamConfig{Beta1: 0.9, Beta2: 0.999, Eps: eps, Moments: moments}), 1},
		"amsgrad":      {with(opt.NewAdam[A], opt.AdamConfig{Beta1: 0.9, Beta2: 0.999, Eps: eps, AMSGrad: true, Moments: moments}), 1},
		"adagrad":      {with(opt.NewAdagrad[A], opt.AdagradConfig{Eps: eps}), 1},
		"rowwise":      {with(opt.NewAdagrad[A], opt.AdagradConfig{Eps: eps, RowWise: true}), 1},
		"nadam":        {with(opt.NewNAdam[A], opt.NAdamConfig{Beta2: 0.999, Eps: eps}), 1},
		"adamax":       {with(opt.NewAdamax[A], opt.AdamaxConfig{Beta1: 0.9, Beta2: 0.999, Eps: eps}), 1},
		"ftrl":         {with(opt.NewFTRL[A], opt.FTRLConfig{Beta: eps}), 1},
		"schedulefree": {with(opt.NewScheduleFree[A], opt.ScheduleFreeConfig{Beta2: 0.999, Eps: eps}), 1},
		"rmsprop":      {with(opt.NewRMSprop[A], opt.RMSpropConfig{Alpha: 0.99, Eps: eps}), 10},
	} {
		for exponent := from; exponent >= to; exponent -= 0.5 {
			ps, w := single([]A{0, 0}, 1, 2)
			o, g := c.build(ps), A(math.Pow(10, exponent))
			for n := range 20 {
				before := w.Data()[0]
				step(t, o, 1e-3, w.Dense([]A{g, g}))
				moved := float64(before-w.Data()[0]) / 1e-3
				assert.LessOrEqual(t, moved, 1.05*c.most, "%s, gradient %g, step %d", name, g, n)
				if n == 0 && exponent == from {
					assert.InEpsilon(t, c.most, moved, 1e-3, "%s keeps its step where the square is normal", name)
				}
			}
		}
	}
}
