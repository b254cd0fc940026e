package train_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
)

// The tests in this file start a program again on the folder that it left.

// contents returns the files of a folder, by name.
func contents(dir string) map[string]string {
	files := map[string]string{}
	for _, entry := range must(os.ReadDir(dir)) {
		files[entry.Name()] = string(must(os.ReadFile(filepath.Join(dir, entry.Name()))))
	}
	return files
}

func TestFitSavesBeforeItFails(t *testing.T) {
	acc, data := grad.Config{Steps: 2, MaxNorm: 0.1}, batches(0.1, 0.9, 0.3, 0.2, 0.7)
	want := network(acc, train.Slice(data))
	want.mustFit(t)
	for name, inject := range faults {
		for _, panics := range []bool{false, true} {
			if panics && !slices.Contains([]string{"model", "evaluator", "loader"}, name) {
				continue
			}
			first, restarted := network(acc, train.Slice(data)).devices(2), network(acc, train.Slice(data))
			first.cfg.Checkpoints.Dir = t.TempDir()
			restarted.cfg.Checkpoints = first.cfg.Checkpoints
			if panics {
				inject(first, data, func() error { panic("boom") })
				assert.PanicsWithValue(t, "boom", func() { _, _ = first.fit() })
			} else {
				inject(first, data, returning(errBoom))
				require.ErrorIs(t, second(first.fit()), faultError(name))
			}
			restarted.mustFit(t)
			assert.Equal(t, want.w, restarted.w, name)
			if name != "observer of EpochStarted" { // No work was done since the last save.
				assert.Equal(t, story(want), story(first, restarted), name)
			}
		}
	}
}

func TestAJobSavesWhenAnotherRankFailsOrPanics(t *testing.T) {
	for _, fail := range []func() error{returning(errBoom), func() error { panic("boom") }} {
		dir := t.TempDir()
		j := jobOf(saving(dir, 1), saving("", 1))
		j.rigs[1].on = at(train.BatchDone, 5, fail)
		require.Error(t, j.fit()[0])
		j = jobOf(saving(dir, 1), saving("", 1)).mustFit(t)
		assert.Equal(t, []string{"Resumed 0/4/2"}, trace(j.rigs[0].of(train.Resumed)))
		assert.Equal(t, -3.0, j.rigs[0].w[0])
	}
}

func TestARunThatFailsAtOnceLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	r := saving(dir, 1)
	r.before = func(context.Context, int, int) error { return errBoom }
	assert.ErrorIs(t, second(r.fit()), errBoom)
	r = scalar(1, slice(nan))
	r.cfg.Checkpoints.Dir = dir
	assert.ErrorIs(t, second(r.fit()), grad.ErrNonFinite)
	assert.Empty(t, contents(dir))
}

func TestARestartTriesTheBatchesAgainThatExceededMaxSkips(t *testing.T) {
	for _, c := range []struct {
		policy    grad.NonFinite
		processes int
		skipping  float64
	}{{grad.SkipWindow, 1, -9}, {grad.SkipBatch, 1, -13}, {grad.SkipWindow, 2, -9}, {grad.SkipBatch, 2, -13}} {
		build := func(dir string, sixth float64, maxSkips int) *job {
			var rigs []*rig
			for range c.processes {
				r := scalar(2, slice(1, 1, 2, 2, 4, sixth, 8, 4))
				r.cfg.Accumulation.NonFinite, r.cfg.MaxSkips = c.policy, maxSkips
				r.cfg.Checkpoints = train.Checkpoints{Dir: dir, Keep: 1}
				rigs = append(rigs, r)
			}
			return jobOf(rigs...)
		}
		dir := t.TempDir()
		for range 2 {
			build(dir, nan, 0).mustFail(t, grad.ErrNonFinite, "MaxSkips is 0")
			assertFiles(t, dir, 1)
		}
		mended := build(copyOf(t, dir), 4, 0).mustFit(t)
		assert.Equal(t, []train.Summary{{Steps: 4, Loss: 3.25}}, mended.summaries[0])
		assert.Len(t, mended.rigs[0].of(train.StepDone), 2)
		assert.Equal(t, c.skipping, build(dir, nan, 1).mustFit(t).rigs[0].w[0])
	}
}

func TestASaveAfterANaNGradientPrunesNothing(t *testing.T) {
	dir := t.TempDir()
	r := scalar(1, slice(1, 1, 1, nan))
	r.cfg.Checkpoints = train.Checkpoints{Dir: dir, Every: 2, Keep: 1}
	assert.ErrorIs(t, second(r.fit()), grad.ErrNonFinite)
	assertFiles(t, dir, 1, 2)
}

func TestFitAfterRunEpochResumesFromAFolderThatIsFurtherOn(t *testing.T) {
	for _, processes := range []int{1, 2} {
		dir := t.TempDir()
		program := func(stop train.Observer) *job {
			j := jobOf([]*rig{saving(dir, 9), saving("", 9)}[:processes]...)
			j.rigs[0].cfg.Checkpoints.Keep, j.rigs[0].on = 2, stop
			require.NoError(t, j.each(func(r *rig) error { return second(r.epoch()) }))
			return j.mustFit(t)
		}
		assert.Empty(t, program(stopAt(train.StepDone, 20)).rigs[0].of(train.Resumed))
		r := program(nil).rigs[processes-1]
		assert.Equal(t, []string{"Resumed 6/4/20"}, trace(r.of(train.Resumed)))
		assert.Len(t, r.of(train.StepDone), 3+7)
		assert.Equal(t, -27.0, r.w[0])
	}
}

func TestFitAfterRunEpochGoesOnIfTheFolderIsBehind(t *testing.T) {
	dir := t.TempDir()
	saving(dir, 1).mustFit(t)
	r := saving(dir, 3)
	must(r.epoch())
	must(r.epoch())
	assert.Len(t, r.mustFit(t), 1)
	assert.Empty(t, r.of(train.Resumed))
}

func TestOnlyARollbackWithinTheFolderPrunesFilesThatAreFurtherOn(t *testing.T) {
	source, elsewhere := t.TempDir(), saving("", 1)
	saving(source, 4).mustFit(t)
	elsewhere.on = stopAt(train.StepDone, 1)
	elsewhere.mustFit(t)
	for _, rollback := range []bool{true, false} {
		dir := copyOf(t, source)
		r := saving(dir, 2)
		r.cfg.Checkpoints.Keep = 1
		want := []int{5}
		if rollback {
			require.NoError(t, checkpoint.Load(numbered(dir, 1), r.trainer()))
		} else {
			elsewhere.handOver(t, t.TempDir(), r)
			want = []int{1, 2, 3, 4, 6}
		}
		r.mustFit(t)
		assert.Empty(t, r.of(train.Resumed))
		assert.Equal(t, -6.0, r.w[0])
		assertFiles(t, dir, want...)
	}
}

func TestAFinishedStageWritesNothing(t *testing.T) {
	stage := func(dir string, maxSteps int, trained ...string) *rig {
		r := fineTuning(dir, 0, trained...)
		r.cfg.MaxSteps = maxSteps
		return r
	}
	for firstSteps := 1; firstSteps <= 2; firstSteps++ {
		dir := t.TempDir()
		stage(dir, firstSteps, "head").mustFit(t)
		want := stage(copyOf(t, dir), 5, "head", "body.0")
		want.mustFit(t)
		for stop := range want.events {
			dir := copyOf(t, dir)
			stopped := stage(dir, 5, "head", "body.0")
			stopped.on = func(train.Event) error { return map[bool]error{true: train.ErrStop}[len(stopped.events) > stop] }
			stopped.mustFit(t)

			before, again := contents(dir), stage(dir, firstSteps, "head")
			again.cfg.Train = slice(0, 0, 0) // A stage may have data of its own.
			assert.Empty(t, again.mustFit(t))
			assert.Len(t, again.events, 1)
			require.Equal(t, before, contents(dir))

			last := stage(dir, 5, "head", "body.0")
			last.mustFit(t)
			assert.Equal(t, want.w, last.w)
		}
	}
}

func TestAStageThatPatienceEndedWritesNothingEither(t *testing.T) {
	dir := t.TempDir()
	stage := func(patience int) *rig {
		r := stepping(dir, 99)
		r.cfg.Patience = patience
		return r
	}
	stage(1).mustFit(t)
	longer := stage(5)
	longer.on = stopAt(train.StepDone, 3)
	longer.mustFit(t)
	before := contents(dir)
	assert.Empty(t, stage(1).mustFit(t))
	assert.Equal(t, before, contents(dir))
}

func TestARaisedMaxStepsGoesOnInTheDataUnlessThatHasChanged(t *testing.T) {
	digits := slice(1, 10, 100, 1000, 10000)
	for name, c := range map[string]struct {
		epochs int
		data   train.Loader[batch]
		want   float64
	}{
		"no Epochs":    {0, digits, -1111},
		"one epoch":    {1, digits, -1111},
		"a stream":     {1, streamOf(digits), -1111},
		"changed data": {0, slice(200, 3000, 7), -3211},
	} {
		// The first run ends, or fails in the validation at its end.
		for _, fails := range []bool{false, true} {
			dir := t.TempDir()
			build := func(maxSteps int, data train.Loader[batch]) *rig {
				r := scalar(1, data)
				r.cfg.Epochs, r.cfg.MaxSteps, r.cfg.Checkpoints.Dir, r.cfg.Valid = c.epochs, maxSteps, dir, slice(0)
				return r
			}
			first := build(2, digits)
			if fails {
				first.cfg.Valid = tapped(nil, func(context.Context, int) error { return errBoom })
			}
			require.Equal(t, fails, second(first.fit()) != nil)
			r := build(4, c.data)
			r.mustFit(t)
			assert.Equal(t, c.want, r.w[0], name)
		}
	}
}

func TestAScoreThatIsNotFiniteIsNeverTheBest(t *testing.T) {
	for _, maximize := range []bool{false, true} {
		for _, bad := range []float64{nan, math.Inf(1), math.Inf(-1)} {
			dir := t.TempDir()
			build := func(losses ...float64) *rig {
				r := validating(saving(dir, 0), losses...)
				r.cfg.Monitor.Maximize, r.cfg.Patience = maximize, 3
				return r
			}
			for range 2 {
				err := second(build(bad, bad).fit())
				assert.ErrorIs(t, err, grad.ErrNonFinite)
				assert.ErrorContains(t, err, "no validation had a finite loss")
				assert.NoFileExists(t, bestPath(dir))
				assertFiles(t, dir, 1, 2)
			}
			assert.Len(t, build(bad, bad, 30, 31, bad).mustFit(t), 3)
			assert.Equal(t, map[bool]float64{false: -9, true: -12}[maximize], bestWeight(t, dir))
		}
	}
}

func TestTheBestFileOfAnEarlierRunIsSetAside(t *testing.T) {
	dir := t.TempDir()
	validating(saving(dir, 0), 2, 1).mustFit(t)
	for run := 1; run <= 2; run++ {
		old := must(os.ReadFile(bestPath(dir)))
		for _, path := range must(filepath.Glob(filepath.Join(dir, "checkpoint-*"))) {
			require.NoError(t, os.Remove(path))
		}
		r := validating(saving(dir, 0), float64(5*run))
		r.w[0] = float64(100 * run)
		r.mustFit(t)
		assert.Equal(t, float64(100*run-3), bestWeight(t, dir))
		assert.Equal(t, old, must(os.ReadFile(filepath.Join(dir, fmt.Sprintf("earlier-best-%d.safetensors", run)))))
	}
}

// layered has a weight for each name, which starts at 10 and always gets a
// gradient of 1. The rest is as in fineTuning, with an average and a validation
// whose loss is the epoch.
func layered(dir string, epochs int, names ...string) *rig {
	r := &rig{params: new(grad.Params[float64]), w: slices.Repeat([]float64{10}, len(names))}
	var grads []grad.Grad[float64]
	for i, name := range names {
		grads = append(grads, must(r.params.Add(name, r.w[i:i+1])).Dense([]float64{1}))
	}
	r.replica = func() model {
		return model{train: func(context.Context, batch) (output, error) { return output{Weight: 1, Grads: grads}, nil }}
	}
	r.cfg = config{Schedule: opt.Constant(1), Accumulation: grad.Config{Steps: 2}, Train: slice(0, 0, 0, 0)}
	r.setUp(opt.NewSGD(r.params, opt.SGDConfig{Momentum: 0.5}))
	r.cfg.Checkpoints.Dir = dir
	return averaged(validating(r, []float64{0, 1, 2}[:epochs]...))
}

func TestARunResumesWithNewLayers(t *testing.T) {
	dir := t.TempDir()
	layered(dir, 1, "old").mustFit(t)
	want := []float64{10 - 6.125, 10 - 2.5}

	loaded := layered("", 2, "old", "new.weight")
	require.NoError(t, checkpoint.Load(numbered(dir, 1), state.OptionalNames(loaded.trainer(), func(name string) bool { return strings.HasPrefix(name, "new.") })))
	loaded.mustFit(t)
	assert.Equal(t, want, loaded.w)

	r := layered(dir, 2, "old", "new.weight")
	r.cfg.Checkpoints.NewParams = []string{"ne"}
	err := second(r.fit())
	assert.ErrorIs(t, err, checkpoint.ErrMismatch)
	assert.ErrorContains(t, err, `"new.weight" is new, name it or its layer in Checkpoints.NewParams`)

	for epochs := 2; epochs <= 3; epochs++ { // The setting may stay once the files have the layer.
		r, resized := layered(dir, epochs, "old", "new.weight"), false
		r.cfg.Checkpoints.NewParams = []string{"new"}
		r.cfg.Checkpoints.Resize = func(shapes map[string][]int) error { resized = len(shapes) == 2; return nil }
		r.mustFit(t)
		assert.Equal(t, want, r.w)
		assert.True(t, resized)
		assert.NoError(t, checkpoint.Load(bestPath(dir), r.params), "the best file has the layer, although its score is worse")
		want = []float64{want[0] - 1.9375 - 1.96875, want[1] - 1.75 - 1.875}
	}
}

func TestLayersCanBeAddedInAnOpenWindowAndToAGradientThatIsHeld(t *testing.T) {
	for want, spoil := range map[float64]func(*rig){
		9.5: func(r *rig) { r.on = at(train.BatchDone, 3, returning(errBoom)) },
		10: func(r *rig) {
			r.cfg.Optimizer = flaky{r.cfg.Optimizer, once(2, returning(errBoom))}
			r.cfg.Average = nil
		},
	} {
		dir := t.TempDir()
		first, r := layered(dir, 1, "old"), layered(dir, 1, "new", "old")
		spoil(first)
		require.ErrorIs(t, second(first.fit()), errBoom)
		r.cfg.Checkpoints.NewParams = []string{"new"}
		r.mustFit(t)
		assert.Equal(t, []float64{want, 7.5}, r.w)
	}
}

// countingAverager is an Averager with state, and no optimizer.
type countingAverager struct{ number }

func (c *countingAverager) WithAverage(f func() error) error { return f() }

func TestAnAveragerOfOnesOwnIsSavedWithTheRun(t *testing.T) {
	dir := t.TempDir()
	saving(dir, 1).mustFit(t)
	for epochs, start := range []float64{7, 0} {
		r, average := saving(dir, epochs+2), &countingAverager{number{"count", start}}
		r.cfg.Average = average
		r.mustFit(t)
		assert.Equal(t, 7.0, average.value)
	}
}

func TestFitSavesAfterAPanicUnlessItCameInAStep(t *testing.T) {
	for _, where := range []string{"observer", "schedule", "optimizer"} {
		dir := t.TempDir()
		r, boom := saving(dir, 1), once(3, func() error { panic("boom") })
		want := []string{"Resumed 0/6/2", "StepDone 0/6/3"}
		switch where {
		case "observer":
			r.on, want[0] = at(train.StepDone, 2, func() error { panic("boom") }), "Resumed 0/4/2"
		case "schedule":
			r.cfg.Schedule = func(int) float64 { _ = boom(); return 1 }
		case "optimizer":
			r.cfg.Optimizer, want = flaky{r.cfg.Optimizer, boom}, []string{"StepDone 0/2/1", "StepDone 0/4/2", "StepDone 0/6/3"}
		}
		assert.PanicsWithValue(t, "boom", func() { _, _ = r.fit() })
		r = saving(dir, 1)
		r.mustFit(t)
		assert.Equal(t, want, trace(r.of(train.Resumed, train.StepDone)), where)
	}
}

func TestARunIsNotExtendedOnAScheduleThatHasEnded(t *testing.T) {
	dir := t.TempDir()
	fit := func(maxSteps, length int) error {
		r := stepping(dir, maxSteps)
		r.cfg.Schedule = opt.Cosine(1, 0, length)
		return second(r.fit())
	}
	require.NoError(t, fit(4, 4))
	before := contents(dir)
	assert.ErrorIs(t, fit(8, 4), grad.ErrConfig)
	assert.Equal(t, before, contents(dir))
	assert.NoError(t, fit(4, 4))
	assert.NoError(t, fit(8, 8))
}
