package opt_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

func scheduleFree(ps *grad.Params[float64]) *opt.ScheduleFree[float64] {
	return must(opt.NewScheduleFree(ps, opt.DefaultScheduleFree()))
}

// climb takes steps at the rate 1 on a gradient of −1. After two from 0, SGD is at 2,
// and ScheduleFree has z = 2, x = 1.5 and y = 1.55.
func climb(t *testing.T, o opt.Optimizer[float64], steps int) {
	var gs []grad.Grad[float64]
	for p := range o.Params().All() {
		gs = append(gs, p.Dense([]float64{-1}))
	}
	for range steps {
		step(t, o, 1, gs...)
	}
}

func TestAnEvaluationAlwaysHasScheduleFreesAverageAndAnEMAOnlyIfChosen(t *testing.T) {
	ps, _ := single([]float64{0})
	must(ps.Add("b", []float64{0}))
	ema := withEMA(plainSGD(only(ps, "b")), 0.75)
	hidden := opaque{must(opt.NewDelayed(must(opt.ScaleLR(scheduleFree(only(ps, "w")), 1)), opt.DefaultDelayed()))}
	o := must(opt.Join[float64](hidden, ema))
	climb(t, o, 2)
	assert.InDeltaSlice(t, []float64{1.5, 2}, averagedWeights(must(rule.Evaluation(o, nil)), ps), 1e-6)
	assert.InDeltaSlice(t, []float64{1.5, 1.25}, averagedWeights(must(rule.Evaluation(o, ema)), ps), 1e-6)
	assert.InDelta(t, 1.55, weightsOf(ps)[0], 1e-6)
	assert.Nil(t, must(rule.Evaluation(ema, nil)))
}

// usersAverage is an Averager of a user's own, with state that only its Step would move.
type usersAverage struct {
	opt.Optimizer[float64]
	sum []float64
}

func (u usersAverage) WithAverage(f func() error) error { return f() }

func (u usersAverage) State(r *state.Registry) {
	u.Optimizer.State(r)
	state.Tensor(r, "sum", u.sum)
}

func TestAnAverageThatNothingStepsIsRefused(t *testing.T) {
	ps, _ := single([]float64{0})
	must(ps.Add("b", []float64{0}))
	a, b := plainSGD(only(ps, "w")), plainSGD(only(ps, "b"))
	ema, own := withEMA(a, 0.5), usersAverage{a, []float64{0}}
	found, _ := opt.AveragerOf(must(opt.Join[float64](ema, b)))
	for name, c := range map[string]struct {
		stepped opt.Optimizer[float64]
		chosen  opt.Averager
		ok      bool
	}{
		"its inner optimizer":  {a, ema, false},
		"a twin":               {withEMA(a, 0.5), ema, false},
		"from AveragerOf":      {a, found, false},
		"another rule":         {a, scheduleFree(only(ps, "w")), false},
		"the user's":           {a, own, false},
		"hidden":               {opaque{ema}, ema, true},
		"stepped, and found":   {ema, found, true},
		"the user's, stepping": {own, own, true},
	} {
		_, err := rule.Evaluation(must(opt.Join[float64](c.stepped, b)), c.chosen)
		assert.Equal(t, c.ok, err == nil, "%s: %v", name, err)
	}
}

type averagingOptimizer interface {
	opt.Optimizer[float64]
	opt.Averager
}

func eachAverager(t *testing.T, f func(t *testing.T, build func(*grad.Params[float64]) averagingOptimizer)) {
	t.Run("EMA", func(t *testing.T) {
		f(t, func(ps *grad.Params[float64]) averagingOptimizer { return withEMA(plainSGD(ps), 0.5) })
	})
	t.Run("ScheduleFree", func(t *testing.T) {
		f(t, func(ps *grad.Params[float64]) averagingOptimizer { return scheduleFree(ps) })
	})
}

func TestAnAverageStartsAnewFromWeightsThatAreLoadedWithoutIt(t *testing.T) {
	eachAverager(t, func(t *testing.T, build func(*grad.Params[float64]) averagingOptimizer) {
		ps, w := single([]float64{100})
		best, o := save(t, ps), build(ps)
		w.Data()[0] = 0
		climb(t, o, 2)
		run := save(t, ps, o)
		require.NoError(t, checkpoint.Load(best, ps))
		assert.Equal(t, []float64{100}, averagedWeights(o, ps))

		require.NoError(t, checkpoint.Load(run, ps, o))
		must(checkpoint.LoadWeights(best, ps, checkpoint.WeightOptions{}))
		step(t, o, 0, w.Dense([]float64{-1}))
		assert.Equal(t, []float64{100}, averagedWeights(o, ps), "after a resume, and a step that moves nothing")

		require.NoError(t, checkpoint.Load(run, ps, o))
		require.NoError(t, checkpoint.Load(best, ps))
		require.NoError(t, checkpoint.Load(save(t, ps, o), ps, o))
		assert.Equal(t, []float64{100}, averagedWeights(o, ps), "through a checkpoint")
	})
}

func TestAnAverageStaysWithItsOwnWeightsHoweverTheyAreLoaded(t *testing.T) {
	eachAverager(t, func(t *testing.T, build func(*grad.Params[float64]) averagingOptimizer) {
		ps, _ := single([]float64{0})
		must(ps.Add("frozen", []float64{7}))
		w, frozen := only(ps, "w"), only(ps, "frozen")
		first := build(w)
		climb(t, first, 2)
		path := save(t, ps, first)
		for i := range 5 {
			o := build(w)
			for _, parts := range [][][]state.Part{{{ps, o}}, {{o, ps}}, {{ps}, {o}}, {{o}, {ps}}, {{w, o}, {frozen}}}[i] {
				require.NoError(t, checkpoint.Load(path, parts...))
			}
			check(o.WithAverage(func() error { return checkpoint.Load(path, ps) }))
			assert.InDeltaSlice(t, []float64{1.5, 7}, averagedWeights(o, ps), 1e-6, "order %d", i)
		}
	})
}
