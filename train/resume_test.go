package train_test

import (
	"context"
	"fmt"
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

type itemLoader = train.Loader[[]int]

// counting trains on data for two epochs, and counts how often it sees each item.
func counting(dir string, data itemLoader, seen map[int]int) train.Config[float64, []int] {
	return train.Config[float64, []int]{
		Devices: []train.Model[float64, []int]{train.Func(func(_ context.Context, items []int) (output, error) {
			for _, item := range items {
				seen[item]++
			}
			return output{Weight: 1}, nil
		})},
		Optimizer: scalar(1, nil).cfg.Optimizer, Schedule: opt.Constant(1), Train: data, Epochs: 2, Checkpoints: train.Checkpoints{Dir: dir},
	}
}

// ownLoader hides a loader's kind, but not its length.
type ownLoader struct{ itemLoader }

var sixteen = []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}

func chunks(size int) itemLoader { return train.Slice(slices.Collect(slices.Chunk(sixteen, size))) }

func TestTheDataCanChangeOnlyBetweenEpochs(t *testing.T) {
	fours, stream := train.Shuffled(sixteen, 4, 1), train.Stream(chunks(2).Batches)
	for name, loaders := range map[string][2]itemLoader{
		"batch size":               {fours, train.Shuffled(sixteen, 2, 1)},
		"batch size, same length":  {fours, train.Shuffled(sixteen, 5, 1)},
		"items, same length":       {fours, train.Shuffled(sixteen[1:], 4, 1)},
		"seed":                     {fours, train.Shuffled(sixteen, 4, 2)},
		"no longer shuffled":       {fours, chunks(4)},
		"Slice":                    {chunks(4), chunks(2)},
		"a loader with a Len":      {ownLoader{chunks(4)}, ownLoader{chunks(2)}},
		"another shard":            {train.Shard(chunks(2), 0, 2), train.Shard(chunks(2), 1, 2)},
		"another stream's shard":   {train.Shard(stream, 0, 2), train.Shard(stream, 0, 3)},
		"another shard of a shard": {train.Shard(train.Shard(chunks(1), 0, 2), 1, 2), train.Shard(train.Shard(chunks(1), 1, 2), 0, 2)},
	} {
		for kind, want := range map[train.EventKind]error{train.BatchDone: checkpoint.ErrMismatch, train.EpochStarted: nil} {
			dir, seen := t.TempDir(), map[int]int{}
			cfg := counting(dir, loaders[0], map[int]int{})
			cfg.Observers = []train.Observer{stopAt(kind, 2)}
			must(must(train.New(cfg)).Fit(t.Context()))
			err := second(must(train.New(counting(dir, loaders[1], seen))).Fit(t.Context()))
			assert.ErrorIs(t, err, want, name)
			assert.Equal(t, want == nil, len(seen) > 0, name)
		}
	}
}

func TestOneRanksChangedDataFailsTheWholeJob(t *testing.T) {
	dir := t.TempDir()
	first := jobOf(saving(dir, 1), saving("", 1))
	first.rigs[0].on = stopAt(train.StepDone, 1)
	first.mustFit(t)
	changed := jobOf(saving(dir, 1), scalar(2, slice(1, 1, 1)))
	for range 2 {
		changed.mustFail(t, checkpoint.ErrMismatch, "on 6 batches, and Config.Train now has 3 batches")
	}
}

func TestShardsThatRepeatOrDropBatchesAreRefusedOnAllRanks(t *testing.T) {
	six := slice(1, 1, 1, 1, 1, 1)
	for message, loaders := range map[string][2]train.Loader[batch]{
		"would be repeated":   {train.Shard(six, 0, 2), train.Shard(six, 0, 2)},
		"shard 0 of 3 of 6":   {train.Shard(six, 0, 3), train.Shard(six, 1, 3)},
		"the same data":       {train.Shard(six, 0, 2), train.Shard(slice(1, 1, 1), 1, 2)},
		"1 of 2 of a stream,": {train.Shard(streamOf(six), 1, 2), train.Shard(six, 1, 2)},
	} {
		training := jobOf(scalar(1, loaders[0]), scalar(1, loaders[1]))
		training.mustFail(t, grad.ErrConfig, message)
		assert.Empty(t, training.rigs[0].events)

		validation := jobOf(scalar(1, six), scalar(1, six))
		validation.rigs[0].cfg.Valid, validation.rigs[1].cfg.Valid = loaders[0], loaders[1]
		validation.mustFail(t, checkpoint.ErrMismatch, "validation data")
	}
}

// The head's momentum goes on with 1, 1.5, 1.75 and 1.875, and the body's starts at 1.
var unfrozen = []float64{-6.125, -2.5}

func TestAResumeGivesNewlyTrainedParametersFreshState(t *testing.T) {
	for _, processes := range []int{1, 2} {
		dir := t.TempDir()
		build := func(epochs int, trained ...string) *job {
			return jobOf([]*rig{fineTuning(dir, epochs, trained...), fineTuning("", epochs, trained...)}[:processes]...)
		}
		build(1, "head").mustFit(t)
		assert.Equal(t, unfrozen, build(2, "head", "body.0").mustFit(t).rigs[0].w)
	}

	dir := t.TempDir()
	fineTuning(dir, 1, "head").mustFit(t)
	swapped := fineTuning(dir, 2, "body.0")
	swapped.mustFit(t)
	assert.Equal(t, []float64{-2.5, -2.5}, swapped.w)
}

func TestParametersCanBeUnfrozenInAnOpenWindowAndUnderWrappers(t *testing.T) {
	dir := t.TempDir()
	build := func(trained ...string) *rig {
		r := fineTuning(dir, 1, trained...)
		r.cfg.Optimizer = must(opt.NewSparse(r.cfg.Optimizer, opt.SparseConfig{KeepTop: 1}))
		return r
	}
	first := build("head")
	first.on = stopAt(train.BatchDone, 3)
	first.mustFit(t)
	both := build("head", "body.0")
	both.mustFit(t)
	assert.Equal(t, []float64{-2.5, -0.5}, both.w, "the body has a gradient from one batch of two")
}

func TestOtherMissingStateIsStillRefused(t *testing.T) {
	for name, dir := range map[string]string{"today": t.TempDir(), "released": released(t, "head")} {
		fineTuning(dir, 1, "head").mustFit(t)
		path := numbered(dir, 1)

		r := fineTuning(dir, 2, "head", "body.0")
		assert.ErrorIs(t, checkpoint.Load(path, r.params, r.cfg.Optimizer), checkpoint.ErrMismatch, name)
		r.cfg.Optimizer = withState{r.cfg.Optimizer, &number{name: "state.head.more"}}
		assert.ErrorContains(t, second(r.fit()), `"state.head.more" is not in the file`, name)
		assert.Equal(t, []float64{0, 0}, r.w, name)

		ran := fineTuning("", 2, "head", "body.0")
		must(ran.epoch())
		assert.ErrorIs(t, checkpoint.Load(path, ran.trainer()), checkpoint.ErrMismatch, "its moments are no longer fresh")
	}
}

func TestAnExtraPartCanBeAddedWhereItIsMarkedAsOptional(t *testing.T) {
	dir := t.TempDir()
	saving(dir, 1).mustFit(t)
	run := func(epochs int, part state.Part) error {
		r := saving(dir, epochs)
		r.cfg.Checkpoints.Extra = []state.Part{part}
		return second(r.fit())
	}
	assert.ErrorIs(t, run(2, &number{"new", 7}), checkpoint.ErrMismatch)
	require.NoError(t, run(2, state.Optional(&number{"new", 7})))
	later := &number{"new", 0}
	require.NoError(t, run(3, state.Optional(later)))
	assert.Equal(t, 7.0, later.value)
}

func TestEachProcessGetsItsOwnPerRankBack(t *testing.T) {
	// Each model counts its batches, from its own start.
	build := func(dir string, processes int) (*job, []*number) {
		var rigs []*rig
		var counts []*number
		for rank := range processes {
			r, count := saving([]string{dir, "", ""}[rank], 2), &number{"count", float64(100 * rank)}
			r.before = func(context.Context, int, int) error { count.value++; return nil }
			r.cfg.Checkpoints.PerRank, r.cfg.Checkpoints.Every = []state.Part{count}, 4
			rigs, counts = append(rigs, r), append(counts, count)
		}
		return jobOf(rigs...), counts
	}
	for _, processes := range []int{1, 3} {
		for _, stop := range []train.Observer{stopAt(train.BatchDone, 3), stopAt(train.StepDone, 4), stopAt(train.EpochDone, 1), at(train.BatchDone, 10, returning(errBoom))} {
			dir := t.TempDir()
			first, _ := build(dir, processes)
			first.rigs[processes-1].on = stop
			first.fit()
			resumed, counts := build(dir, processes)
			resumed.mustFit(t)
			require.Len(t, resumed.rigs[processes-1].of(train.Resumed), 1)
			for rank, count := range counts {
				assert.Equal(t, float64(100*rank+12), count.value)
			}
			stored := &number{name: fmt.Sprintf("gradfold.rank.%d.count", processes-1)}
			require.NoError(t, checkpoint.Load(slices.Max(must(filepath.Glob(dir+"/checkpoint-*"))), stored))
			assert.Equal(t, counts[processes-1].value, stored.value)
		}
	}

	dir := t.TempDir()
	two, _ := build(dir, 2)
	two.mustFit(t)
	for processes, message := range map[int]string{1: "PerRank of 2 processes", 3: "gradfold.rank.2.count"} {
		other, _ := build(dir, processes)
		other.mustFail(t, checkpoint.ErrMismatch, message)
	}
}
