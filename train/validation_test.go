package train_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective/collectivetest"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// endless serves the gradient −1 for ever, so that w counts the steps.
var endless = train.Stream(func(context.Context, int, int) iter.Seq2[batch, error] {
	return func(yield func(batch, error) bool) {
		for yield(batch{-1, 1}, nil) {
		}
	}
})

// stepping validates every two steps on endless data. Its validation loss is
// |w − 5|, and its metric "w" is w.
func stepping(dir string, maxSteps int) *rig {
	r := scalar(1, endless)
	r.cfg.Devices[0] = model{r.cfg.Devices[0].TrainStep, func(context.Context, batch) (output, error) {
		return output{Weight: 1, Loss: math.Abs(r.w[0] - 5), Metrics: map[string]float64{"w": r.w[0]}}, nil
	}}
	r.cfg.Valid, r.cfg.ValidEvery, r.cfg.Epochs, r.cfg.MaxSteps, r.cfg.Checkpoints.Dir = slice(0), 2, 0, maxSteps, dir
	return r
}

// validations lists the step and the loss of each ValidDone.
func validations(rigs ...*rig) (all [][2]float64) {
	for _, r := range rigs {
		for _, e := range r.of(train.ValidDone) {
			all = append(all, [2]float64{float64(e.Position.Step), e.Summary.ValidLoss})
		}
	}
	return all
}

func TestValidEveryValidatesBetweenStepsAndOnceAtTheEnd(t *testing.T) {
	dir := t.TempDir()
	r := stepping(dir, 7)
	assert.Equal(t, []train.Summary{{Steps: 7, Loss: -1}}, r.mustFit(t))
	assert.Equal(t, [][2]float64{{2, 3}, {4, 1}, {6, 1}, {7, 2}}, validations(r))
	assert.Equal(t, []string{"StepDone 0/7/7", "ValidDone 0/7/7", "EpochDone 1/0/7", "Saved 1/0/7"}, trace(r.events[len(r.events)-4:]))
	assert.Equal(t, 4.0, bestWeight(t, dir))

	even := stepping("", 4)
	even.mustFit(t)
	assert.Equal(t, [][2]float64{{2, 3}, {4, 1}}, validations(even))

	epochs := stepping("", 0)
	epochs.cfg.Train, epochs.cfg.Epochs = slice(-1, -1, -1), 3
	epochs.mustFit(t)
	assert.Equal(t, [][2]float64{{2, 3}, {4, 1}, {6, 1}, {8, 3}, {9, 4}}, validations(epochs))
	assert.False(t, slices.ContainsFunc(epochs.of(train.EpochDone), func(e train.Event) bool { return e.Validated }))
}

func TestTheMonitorDecidesPatienceAndTheBestFile(t *testing.T) {
	for _, c := range []struct {
		monitor   train.Monitor
		end, best float64
	}{
		{train.Monitor{}, 8, 4},                                           // 3, 1, 1, 3
		{train.Monitor{MinDelta: 2}, 6, 2},                                // 1 is not below 3 − 2
		{train.Monitor{Metric: "w"}, 6, 2},                                // 2, 4, 6
		{train.Monitor{Metric: "w", Maximize: true}, 12, 12},              // always better
		{train.Monitor{Metric: "w", Maximize: true, MinDelta: 3}, 12, 10}, // 2, 6 and 10 count
		{train.Monitor{Maximize: true}, 6, 2},
	} {
		dir := t.TempDir()
		r := stepping(dir, 12)
		r.cfg.Monitor, r.cfg.Patience = c.monitor, 2
		assert.Len(t, r.mustFit(t), 1)
		assert.Empty(t, r.mustFit(t))
		assert.Equal(t, [2]float64{c.end, c.best}, [2]float64{r.w[0], bestWeight(t, dir)}, "%+v", c.monitor)
	}
}

func TestAChangedMonitorJudgesTheOldBestFileByItsOwnMetric(t *testing.T) {
	dir := t.TempDir()
	stepping(dir, 8).mustFit(t)
	r := stepping(dir, 20)
	r.cfg.Monitor.Metric, r.cfg.Patience = "w", 2
	r.mustFit(t)
	assert.Equal(t, 14.0, r.w[0], "Patience starts anew at 10")
	assert.Equal(t, 4.0, bestWeight(t, dir))
}

func TestAMonitorOfAnUnknownMetricListsThoseThereAre(t *testing.T) {
	r := stepping("", 9)
	r.cfg.Monitor.Metric = "acc"
	err := second(r.fit())
	assert.ErrorIs(t, err, grad.ErrConfig)
	assert.ErrorContains(t, err, `"acc", which the validation does not report: its metrics are ["w"]`)
}

// doubling is an Averager whose weights are twice the training weights.
type doubling struct {
	weights func() []float64
	inside  atomic.Bool
}

func (d *doubling) WithAverage(f func() error) error {
	w := d.weights()
	before := slices.Clone(w)
	for i := range w {
		w[i] *= 2
	}
	d.inside.Store(true)
	defer func() { copy(w, before); d.inside.Store(false) }()
	return f()
}

func doubled(r *rig) *doubling {
	d := &doubling{weights: func() []float64 { return r.w }}
	r.cfg.Average = d
	return d
}

func TestValidationAndTheBestFileUseTheAverageAndCheckpointsDoNot(t *testing.T) {
	dir := t.TempDir()
	r := stepping(dir, 4)
	average := doubled(r)
	r.on = func(train.Event) error { assert.False(t, average.inside.Load()); return nil }
	r.mustFit(t)
	assert.Equal(t, [][2]float64{{2, 1}, {4, 3}}, validations(r))
	assert.Equal(t, [3]float64{4, 4, 4}, [3]float64{r.w[0], weightIn(t, numbered(dir, 1)), bestWeight(t, dir)})
	assert.Equal(t, 3.0, must(r.trainer().Evaluate(t.Context(), slice(0))).ValidLoss)
}

// averaged wraps r's optimizer in an EMA with a decay of 0.5.
func averaged(r *rig) *rig {
	ema := must(opt.NewEMA(r.cfg.Optimizer, opt.EMAConfig{Decay: 0.5}))
	r.cfg.Optimizer, r.cfg.Average = ema, ema
	return r
}

func TestAnAverageCanBeAddedWhereItIsSaidToBeNew(t *testing.T) {
	dir := t.TempDir()
	stepping(dir, 2).mustFit(t)
	assert.ErrorContains(t, second(averaged(stepping(dir, 4)).fit()), "set Checkpoints.NewAverage")

	// The average starts at 3, and is then 3.5, 4.25 and 5.125.
	for _, want := range [][2]float64{{4, 1.5}, {6, 0.125}} {
		r := averaged(stepping(dir, int(want[0])))
		r.cfg.Checkpoints.NewAverage = true
		r.mustFit(t)
		assert.Equal(t, [][2]float64{want}, validations(r))
	}
	assert.Equal(t, 5.125, bestWeight(t, dir))
}

func TestTheAverageOfAnUnfrozenParameterStartsAtItsFirstStep(t *testing.T) {
	dir := t.TempDir()
	averaged(fineTuning(dir, 1, "head")).mustFit(t)
	r := averaged(fineTuning(dir, 2, "head", "body.0"))
	r.mustFit(t)
	require.NoError(t, r.cfg.Average.WithAverage(func() error {
		assert.Equal(t, []float64{-4.5625, -1.75}, r.w) // of −1, −2.5, −4.25, −6.125, and of −1, −2.5
		return nil
	}))
}

func TestPlateauFollowsTheMonitorAndIsSavedWithTheRun(t *testing.T) {
	dir := t.TempDir()
	build := func(maxSteps int) *rig {
		r := stepping(dir, maxSteps)
		r.cfg.Plateau = must(opt.NewPlateau(opt.PlateauConfig{Factor: 0.5}))
		return r
	}
	stepping(dir, 2).mustFit(t) // a Plateau can be added later
	var rates []float64
	for _, maxSteps := range []int{7, 11} {
		r := build(maxSteps)
		r.mustFit(t)
		for _, e := range r.of(train.StepDone) {
			rates = append(rates, e.LR)
		}
	}
	// The losses are 1 at step 4, and no better at 6, 8 and 10. Step 7 does not count.
	assert.Equal(t, []float64{1, 1, 1, 1, 0.5, 0.5, 0.25, 0.25, 0.125}, rates)

	other := build(12)
	other.cfg.Monitor.Metric = "w"
	assert.ErrorContains(t, second(other.fit()), "another Monitor")
}

func TestPrepareMakesItsChangesOutsideTheAverage(t *testing.T) {
	r := scalar(1, slice(0)).devices(3)
	average, largest, changes := doubled(r), 0.0, 0
	r.cfg.Valid = slice(0, 1, 0, 2, 3, 0)
	r.cfg.Prepare = func(b batch) func() error {
		if b.g <= largest {
			return nil
		}
		return func() error {
			assert.False(t, average.inside.Load())
			largest, changes = b.g, changes+1
			return nil
		}
	}
	assert.Equal(t, 1.0, r.mustFit(t)[0].ValidLoss)
	assert.Equal(t, 3, changes)
}

func TestEvaluateChangesNothing(t *testing.T) {
	build := func() *rig { return network(windows["Steps"], train.Slice(uneven(9, 1))).devices(2) }
	want, got := build(), build()
	want.mustFit(t)
	got.on = func(e train.Event) error {
		_, err := got.trainer().Evaluate(t.Context(), slice(0.5, 0.2))
		assert.Equal(t, e.Kind == train.BatchDone, errors.Is(err, grad.ErrConfig), "%v: %v", e.Kind, err)
		return nil
	}
	summaries := got.mustFit(t)
	assert.Equal(t, story(want), story(got))

	dir := t.TempDir()
	saving(dir, 1).mustFit(t)
	r := saving(dir, 2)
	assert.Equal(t, train.Summary{ValidLoss: 5}, must(r.trainer().Evaluate(t.Context(), train.Slice([]batch{{2, 1}, {6, 3}}))))
	assert.Empty(t, r.events)
	assert.Len(t, r.mustFit(t), 1, "it still resumes")
	assert.Len(t, summaries, 2)

	assert.ErrorIs(t, second(r.trainer().Evaluate(t.Context(), nil)), grad.ErrConfig)
	assert.ErrorIs(t, second(r.trainer().Evaluate(t.Context(), slice())), grad.ErrEmpty)
	plain := scalar(1, slice(1))
	plain.cfg.Devices[0] = train.Func(plain.cfg.Devices[0].TrainStep)
	assert.ErrorContains(t, second(plain.trainer().Evaluate(t.Context(), slice(1))), "ValidStep")
}

func TestEvaluateInAJobUsesTheWeightsOfRankZeroAndAllTheData(t *testing.T) {
	j := jobOf(stepping("", 1), stepping("", 1))
	j.rigs[0].w[0] = 3
	require.NoError(t, errors.Join(collectivetest.Run(j.members, func(m *member) error {
		summary, err := j.rigs[m.Rank()].trainer().Evaluate(t.Context(), train.Shard(slice(0, 0, 0), m.Rank(), 2))
		assert.Equal(t, train.Summary{ValidLoss: 2, ValidMetrics: map[string]float64{"w": 3}}, summary)
		return err
	})...))
}

func TestStartStepCountsForTheScheduleAndMaxStepsUnlessThereIsACheckpoint(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct{ start, maxSteps, w int }{{10, 12, 10 + 11}, {0, 13, 10 + 11 + 12}} {
		r := stepping(dir, c.maxSteps)
		r.cfg.StartStep, r.cfg.Schedule = c.start, func(step int) float64 { return float64(step) }
		r.mustFit(t)
		assert.Equal(t, float64(c.w), r.w[0])
	}
}

func TestAMetricCanHaveAWeightOfItsOwn(t *testing.T) {
	outputs := []output{
		{Weight: 10, Metrics: map[string]float64{"own": 1, "plain": 1}, MetricWeights: map[string]float64{"own": 3}},
		{Weight: 30, Metrics: map[string]float64{"own": 5, "plain": 5}, MetricWeights: map[string]float64{"own": 1}},
		{Weight: 10, Metrics: map[string]float64{"own": nan}, MetricWeights: map[string]float64{"own": 0}},
		{Weight: 1, MetricWeights: map[string]float64{"own": -1}},
	}
	build := func(training, validation train.Loader[batch]) *rig {
		r := scalar(2, training)
		step := func(_ context.Context, b batch) (output, error) { return outputs[int(b.g)], nil }
		r.cfg.Devices[0], r.cfg.Valid = model{step, step}, validation
		return r
	}
	summary, want := build(slice(0, 1, 2), slice(0, 1, 2)).mustFit(t)[0], map[string]float64{"own": 2, "plain": 4}
	assert.Equal(t, want, summary.Metrics)
	assert.Equal(t, want, summary.ValidMetrics)
	for _, r := range []*rig{build(slice(3), nil), build(slice(0), slice(3))} {
		assert.ErrorContains(t, second(r.fit()), `Output.MetricWeights must be finite and not negative, got -1 for "own"`)
	}
}

// drawStepwiseJob returns a function that builds the same drawn job each time,
// but for its devices.
func drawStepwiseJob(t *rapid.T) func(dir string, maxSteps int) *job {
	processes, acc, data := rapid.IntRange(1, 2).Draw(t, "processes"), drawWindow(t), drawData(t)
	every, patience := rapid.IntRange(0, 3).Draw(t, "ValidEvery"), rapid.IntRange(0, 3).Draw(t, "Patience")
	stream := rapid.Bool().Draw(t, "stream")
	return func(dir string, maxSteps int) *job {
		j := networks(processes, acc, data, dir)
		for _, r := range j.rigs {
			r.devices(rapid.IntRange(1, 3).Draw(t, "devices"))
			averaged(r).cfg.Plateau = must(opt.NewPlateau(opt.PlateauConfig{Factor: 0.5}))
			r.cfg.ValidEvery, r.cfg.Patience, r.cfg.MaxSteps, r.cfg.Monitor.Metric = every, patience, maxSteps, "abs"
			if stream {
				r.cfg.Train = streamOf(r.cfg.Train)
			}
		}
		return j
	}
}

func TestARunThatIsStoppedAnywhereHasTheSameValidationsAndBestFile(t *testing.T) {
	root := t.TempDir()
	check(t, 25, func(t *rapid.T) {
		build, maxSteps := drawStepwiseJob(t), rapid.IntRange(0, 6).Draw(t, "MaxSteps")
		wantDir, dir := must(os.MkdirTemp(root, "")), must(os.MkdirTemp(root, ""))
		want := build(wantDir, maxSteps).mustFit(t)

		// The context ends at some event, or at some batch of a validation.
		first := build(dir, maxSteps)
		rank := rapid.IntRange(0, len(first.rigs)-1).Draw(t, "rank")
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		var left atomic.Int32
		left.Store(rapid.Int32Range(1, 30).Draw(t, "stop"))
		tick := func() {
			if left.Add(-1) == 0 {
				cancel()
			}
		}
		r := first.rigs[rank]
		first.contexts[rank], r.on = ctx, func(train.Event) error { tick(); return nil }
		for i, device := range r.cfg.Devices {
			r.cfg.Devices[i] = model{device.TrainStep, func(ctx context.Context, b batch) (output, error) { tick(); return device.(model).valid(ctx, b) }}
		}
		first.fit()

		resumed := build(dir, maxSteps).mustFit(t)
		assert.Equal(t, want.rigs[0].w, resumed.rigs[0].w)
		assert.Equal(t, story(want.rigs[rank]), story(r, resumed.rigs[rank]))
		assert.Equal(t, must(os.ReadFile(bestPath(wantDir))), must(os.ReadFile(bestPath(dir))))
	})
}

func TestARaisedMaxStepsGoesOnAsIfItHadAlwaysBeenHigher(t *testing.T) {
	root := t.TempDir()
	check(t, 25, func(t *rapid.T) {
		build, dir := drawStepwiseJob(t), must(os.MkdirTemp(root, ""))
		want := build("", 8).mustFit(t)
		first := build(dir, rapid.IntRange(1, 7).Draw(t, "MaxSteps")).mustFit(t)
		extended := build(dir, 8).mustFit(t)
		steps := func(rigs ...*rig) (lines []string) {
			for _, r := range rigs {
				for _, e := range r.of(train.BatchDone, train.StepDone) {
					lines = append(lines, fmt.Sprint(e.Kind, e.Position, e.Loss))
				}
			}
			return lines
		}
		assert.Equal(t, want.rigs[0].w, extended.rigs[0].w)
		assert.Equal(t, steps(want.rigs[0]), steps(first.rigs[0], extended.rigs[0]))
	})
}

func TestAScheduleFreeRunValidatesItsAverageWithNothingSet(t *testing.T) {
	dir := t.TempDir()
	r := stepping(dir, 2)
	r.cfg.Optimizer = must(opt.NewScheduleFree(r.params, opt.DefaultScheduleFree()))
	r.mustFit(t)
	assert.InDelta(t, 1.55, r.w[0], 1e-6)
	assert.InDelta(t, 1.5, r.of(train.ValidDone)[0].Summary.ValidMetrics["w"], 1e-6)
	assert.InDelta(t, 1.5, bestWeight(t, dir), 1e-6)
}

func TestEvaluateScoresTheWeightsThatWereLoadedAndNotAnEarlierAverage(t *testing.T) {
	dir := t.TempDir()
	r := averaged(stepping(dir, 10))
	r.mustFit(t)
	require.NoError(t, checkpoint.Load(bestPath(dir), r.params))
	assert.Equal(t, 5.03125, must(r.trainer().Evaluate(t.Context(), slice(0))).ValidMetrics["w"], "the average at step 6")
}

func TestScoresOnOtherValidationDataAreNotCompared(t *testing.T) {
	for name, c := range map[string]struct {
		valid      []batch
		best, last float64
	}{
		"the same data":    {[]batch{{0, 2}}, 4, 10},
		"in other batches": {[]batch{{0, 1}, {0, 1}}, 4, 10},
		"other data":       {[]batch{{0, 2}, {0, 1}}, 8, 14},
	} {
		dir := t.TempDir()
		run := func(maxSteps int, valid []batch) *rig {
			r := stepping(dir, maxSteps)
			r.cfg.Valid, r.cfg.Patience = train.Slice(valid), 3
			r.cfg.Devices[0] = model{r.cfg.Devices[0].TrainStep, func(_ context.Context, b batch) (output, error) {
				return output{Weight: b.weight, Loss: math.Abs(r.w[0] - 5)}, nil
			}}
			r.mustFit(t)
			return r
		}
		run(6, []batch{{0, 2}})
		run(10, c.valid)
		assert.Equal(t, c.last, run(99, c.valid).w[0], name)
		assert.Equal(t, c.best, bestWeight(t, dir), name)
		_, setAside := contents(dir)["earlier-best-1.safetensors"]
		assert.Equal(t, c.best != 4, setAside, name)
	}
}

func TestAPlateauDoesNotCompareScoresOnOtherValidationData(t *testing.T) {
	dir := t.TempDir()
	var r *rig
	for i, valid := range []train.Loader[batch]{slice(0), slice(0, 0)} {
		r = stepping(dir, 4+3*i)
		r.cfg.Valid, r.cfg.Plateau = valid, must(opt.NewPlateau(opt.PlateauConfig{Factor: 0.5}))
		r.mustFit(t)
	}
	assert.Equal(t, 7.0, r.w[0], "the loss at step 6 is that at step 4, and halves no rate")
}
