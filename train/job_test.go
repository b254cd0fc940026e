package train_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective/collectivetest"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
)

type member = collectivetest.Member

// job is a rig for each rank.
type job struct {
	rigs      []*rig
	members   []*member
	contexts  map[int]context.Context // of the next fit, for ranks that need one
	summaries [][]train.Summary       // of all fits so far
}

func jobOf(rigs ...*rig) *job {
	j := &job{rigs, collectivetest.Group(len(rigs)), map[int]context.Context{}, make([][]train.Summary, len(rigs))}
	for rank, r := range rigs {
		r.cfg.Collective = j.members[rank]
	}
	return j
}

// networks deals data to n ranks. Only rank 0 is told of dir.
func networks(n int, acc grad.Config, data []batch, dir string) *job {
	rigs := make([]*rig, n)
	for rank := range rigs {
		rigs[rank] = network(acc, train.Shard(train.Slice(data), rank, n))
		rigs[rank].cfg.Valid = train.Shard(rigs[rank].cfg.Valid, rank, n)
	}
	rigs[0].cfg.Checkpoints.Dir = dir
	return jobOf(rigs...)
}

var errPanic = errors.New("the call panicked")

func (j *job) fit() []error {
	defer clear(j.contexts)
	return collectivetest.Run(j.members, func(m *member) (err error) {
		defer func() {
			if v := recover(); v != nil {
				err = fmt.Errorf("%w: %v", errPanic, v)
			}
		}()
		ctx, ok := j.contexts[m.Rank()]
		if !ok {
			ctx = context.Background()
		}
		summaries, err := j.rigs[m.Rank()].trainer().Fit(ctx)
		j.summaries[m.Rank()] = append(j.summaries[m.Rank()], summaries...)
		return err
	})
}

// each calls f on all ranks at once.
func (j *job) each(f func(*rig) error) error {
	return errors.Join(collectivetest.Run(j.members, func(m *member) error { return f(j.rigs[m.Rank()]) })...)
}

func (j *job) mustFit(t require.TestingT) *job {
	require.NoError(t, errors.Join(j.fit()...))
	for rank, r := range j.rigs {
		require.Equal(t, j.rigs[0].w, r.w, "rank %d", rank)
		require.Equal(t, text(j.summaries[0]...), text(j.summaries[rank]...), "rank %d", rank)
	}
	return j
}

func (j *job) mustFail(t *testing.T, target error, message string) {
	t.Helper()
	for rank, err := range j.fit() {
		if target != nil {
			assert.ErrorIs(t, err, target, "rank %d", rank)
		}
		assert.ErrorContains(t, err, message, "rank %d", rank)
	}
}

func TestAJobWeighsAllRanksBatchesAsOneProcessWould(t *testing.T) {
	// Windows of {8×1, 4×3 | 10×4 | nothing} and {2×1 | nothing | nothing}.
	j := jobOf(scalar(2, train.Slice([]batch{{8, 1}, {4, 3}, {2, 1}})), scalar(2, train.Slice([]batch{{10, 4}})), scalar(2, slice()))
	j.rigs[0].cfg.Valid, j.rigs[2].cfg.Valid = slice(), train.Slice([]batch{{1, 1}, {6, 4}})
	j.rigs[0].w[0], j.rigs[1].w[0] = 100, -7
	j.mustFit(t)
	assert.Equal(t, 100-7.5-2, j.rigs[2].w[0], "from the weights of rank 0")
	assert.Equal(t, []train.Summary{{Steps: 2, Loss: 62.0 / 9, ValidLoss: 5}}, j.summaries[0])
	assert.Equal(t, 7.5, j.rigs[2].of(train.StepDone)[0].Loss)
}

func TestAJobOfOneIsAPlainRun(t *testing.T) {
	want := network(windows["Steps"], train.Slice(uneven(9, 1)))
	want.mustFit(t)
	j := networks(1, windows["Steps"], uneven(9, 1), "").mustFit(t)
	assert.Equal(t, story(want), story(j.rigs[0]))
}

func TestAJobWithoutAnyDataFailsOnAllRanks(t *testing.T) {
	jobOf(scalar(1, slice()), scalar(1, slice())).mustFail(t, grad.ErrEmpty, "no batches")
}

func TestAJobCommunicatesPerWindowAndNotPerMicroBatch(t *testing.T) {
	exchanges := func(k, windows int) int {
		data := slice(make([]float64, k*windows)...)
		return jobOf(scalar(k, data), scalar(k, data)).mustFit(t).members[0].Exchanges()
	}
	assert.Equal(t, exchanges(1, 2), exchanges(50, 2))
	assert.Less(t, exchanges(1, 2), exchanges(1, 3))
}

func TestANaNOnOneRankIsASkipForAll(t *testing.T) {
	for policy, want := range map[grad.NonFinite]train.Summary{
		grad.SkipWindow: {Steps: 1, Skipped: 1, Loss: 3},
		grad.SkipBatch:  {Steps: 2, Skipped: 1, Loss: 7.0 / 3}, // (1+4)/2, and then 2
	} {
		build := func(maxSkips int) *job {
			j := jobOf(scalar(1, slice(1, 2)), scalar(1, slice(nan, 4)))
			for _, r := range j.rigs {
				r.cfg.Accumulation.NonFinite, r.cfg.MaxSkips = policy, maxSkips
			}
			return j
		}
		assert.Equal(t, []train.Summary{want}, build(1).mustFit(t).summaries[0])
		build(0).mustFail(t, grad.ErrNonFinite, "MaxSkips is 0")
	}
}

func TestAFailureOnOneRankEndsTheCallOnAllAndLosesNothing(t *testing.T) {
	acc, data := grad.Config{Steps: 2}, uneven(11, 3)
	build := func() *job {
		j := networks(2, acc, data, "")
		for _, r := range j.rigs {
			r.devices(2).cfg.Valid = slice(0.1, 0.5)
		}
		return j
	}
	want := build().mustFit(t)
	for name, inject := range faults {
		for _, variant := range variants(4) {
			culprit, panics := variant&1, variant&2 != 0
			t.Run(fmt.Sprintf("%s/rank=%d,panics=%t", name, culprit, panics), func(t *testing.T) {
				var share []batch
				for i := culprit; i < len(data); i += 2 {
					share = append(share, data[i])
				}
				j, fail, mine := build(), returning(errBoom), faultError(name)
				if panics {
					fail, mine = func() error { panic("boom") }, errPanic
				}
				inject(j.rigs[culprit], share, fail)
				errs := j.fit()
				require.ErrorIs(t, errs[culprit], mine)
				require.ErrorContains(t, errs[1-culprit], fmt.Sprintf("rank %d: ", culprit))
				require.NotErrorIs(t, errs[1-culprit], errPanic)

				require.NoError(t, errors.Join(j.fit()...))
				for rank, r := range j.rigs {
					assert.Equal(t, want.rigs[rank].w, r.w)
					assert.Equal(t, story(want.rigs[rank]), story(r))
				}
			})
		}
	}
	goleak.VerifyNone(t)
}

func TestAnInterruptionOnOneRankTakesEffectAtTheNextStep(t *testing.T) {
	ctx, cancel := interrupt(t)
	dir, ones := t.TempDir(), streamOf(slice(1, 1, 1, 1, 1, 1, 1, 1, 1))
	j := jobOf(scalar(3, ones), scalar(3, ones))
	j.contexts[1], j.rigs[1].on, j.rigs[0].cfg.Checkpoints.Dir = ctx, at(train.BatchDone, 4, cancel), dir
	j.mustFail(t, context.Canceled, "canceled")
	for _, r := range j.rigs {
		assert.Equal(t, [3]int{0, 6, 2}, r.position())
	}
	assertFiles(t, dir, 1)
}

func TestALoaderThatIsBlockedWhenItsRankIsInterruptedHangsNobody(t *testing.T) {
	ctx, cancel := interrupt(t)
	dir := t.TempDir()
	build := func(second train.Loader[batch]) *job {
		j := jobOf(scalar(2, slice(1, 1, 3, 3)), scalar(2, second))
		j.rigs[0].cfg.Checkpoints.Dir = dir
		return j
	}
	first := build(tapped(batches(1, 1, 5, 9), func(ctx context.Context, i int) error {
		if i == 3 {
			<-ctx.Done()
			return errQuiet
		}
		return nil
	}))
	first.contexts[1], first.rigs[1].on = ctx, at(train.BatchDone, 3, cancel)
	first.mustFail(t, context.Canceled, "canceled")

	second := build(slice(1, 1, 5, 9)).mustFit(t)
	assert.Equal(t, -6.0, second.rigs[0].w[0])
	assert.Equal(t, []string{"Resumed 0/2/1", "BatchDone 0/4/1"}, trace(second.rigs[1].events[:2]))
}

func TestAJobThatIsStoppedAtAnyEventOfAnyRankResumesToTheSameBits(t *testing.T) {
	root := t.TempDir()
	check(t, 40, func(t *rapid.T) {
		n, acc, data := rapid.IntRange(2, 4).Draw(t, "ranks"), drawWindow(t), drawData(t)
		want := networks(n, acc, data, "").mustFit(t)

		dir := must(os.MkdirTemp(root, ""))
		first := networks(n, acc, data, dir)
		rank, bySignal := rapid.IntRange(0, n-1).Draw(t, "rank"), rapid.Bool().Draw(t, "by signal")
		left := rapid.IntRange(1, len(want.rigs[rank].events)).Draw(t, "stop")
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		first.contexts[rank] = ctx
		first.rigs[rank].devices(rapid.IntRange(1, 3).Draw(t, "devices")).on = func(train.Event) error {
			if left--; left != 0 {
				return nil
			}
			if !bySignal {
				return train.ErrStop
			}
			cancel()
			return nil
		}
		errs := first.fit()
		for _, err := range errs {
			require.Equal(t, errs[0] == nil, err == nil)
			require.True(t, err == nil || bySignal && errors.Is(err, context.Canceled), "%v", err)
		}

		second := networks(n, acc, data, dir).mustFit(t)
		assert.Equal(t, want.rigs[0].w, second.rigs[0].w)
		for rank := range n {
			assert.Equal(t, text(want.summaries[0]...), text(slices.Concat(first.summaries[rank], second.summaries[rank])...))
			assert.Equal(t, story(want.rigs[rank]), story(first.rigs[rank], second.rigs[rank]))
		}
	})
}

func TestAJobThatBreaksAnywhereEndsAndRestartsToTheSameBits(t *testing.T) {
	acc, data := grad.Config{Steps: 2}, uneven(7, 4)
	build := func(dir string) *job {
		j := networks(2, acc, data, dir)
		j.rigs[0].cfg.Checkpoints.Every = 1
		return j
	}
	want := build(t.TempDir()).mustFit(t)
	stride := 7
	if testing.Short() {
		stride = 61
	}
	for n := 0; n < want.members[1].Exchanges(); n += stride {
		dir := t.TempDir()
		j := build(dir)
		j.members[1].FailAfter(n)
		j.mustFail(t, collectivetest.ErrBroken, "communicating")
		assert.Equal(t, want.rigs[0].w, build(dir).mustFit(t).rigs[0].w, "after %d exchanges", n)
	}
}

func TestOnlyRankZeroTouchesFiles(t *testing.T) {
	dir, unused := t.TempDir(), filepath.Join(t.TempDir(), "unused")
	randoms := []*rand.PCG{rand.NewPCG(1, 2), rand.NewPCG(3, 4)}
	build := func(epochs int) *job {
		j := jobOf(validating(saving(dir, 0), make([]float64, epochs)...), validating(saving(unused, 0), make([]float64, epochs)...))
		for rank, r := range j.rigs {
			r.cfg.Checkpoints.Extra = []state.Part{state.Binary("random", randoms[rank])}
		}
		return j
	}
	first := build(2).mustFit(t)
	assert.Equal(t, rand.NewPCG(3, 4), randoms[1], "a fresh start leaves Extra alone")
	assert.Empty(t, first.rigs[1].of(train.Saved))
	damage(t, numbered(dir, 2))

	second := build(3).mustFit(t)
	assert.Equal(t, -9.0, second.rigs[1].w[0])
	assert.Equal(t, []string{"Resumed 1/0/3"}, trace(second.rigs[1].of(train.Resumed, train.Damaged)))
	assert.Equal(t, rand.NewPCG(1, 2), randoms[1])
	assert.NoDirExists(t, unused)
}

func TestAFailureToSaveOrResumeIsAgreedByAll(t *testing.T) {
	dir := t.TempDir()
	build := func() *job { return jobOf(saving(dir, 1), saving("", 1)) }
	for _, on := range []train.Observer{nil, at(train.BatchDone, 1, returning(train.ErrStop))} {
		j := build()
		j.rigs[0].cfg.Checkpoints.Extra, j.rigs[1].on = []state.Part{brittle(returning(errBoom))}, on
		j.mustFail(t, nil, "boom")
	}

	build().mustFit(t)
	for culprit := range 2 {
		j := build()
		j.rigs[culprit].cfg.Checkpoints.Extra = []state.Part{brittle(returning(errBoom))}
		j.mustFail(t, checkpoint.ErrMismatch, "boom")
	}
	damage(t, numbered(dir, 1))
	build().mustFail(t, checkpoint.ErrCorrupt, "no checkpoint")
}

func TestTheNumberOfRanksCanChangeOnlyBetweenEpochs(t *testing.T) {
	build := func(n int, dir string) *job {
		rigs := make([]*rig, n)
		for rank := range rigs {
			rigs[rank] = saving(dir, 2)
			rigs[rank].cfg.Train = train.Shard(slice(slices.Repeat([]float64{1}, 12)...), rank, n)
		}
		return jobOf(rigs...)
	}
	for _, sizes := range [][2]int{{2, 3}, {3, 1}, {1, 2}} {
		before, after := sizes[0], sizes[1]
		dir := t.TempDir()
		j := build(before, dir)
		j.rigs[0].on = at(train.EpochDone, 1, returning(train.ErrStop))
		j.mustFit(t)
		assert.Equal(t, float64(-6/before-6/after), build(after, dir).mustFit(t).rigs[0].w[0])

		dir = t.TempDir()
		j = build(before, dir)
		j.rigs[0].on = at(train.StepDone, 1, returning(train.ErrStop))
		j.mustFit(t)
		build(after, dir).mustFail(t, checkpoint.ErrMismatch, fmt.Sprintf("middle of epoch 0 by %d processes, and this job has %d", before, after))
	}
}

func TestWhatRankZeroLoadsByHandReachesAll(t *testing.T) {
	acc, data := grad.Config{Steps: 2}, uneven(11, 5)
	want := networks(3, acc, data, "").mustFit(t)
	first, second := networks(3, acc, data, ""), networks(3, acc, data, "")
	first.rigs[1].on = at(train.BatchDone, 3, returning(train.ErrStop))
	first.mustFit(t).rigs[0].handOver(t, t.TempDir(), second.rigs[0])
	second.mustFit(t)
	assert.Equal(t, want.rigs[2].w, second.rigs[2].w)
	assert.Equal(t, story(want.rigs[2]), story(first.rigs[2], second.rigs[2]))
}

func TestAJobsGrownTableResumesOnEveryRank(t *testing.T) {
	dir := t.TempDir()
	build := func() (*job, grad.Param[float64, grad.Dyn]) {
		first, _ := growing(dir)
		second, table := growing("")
		return jobOf(first, second), table
	}
	j, _ := build()
	j.rigs[1].on = at(train.StepDone, 2, returning(train.ErrStop))
	j.mustFit(t)
	j, table := build()
	j.mustFit(t)
	assert.Equal(t, grown, table.Data())
}

func TestRanksThatDifferFailTogetherBeforeAnyStep(t *testing.T) {
	withParams := func(shapes ...int) func(*rig) {
		return func(r *rig) {
			var ps grad.Params[float64]
			for i, n := range shapes {
				must(ps.Add([]string{"w", "extra"}[i], make([]float64, n)))
			}
			r.cfg.Optimizer = must(opt.NewSGD(&ps, opt.SGDConfig{}))
		}
	}
	for message, c := range map[string]struct {
		target error
		change func(*rig)
	}{
		`"w" of shape [2]`:     {grad.ErrParam, withParams(2)},
		`"extra"`:              {grad.ErrParam, withParams(1, 1)},
		"Epochs 2":             {grad.ErrConfig, func(r *rig) { r.cfg.Epochs = 2 }},
		"MaxNorm 3":            {grad.ErrConfig, func(r *rig) { r.cfg.Accumulation.MaxNorm = 3 }},
		"the Schedule gave":    {grad.ErrConfig, func(r *rig) { r.cfg.Schedule = opt.Constant(2) }},
		"the state of rank 0:": {checkpoint.ErrMismatch, func(r *rig) { r.cfg.Optimizer = must(opt.NewLion(r.params, opt.DefaultLion())) }},
	} {
		for culprit := range 3 {
			j := jobOf(scalar(1, slice(1)), scalar(1, slice(1)), scalar(1, slice(1)))
			c.change(j.rigs[culprit])
			j.mustFail(t, c.target, message)
			for _, r := range j.rigs {
				assert.Zero(t, r.w[0])
			}
		}
	}
}

func TestAnErrorThatTheOptimizerForeseesKeepsEveryRankFromStepping(t *testing.T) {
	j := jobOf(scalar(1, slice(1)), scalar(1, slice(3)))
	j.rigs[1].cfg.Optimizer = wary{j.rigs[1].cfg.Optimizer, once(1, returning(errBoom))}
	j.mustFail(t, nil, "boom")
	assert.Zero(t, j.rigs[0].w[0])
	assert.Equal(t, -2.0, j.mustFit(t).rigs[0].w[0])
}

// wary is an optimizer whose Check asks refuse.
type wary struct {
	opt.Optimizer[float64]
	refuse func() error
}

func (w wary) Check(*grad.Gradients[float64], float64) error { return w.refuse() }

func TestATableThatGrowsOnOneRankOnlyIsAnErrorOnAll(t *testing.T) {
	first, _ := growing("")
	second, _ := growing("")
	second.cfg.Observers = nil
	jobOf(first, second).mustFail(t, grad.ErrShape, "table")
}

func TestRanksInDifferentMethodsFailTogether(t *testing.T) {
	j := jobOf(scalar(1, slice(1)), scalar(1, slice(1)))
	for _, err := range collectivetest.Run(j.members, func(m *member) (err error) {
		if m.Rank() == 0 {
			_, err = j.rigs[0].fit()
		} else {
			_, err = j.rigs[1].epoch()
		}
		return err
	}) {
		assert.ErrorContains(t, err, "rank 0 has called Fit, and rank 1 has called RunEpoch")
	}
}

func TestPatienceAndMaxStepsEndAllRanksTogether(t *testing.T) {
	// Alone, rank 0 would never stop and rank 1 would after 2 epochs.
	j := jobOf(validating(scalar(1, slice(1)), 9, 6, 5, 4), validating(scalar(1, slice(1)), 1, 2, 4, 8))
	j.rigs[0].cfg.Patience, j.rigs[1].cfg.Patience = 1, 1
	assert.Len(t, j.mustFit(t).summaries[0], 3)

	j = jobOf(scalar(1, slice(1, 1, 1)), scalar(1, slice(1)))
	j.rigs[0].cfg.MaxSteps, j.rigs[1].cfg.MaxSteps = 2, 2
	assert.Equal(t, -2.0, j.mustFit(t).rigs[1].w[0])
}
