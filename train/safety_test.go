package train_test

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
)

// number is a part that holds one number.
type number struct {
	name  string
	value float64
}

func (n *number) State(r *state.Registry) { state.Scalar(r, n.name, &n.value) }

func bestPath(dir string) string { return filepath.Join(dir, "best.safetensors") }

// weightIn reads the weight of a scalar rig from a file.
func weightIn(t require.TestingT, path string) float64 {
	r := scalar(1, slice())
	require.NoError(t, checkpoint.Load(path, r.params))
	return r.w[0]
}

func bestWeight(t require.TestingT, dir string) float64 { return weightIn(t, bestPath(dir)) }

func TestADivergedRunIsNeitherSavedNorPrunedAndCanBeRestarted(t *testing.T) {
	dir := t.TempDir()
	r := overflowing(dir, 5, 4)
	r.cfg.Checkpoints.Keep = 1
	for range 2 {
		_, err := r.fit()
		assert.ErrorIs(t, err, grad.ErrNonFinite)
		assert.EqualError(t, err, `train: the run has diverged by step 4, and is not saved: "w" holds a NaN or an infinity`)
	}
	assertFiles(t, dir, 3)

	slower := overflowing(dir, 0.5, 4)
	slower.mustFit(t)
	assert.InEpsilon(t, -32e306, slower.w[0], 1e-12)
}

func TestNoCallReturnsFromADivergedRunAsIfAllWereWell(t *testing.T) {
	ctx, cancel := interrupt(t)
	for name, end := range map[string]func(*rig) error{
		"the last step":  func(r *rig) error { r.cfg.Epochs = 4; return second(r.fit()) },
		"the next batch": func(r *rig) error { return second(r.fit()) },
		"ErrStop":        func(r *rig) error { r.on = stopAt(train.StepDone, 4); return second(r.fit()) },
		"RunEpoch": func(r *rig) error {
			for range 3 {
				must(r.epoch())
			}
			return second(r.epoch())
		},
		"an interruption": func(r *rig) error {
			r.on = at(train.StepDone, 4, cancel)
			return second(r.trainer().Fit(ctx))
		},
	} {
		err := end(overflowing("", 5, 9))
		assert.ErrorIs(t, err, grad.ErrNonFinite, name)
		assert.NotErrorIs(t, err, context.Canceled, name)
		assert.ErrorContains(t, err, `"w" holds`, name)
	}
	dir := t.TempDir()
	jobOf(overflowing(dir, 5, 4), overflowing("", 5, 4)).mustFail(t, grad.ErrNonFinite, `"w" holds`)
	assertFiles(t, dir, 1, 2, 3)
}

func second[T any](_ T, err error) error { return err }

// withState is an optimizer with one more part.
type withState struct {
	opt.Optimizer[float64]
	part state.Part
}

func (w withState) State(r *state.Registry) { w.Optimizer.State(r); w.part.State(r) }

func TestAnOptimizersStateMustBeFiniteToo(t *testing.T) {
	dir, moment := t.TempDir(), &number{name: "state.w.moment"}
	r := validating(saving(dir, 0), 2, 1)
	r.cfg.Optimizer, r.on = withState{r.cfg.Optimizer, moment}, at(train.StepDone, 4, func() error { moment.value = nan; return nil })
	assert.ErrorContains(t, second(r.fit()), `"state.w.moment" holds`)
	assertFiles(t, dir, 1)
	assert.Equal(t, -3.0, bestWeight(t, dir))
}

func TestWhatIsNotTrainedMayHoldInfinities(t *testing.T) {
	dir := t.TempDir()
	for epochs := range 2 {
		r := scalar(1, slice(1))
		var params grad.Params[float64]
		w := must(params.Add("w", r.w))
		must(params.Add("frozen", []float64{math.Inf(1)}))
		must(params.Add("mask", []float64{math.Inf(-1)})) // in the optimizer, but it gets no gradient
		r.cfg.Optimizer = must(opt.NewAdam(params.Select(func(p grad.Param[float64, grad.Dyn]) bool { return p.Name() != "frozen" }), opt.DefaultAdam()))
		r.cfg.Optimizer = must(opt.NewEMA(r.cfg.Optimizer, opt.EMAConfig{Decay: 0.5}))
		r.cfg.Devices[0] = train.Func(func(context.Context, batch) (output, error) {
			return output{Weight: 1, Grads: []grad.Grad[float64]{w.Dense([]float64{1})}}, nil
		})
		r.cfg.Epochs, r.cfg.Checkpoints = epochs+1, train.Checkpoints{Dir: dir, Extra: []state.Part{&number{"extra", nan}}}
		assert.Len(t, r.mustFit(t), 1)
		assert.Empty(t, r.of(train.Damaged))
	}
}

func TestARollbackDoesNotReplaceTheBestFileWithAWorseOne(t *testing.T) {
	dir := t.TempDir()
	validating(saving(dir, 0), 5, 4, 1, 6).mustFit(t)
	back := validating(saving(dir, 0), 5, 4, 3, 3.5)
	back.cfg.Schedule = opt.Constant(10)
	require.NoError(t, checkpoint.Load(numbered(dir, 2), back.trainer()))
	back.mustFit(t)
	assert.Equal(t, -9.0, bestWeight(t, dir))
}

func TestAFolderInWhichAnythingWasValidatedHasABestFile(t *testing.T) {
	old := t.TempDir()
	validating(saving(old, 0), 1).mustFit(t)
	for name, spoil := range map[string]func(dir string){
		"missing": func(dir string) { require.NoError(t, os.Remove(bestPath(dir))) },
		"damaged": func(dir string) { damage(t, bestPath(dir)) },
	} {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(old)))
		spoil(dir)
		validating(saving(dir, 0), 1, 4, 3, 3.5).mustFit(t)
		assert.Equal(t, -9.0, bestWeight(t, dir), name)
	}
}

func TestTheBestFileHoldsWhatEarnedItsScore(t *testing.T) {
	dir, mean := t.TempDir(), &number{name: "mean"}
	r := validating(saving(dir, 0), 1, 2, 3)
	r.cfg.Checkpoints.Extra = []state.Part{mean}
	r.before = func(context.Context, int, int) error { mean.value++; return nil }
	r.on = at(train.EpochDone, 1, func() error { r.w[0] = 100; return nil })
	r.mustFit(t)
	require.NoError(t, checkpoint.Load(bestPath(dir), mean))
	assert.Equal(t, 6.0, mean.value)
	assert.Equal(t, -3.0, bestWeight(t, dir))
}

func TestFitWritesTheBestFileThatRunEpochEarned(t *testing.T) {
	dir := t.TempDir()
	r := validating(saving(dir, 0), 1, 2)
	must(r.epoch())
	r.mustFit(t)
	assert.Equal(t, -3.0, bestWeight(t, dir))
}

func TestASecondFitOnAFolderFailsAtOnce(t *testing.T) {
	if runtime.GOOS == "js" {
		t.Skip("there are no locks")
	}
	dir := t.TempDir()
	first, other := saving(dir, 2), saving(dir, 3)
	first.on = at(train.Saved, 1, func() error {
		assert.ErrorContains(t, second(other.fit()), "another run is using it")
		jobOf(saving(dir, 3), saving("", 3)).mustFail(t, nil, "another run is using it")
		panic("boom")
	})
	assert.Panics(t, func() { _, _ = first.fit() })
	assert.Empty(t, other.events)
	assert.Len(t, other.mustFit(t), 2, "the lock ends with the call")
}

func TestANameWithNoFileBehindItIsDamaged(t *testing.T) {
	dir := t.TempDir()
	saving(dir, 1).mustFit(t)
	require.NoError(t, os.MkdirAll(filepath.Join(numbered(dir, 2), "notes"), 0o777))
	require.NoError(t, os.Symlink("nowhere", numbered(dir, 3)))
	require.NoError(t, os.Symlink(numbered(dir, 4), numbered(dir, 4)))
	r := saving(dir, 2)
	r.cfg.Checkpoints.Keep = 2
	r.mustFit(t)
	assert.Equal(t, []string{"Damaged 0/0/0", "Damaged 0/0/0", "Damaged 0/0/0", "Resumed 1/0/3"}, trace(r.events[:4]))
	assertFiles(t, dir, 1, 2, 5)
}

func TestAFolderThatCannotBeSavedToIsFoundBeforeTheFirstBatch(t *testing.T) {
	blocked := t.TempDir()
	require.NoError(t, os.Mkdir(bestPath(blocked), 0o777))
	dirs := []string{blocked}
	if runtime.GOOS == "linux" {
		dirs = append(dirs, "/proc/self/fdinfo") // not even root can create a file there
	}
	for _, dir := range dirs {
		for _, loaded := range []bool{false, true} {
			r := saving(dir, 1)
			if loaded {
				saving("", 1).handOver(t, t.TempDir(), r)
			}
			assert.ErrorContains(t, second(r.fit()), "Checkpoints.Dir")
			assert.Empty(t, r.events)
		}
	}
}

func TestAFolderBehindALinkAndTwoDotsIsOnePlace(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(root, "a", "b"), 0o777))
	require.NoError(t, os.Symlink(filepath.Join(root, "a", "b"), filepath.Join(root, "link")))
	for epochs := range 2 {
		assert.Len(t, validating(saving(root+"/link/../run", 0), make([]float64, epochs+1)...).mustFit(t), 1)
	}
	assertFiles(t, filepath.Join(root, "a", "run"), 1, 2)
	assert.FileExists(t, bestPath(filepath.Join(root, "a", "run")))
	assert.NoDirExists(t, filepath.Join(root, "run"))
}

// The validation loss is |w − 5|, so any file's score can be told from its weight.
func TestAFolderKeepsAFiniteCheckpointAndItsBestFileNeverGetsWorse(t *testing.T) {
	root := t.TempDir()
	check(t, 40, func(t *rapid.T) {
		dir := must(os.MkdirTemp(root, ""))
		hadCheckpoint, bestSeen := false, math.Inf(1)
		for range rapid.IntRange(2, 4).Draw(t, "runs") {
			files := must(filepath.Glob(filepath.Join(dir, "checkpoint-*")))
			if len(files) == 0 {
				bestSeen = math.Inf(1) // The run is a new one.
			}
			r := scalar(1, slice(rapid.SliceOfN(rapid.SampledFrom([]float64{-4, -3, -2, 2, 3, nan}), 2, 2).Draw(t, "gradients")...))
			r.cfg.Devices[0] = model{r.cfg.Devices[0].TrainStep, func(context.Context, batch) (output, error) {
				return output{Weight: 1, Loss: math.Abs(r.w[0] - 5)}, nil
			}}
			r.cfg.Valid, r.cfg.ValidEvery, r.cfg.Epochs, r.cfg.MaxSkips = slice(0), rapid.IntRange(0, 2).Draw(t, "ValidEvery"), 100, 100
			r.cfg.Checkpoints = train.Checkpoints{Dir: dir, Every: rapid.IntRange(0, 2).Draw(t, "Every"), Keep: rapid.IntRange(0, 2).Draw(t, "Keep")}
			diverge, left := rapid.IntRange(0, 3).Draw(t, "diverging step"), rapid.IntRange(1, 14).Draw(t, "events")
			r.cfg.Schedule = func(int) float64 {
				if diverge--; diverge == 0 {
					return math.MaxFloat64
				}
				return 1
			}
			ending := rapid.SampledFrom([]error{train.ErrStop, errBoom}).Draw(t, "ending")
			r.on = func(e train.Event) error {
				if e.Validated {
					bestSeen = min(bestSeen, e.Summary.ValidLoss)
				}
				if left--; left <= 0 {
					return ending
				}
				return nil
			}
			if len(files) > 0 && rapid.Bool().Draw(t, "roll back") {
				require.NoError(t, checkpoint.Load(rapid.SampledFrom(files).Draw(t, "to"), r.trainer()))
			}
			if err := second(r.fit()); !errors.Is(err, errBoom) {
				require.Equal(t, math.IsInf(r.w[0], 0), errors.Is(err, grad.ErrNonFinite), "%v", err)
			}

			files = must(filepath.Glob(filepath.Join(dir, "checkpoint-*")))
			hadCheckpoint = hadCheckpoint || len(r.of(train.Saved)) > 0
			require.Equal(t, hadCheckpoint, len(files) > 0)
			for _, path := range files {
				require.Less(t, math.Abs(weightIn(t, path)), 1e3)
			}
			if !math.IsInf(bestSeen, 0) {
				require.Equal(t, bestSeen, math.Abs(bestWeight(t, dir)-5))
			}
		}
	})
}
