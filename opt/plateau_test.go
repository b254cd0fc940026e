package opt_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

func TestPlateauMatchesPyTorchAcrossResumes(t *testing.T) {
	recorded := recordedSchedules()
	for name, cfg := range map[string]opt.PlateauConfig{
		"defaults":           opt.DefaultPlateau(),
		"cooldown and floor": {Factor: 0.5, Patience: 2, Cooldown: 3, MinLR: 0.01, Threshold: 1e-4},
		"maximize":           {Factor: 0.7, Patience: 1, Threshold: 0.02, Maximize: true},
		"absolute":           {Factor: 0.9, Threshold: 0.05, Absolute: true},
	} {
		p, want := must(opt.NewPlateau(cfg)), recorded.Plateaus[name]
		require.Less(t, want[len(want)-1], 0.1, name)
		for n, metric := range recorded.Metrics {
			if n%13 == 0 {
				path := save(t, p)
				p = must(opt.NewPlateau(cfg))
				require.NoError(t, checkpoint.Load(path, p))
			}
			if cfg.Maximize {
				metric = 3 - metric
			}
			p.Observe(metric)
			require.InEpsilon(t, want[n], p.Rate(0.3), 1e-14, "%s, value %d", name, n)
		}
	}
}

func TestWhatCountsAsAnImprovement(t *testing.T) {
	p := must(opt.NewPlateau(opt.PlateauConfig{Factor: 0.5, Threshold: 0.1, MinLR: 1}))
	var reduced []bool
	for _, metric := range []float64{math.NaN(), math.Inf(-1), -10, -10.5, -9.5, -12} {
		reduced = append(reduced, p.Observe(metric))
	}
	assert.Equal(t, []bool{true, true, false, true, true, false}, reduced)
	assert.Equal(t, []float64{2, 1, 0.25}, []float64{p.Rate(32), p.Rate(8), p.Rate(0.25)})
}

func TestPlateauRefusesBadSettingsAndTheOtherDirection(t *testing.T) {
	for want, cfg := range map[string]opt.PlateauConfig{
		"Factor":    {},
		"Patience":  {Factor: 0.5, Patience: -1},
		"Cooldown":  {Factor: 0.5, Cooldown: -1},
		"Threshold": {Factor: 0.5, Threshold: math.NaN()},
		"MinLR":     {Factor: 0.5, MinLR: -1},
	} {
		_, err := opt.NewPlateau(cfg)
		assert.ErrorIs(t, err, grad.ErrConfig)
		assert.ErrorContains(t, err, want)
	}
	path := save(t, must(opt.NewPlateau(opt.DefaultPlateau())))
	assert.ErrorIs(t, checkpoint.Load(path, must(opt.NewPlateau(opt.PlateauConfig{Factor: 0.5, Maximize: true}))), checkpoint.ErrMismatch)
	assert.True(t, math.IsNaN(new(opt.Plateau).Rate(1)))
}

func TestReductionsStopAtMinLRAndStayThereWhenItIsRemoved(t *testing.T) {
	for _, asksForRates := range []bool{true, false} {
		p := must(opt.NewPlateau(opt.PlateauConfig{Factor: 0.5, MinLR: 0.5}))
		var reduced []bool
		for range 6 {
			if asksForRates {
				p.Rate(1)
			}
			reduced = append(reduced, p.Observe(1))
		}
		if asksForRates {
			assert.Equal(t, []bool{false, true, false, false, false, false}, reduced)
		}
		free := must(opt.NewPlateau(opt.PlateauConfig{Factor: 0.5}))
		require.NoError(t, checkpoint.Load(save(t, p), free))
		assert.Equal(t, 0.5, free.Rate(1))
		assert.True(t, free.Observe(1))
		assert.Equal(t, 0.25, free.Rate(1))
	}
}

func TestAPlateauWaitsForTheWarmupAcrossResumes(t *testing.T) {
	run := func(schedule opt.Schedule, callsPerStep, validEvery, steps int) (got []float64) {
		p := must(opt.NewPlateau(opt.PlateauConfig{Factor: 0.5}))
		for n := range steps {
			for range callsPerStep - 1 {
				p.Rate(schedule(n))
			}
			got = append(got, p.Rate(schedule(n)))
			path := save(t, p)
			p = must(opt.NewPlateau(p.Config()))
			require.NoError(t, checkpoint.Load(path, p))
			if (n+1)%validEvery == 0 {
				p.Observe(1)
			}
		}
		return got
	}
	warmup := opt.Warmup(4, opt.Constant(1))
	assert.Equal(t, []float64{0.25, 0.5, 0.75, 1, 1, 0.5, 0.25}, run(warmup, 1, 1, 7))
	assert.Equal(t, []float64{0.25, 0.5, 0.75, 1, 1, 0.5, 0.25}, run(warmup, 2, 1, 7))
	assert.Equal(t, []float64{0.25, 0.5, 0.75, 1, 1, 1, 0.5}, run(warmup, 1, 3, 7), "the validation after its end counts")
	assert.Equal(t, []float64{0, 0.25, 0.5, 0.75, 1}, run(opt.Linear(0, 1, 4), 1, 1, 5))
	assert.Equal(t, []float64{1, 1, 0.5}, run(opt.Constant(1), 1, 1, 3))
}

func TestForgetBestKeepsTheReductions(t *testing.T) {
	p := must(opt.NewPlateau(opt.PlateauConfig{Factor: 0.5, Patience: 1}))
	for range 4 { // The third reduces the rate, and the fourth uses up the patience.
		p.Observe(1)
	}
	p.ForgetBest()
	for _, loss := range []float64{9, 8, 7} {
		assert.False(t, p.Observe(loss))
	}
	assert.Equal(t, 0.5, p.Rate(1))
}
