package train_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
)

func numbered(dir string, n int) string {
	return filepath.Join(dir, fmt.Sprintf("checkpoint-%08d.safetensors", n))
}

func assertFiles(t *testing.T, dir string, numbers ...int) {
	t.Helper()
	var want []string
	for _, n := range numbers {
		want = append(want, numbered(dir, n))
	}
	assert.Equal(t, want, must(filepath.Glob(filepath.Join(dir, "checkpoint-*.safetensors"))))
}

func damage(t *testing.T, path string) {
	data := must(os.ReadFile(path))
	data[len(data)-1] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o600))
}

// saving is three steps of −1 an epoch.
func saving(dir string, epochs int) *rig {
	r := scalar(2, slice(1, 1, 1, 1, 1, 1))
	r.cfg.Epochs, r.cfg.Checkpoints.Dir = epochs, dir
	return r
}

func TestFitSavesAfterEachEpochAndEveryEverySteps(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	r := saving(dir, 2)
	r.cfg.Checkpoints.Every = 4
	r.mustFit(t)
	assert.Equal(t, []string{"EpochDone 1/0/3", "Saved 1/0/3", "Saved 1/2/4", "EpochDone 2/0/6", "Saved 2/0/6"}, trace(r.of(train.Saved, train.EpochDone)))
	assert.Equal(t, numbered(dir, 2), r.of(train.Saved)[1].Path)
	assertFiles(t, dir, 1, 2, 3)
	assert.NoFileExists(t, filepath.Join(dir, "best.safetensors"))
}

func TestRunEpochNeitherSavesNorResumes(t *testing.T) {
	dir := t.TempDir()
	saving(dir, 1).mustFit(t)
	r := saving(dir, 1)
	must(r.epoch())
	assert.Len(t, r.of(train.StepDone), 3)
	assertFiles(t, dir, 1)
}

func TestAnInterruptionOrErrStopSavesAndTheSameProgramGoesOn(t *testing.T) {
	for _, byContext := range []bool{true, false} {
		dir := t.TempDir()
		build := func(random *rand.PCG) *rig {
			r := saving(dir, 2)
			r.cfg.Checkpoints.Extra = []state.Part{state.Binary("random", random)}
			return r
		}
		ctx, stop := interrupt(t)
		want := context.Canceled
		if !byContext {
			stop, want = returning(train.ErrStop), nil
		}
		first := build(rand.NewPCG(1, 2))
		first.on = at(train.BatchDone, 9, stop)
		summaries, err := first.trainer().Fit(ctx)
		assert.Equal(t, want, err)
		assert.Len(t, summaries, 1)

		random := rand.NewPCG(0, 0)
		second := build(random)
		second.cfg.StartEpoch = 2
		assert.Equal(t, []train.Summary{{Epoch: 1, Steps: 3, Loss: 1}}, second.mustFit(t))
		assert.Equal(t, []string{"Resumed 1/3/4", "BatchDone 1/4/4"}, trace(second.events[:2]))
		assert.Equal(t, numbered(dir, 2), second.events[0].Path)
		assert.Equal(t, -6.0, second.w[0])
		assert.Equal(t, rand.NewPCG(1, 2), random)
	}
}

func TestAStopSavesNoStateTwice(t *testing.T) {
	dir := t.TempDir()
	for _, kind := range []train.EventKind{train.EpochDone, train.Saved, train.Resumed} {
		r := saving(dir, 9)
		r.on = at(kind, 1, returning(train.ErrStop))
		r.mustFit(t)
	}
	assertFiles(t, dir, 1, 2)
}

func TestAnInterruptionSavesBeforeItWaitsForTheLoader(t *testing.T) {
	ctx, cancel := interrupt(t)
	saved := make(chan struct{})
	r := saving(t.TempDir(), 1)
	r.cfg.Train = tapped(batches(1, 1), func(_ context.Context, i int) error {
		if i == 1 {
			<-saved // and ignore the context
		}
		return nil
	})
	r.on = at(train.BatchDone, 1, cancel)
	r.cfg.Observers = append(r.cfg.Observers, at(train.Saved, 1, func() error { close(saved); return nil }))
	_, err := r.trainer().Fit(ctx)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAFinishedEpochIsSavedEvenIfItsObserverFails(t *testing.T) {
	dir := t.TempDir()
	r := saving(dir, 2)
	r.on = at(train.EpochDone, 1, returning(errBoom))
	summaries, err := r.fit()
	assert.ErrorIs(t, err, errBoom)
	assert.Len(t, summaries, 1)
	assertFiles(t, dir, 1)
}

func TestAFinishedRunResumesToNothingAndCanBeExtended(t *testing.T) {
	dir := t.TempDir()
	saving(dir, 2).mustFit(t)
	again := saving(dir, 2)
	assert.Empty(t, again.mustFit(t))
	assert.Equal(t, []string{"Resumed 2/0/6"}, trace(again.events))
	assert.Equal(t, -6.0, again.w[0])
	assertFiles(t, dir, 1, 2)

	longer := saving(dir, 3)
	assert.Len(t, longer.mustFit(t), 1)
	assert.Equal(t, -9.0, longer.w[0])
}

func TestKeepRemovesOnlyOlderCheckpoints(t *testing.T) {
	dir := t.TempDir()
	others := []string{"notes.txt", "checkpoint-1.safetensors.bak", "checkpoint-00000001.safetensors.copy"}
	for _, name := range others {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	r := validating(saving(dir, 0), 1, 2, 3, 4)
	r.cfg.Checkpoints.Keep = 2
	r.mustFit(t)
	assertFiles(t, dir, 3, 4)
	for _, name := range append(others, "best.safetensors") {
		assert.FileExists(t, filepath.Join(dir, name))
	}
}

func TestPatienceAndTheBestWeightsLastAcrossResumes(t *testing.T) {
	dir, epochs := t.TempDir(), 0
	for range 7 { // the last two have nothing to do
		r := validating(saving(dir, 0), 5, 3, 4, 3, 3.5, 1)
		r.cfg.Patience, r.on = 3, at(train.EpochDone, 1, returning(train.ErrStop))
		epochs += len(r.mustFit(t))
	}
	assert.Equal(t, 5, epochs)
	best := saving("", 1)
	require.NoError(t, checkpoint.Load(filepath.Join(dir, "best.safetensors"), best.params))
	assert.Equal(t, -6.0, best.w[0], "the weights after the second epoch")
}

func TestDamagedFilesAreReportedOnceAndPassedOver(t *testing.T) {
	dir := t.TempDir()
	saving(dir, 3).mustFit(t)
	damage(t, numbered(dir, 3))
	require.NoError(t, os.Truncate(numbered(dir, 2), 0))

	r := saving(dir, 2)
	r.cfg.Checkpoints.Keep, r.on = 2, at(train.Damaged, 1, returning(train.ErrStop))
	r.mustFit(t)
	assertFiles(t, dir, 1, 2, 3)
	r.mustFit(t)
	assert.Equal(t, []string{"Damaged 0/0/0", "Damaged 0/0/0", "Resumed 1/0/3"}, trace(r.events[:3]))
	for i, e := range r.events[:3] {
		assert.Equal(t, numbered(dir, 3-i), e.Path)
	}
	assert.ErrorIs(t, r.events[0].Err, checkpoint.ErrCorrupt)
	assert.Equal(t, -6.0, r.w[0])
	assertFiles(t, dir, 1, 4)
}

func TestFitFailsRatherThanStartAfresh(t *testing.T) {
	dir := t.TempDir()
	saving(dir, 2).mustFit(t)

	other := saving(dir, 3)
	other.cfg.Optimizer = must(opt.NewAdam(other.params, opt.DefaultAdam()))
	_, err := other.fit()
	assert.ErrorIs(t, err, checkpoint.ErrMismatch)
	assert.Empty(t, other.events)
	assert.Zero(t, other.w[0])

	damage(t, numbered(dir, 1))
	damage(t, numbered(dir, 2))
	r := saving(dir, 3)
	for range 2 {
		_, err = r.fit()
		assert.ErrorIs(t, err, checkpoint.ErrCorrupt)
	}
	assert.Equal(t, []string{"Damaged 0/0/0", "Damaged 0/0/0"}, trace(r.events))
	assertFiles(t, dir, 1, 2)
}

func TestAnUnusableDirFailsBeforeAnyTraining(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	r := saving(file, 1)
	_, err := r.fit()
	assert.ErrorContains(t, err, "Checkpoints.Dir")
	assert.Empty(t, r.events)
}

// brittle is a Part whose save or load first asks a function.
type brittle func() error

func (b brittle) State(r *state.Registry) { r.Fail(b()) }

func TestAFailedSaveIsMadeUpByTheNextFit(t *testing.T) {
	dir := t.TempDir()
	r := saving(dir, 1)
	r.cfg.Checkpoints.Extra = []state.Part{brittle(once(1, returning(errBoom)))}
	summaries, err := r.fit()
	assert.ErrorIs(t, err, errBoom)
	assert.Len(t, summaries, 1)
	assertFiles(t, dir)
	assert.Empty(t, r.mustFit(t))
	assertFiles(t, dir, 1)
}

func TestAFailedSaveCannotPassForACleanInterruption(t *testing.T) {
	ctx, cancel := interrupt(t)
	for _, stop := range []func() error{returning(train.ErrStop), cancel} {
		r := saving(t.TempDir(), 1)
		r.cfg.Checkpoints.Extra = []state.Part{brittle(returning(errBoom))}
		r.on = at(train.StepDone, 1, stop)
		_, err := r.trainer().Fit(ctx)
		assert.ErrorIs(t, err, errBoom)
		assert.NotErrorIs(t, err, context.Canceled)
	}
}

// growing has a table that gains a row after each step. Each batch gives
// the first and the last row a gradient of 1, under a momentum of 0.5.
func growing(dir string) (*rig, grad.Param[float64, grad.Dyn]) {
	r := &rig{params: new(grad.Params[float64])}
	table := must(r.params.Add("table", []float64{0}, 1, 1))
	r.replica = func() model {
		return model{train: func(context.Context, batch) (output, error) {
			last := len(table.Data()) - 1
			return output{Weight: 1, Grads: []grad.Grad[float64]{table.Rows([]int{0, last}, []float64{1, 1})}}, nil
		}}
	}
	r.cfg = config{Schedule: opt.Constant(1), Accumulation: grad.Config{Steps: 2}, Train: slice(0, 0, 0, 0, 0, 0)}
	r.setUp(opt.NewSGD(r.params, opt.SGDConfig{Momentum: 0.5})).devices(2)
	r.cfg.Observers = append(r.cfg.Observers, func(e train.Event) error {
		if e.Kind != train.StepDone {
			return nil
		}
		return r.params.Rebind("table", append(slices.Clone(table.Data()), 10))
	})
	r.cfg.Checkpoints = train.Checkpoints{Dir: dir, Every: 1, Resize: func(shapes map[string][]int) error {
		if len(shapes) != 1 {
			return fmt.Errorf("expected only the table, got %v", shapes)
		}
		return r.params.Rebind("table", make([]float64, shapes["table"][0]))
	}}
	return r, table
}

// Row 0 gets 2, 1, 1, so its momentum stays 2. Rows 1 and 2 get 1 once.
var grown = []float64{-6, 9, 9, 10}

func TestATableThatGrewResumesThroughResize(t *testing.T) {
	dir := t.TempDir()
	first, _ := growing(dir)
	first.on = at(train.StepDone, 2, returning(train.ErrStop))
	first.mustFit(t)
	damage(t, numbered(dir, 2)) // its larger table must not reach the hook

	without, _ := growing(dir)
	without.cfg.Checkpoints.Resize = nil
	_, err := without.fit()
	assert.ErrorIs(t, err, checkpoint.ErrMismatch)

	refusing, _ := growing(dir)
	refusing.cfg.Checkpoints.Resize = func(map[string][]int) error { return errBoom }
	_, err = refusing.fit()
	assert.ErrorIs(t, err, errBoom)

	second, table := growing(dir)
	second.mustFit(t)
	assert.Equal(t, []string{"Resumed 0/2/1"}, trace(second.of(train.Resumed)))
	assert.Equal(t, grown, table.Data())
}
