package train_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

func TestEventsComeInOrderWithThePositionAfterThem(t *testing.T) {
	r := scalar(2, slice(1, 3, 8))
	r.cfg.Epochs = 2
	r.mustFit(t)
	assert.Equal(t, []string{
		"EpochStarted 0/0/0", "BatchDone 0/1/0", "BatchDone 0/2/0", "StepDone 0/2/1", "BatchDone 0/3/1", "StepDone 0/3/2", "EpochDone 1/0/2",
		"EpochStarted 1/0/2", "BatchDone 1/1/2", "BatchDone 1/2/2", "StepDone 1/2/3", "BatchDone 1/3/3", "StepDone 1/3/4", "EpochDone 2/0/4",
	}, trace(r.events))
	for _, e := range r.events {
		assert.Equal(t, [2]int{3, 2}, [2]int{e.Batches, e.Epochs})
	}
	assert.Equal(t, -20.0, r.w[0])
	assert.Equal(t, "EventKind(99)", train.EventKind(99).String())
}

func TestStepDoneCarriesTheWindowsLossRateAndUnclippedNorm(t *testing.T) {
	r := scalar(2, train.Slice([]batch{{8, 1}, {4, 3}}))
	r.cfg.Accumulation.MaxNorm, r.cfg.Schedule = 2, opt.Constant(0.5)
	r.mustFit(t)
	e := r.of(train.StepDone)[0]
	assert.Equal(t, []float64{5, 4, 0.5, 5}, []float64{e.Loss, e.Weight, e.LR, e.GradNorm})
	assert.Equal(t, -1.0, r.w[0])
}

func TestValidationGivesWeightedMeansAndChangesNothing(t *testing.T) {
	r := scalar(1, train.Slice([]batch{{8, 1}, {nan, 0}, {4, 3}}))
	step := r.replica().train
	measured := func(ctx context.Context, b batch) (output, error) {
		out, err := step(ctx, b)
		if out.Metrics = map[string]float64{"twice": 2 * b.g}; b.weight == 3 {
			out.Metrics["rare"] = 7
		}
		return out, err
	}
	r.cfg.Devices = []train.Model[float64, batch]{model{measured, measured}}
	r.cfg.Valid = train.Slice([]batch{{1, 1}, {nan, 0}, {6, 4}})
	summary, err := r.epoch()
	require.NoError(t, err)
	assert.Equal(t, train.Summary{
		Steps: 2, Loss: 5, Metrics: map[string]float64{"twice": 10, "rare": 7},
		ValidLoss: 5, ValidMetrics: map[string]float64{"twice": 10},
	}, summary)
	assert.Equal(t, summary, r.of(train.EpochDone)[0].Summary)
	assert.Equal(t, map[string]float64{"twice": 16}, r.of(train.StepDone)[0].Metrics)
	assert.Equal(t, -12.0, r.w[0])
}

func TestRunEpochAfterTheLastIsErrDone(t *testing.T) {
	r := scalar(1, slice(1))
	r.mustFit(t)
	seen := len(r.events)
	_, err := r.epoch()
	assert.ErrorIs(t, err, train.ErrDone)
	assert.Empty(t, r.mustFit(t))
	assert.Len(t, r.events, seen)
}

func TestStartEpochIsWhatTheLoaderModelAndSummariesSee(t *testing.T) {
	r := scalar(1, slice(1, 1))
	r.cfg.StartEpoch, r.cfg.Epochs = 3, 5
	var calls [][2]int
	r.before = func(_ context.Context, epoch, batch int) error {
		calls = append(calls, [2]int{epoch, batch})
		return nil
	}
	assert.Equal(t, [3]int{3, 0, 0}, r.position())
	assert.Equal(t, []train.Summary{{Epoch: 3, Steps: 2, Loss: 1}, {Epoch: 4, Steps: 2, Loss: 1}}, r.mustFit(t))
	assert.Equal(t, [][2]int{{3, 0}, {3, 1}, {4, 0}, {4, 1}}, calls)
}

func TestMaxStepsCutsItsEpochShortAndStillValidates(t *testing.T) {
	for _, epochs := range []int{0, 9} {
		r := scalar(2, streamOf(slice(1, 3, 5, 7))).devices(3)
		r.cfg.Epochs, r.cfg.MaxSteps, r.cfg.Valid = epochs, 3, slice(9)
		assert.Equal(t, []train.Summary{{Steps: 2, Loss: 4, ValidLoss: 9}, {Epoch: 1, Steps: 1, Loss: 2, ValidLoss: 9}}, r.mustFit(t))
		assert.Equal(t, -10.0, r.w[0])
		assert.Equal(t, [3]int{2, 0, 3}, r.position())
		_, err := r.epoch()
		assert.ErrorIs(t, err, train.ErrDone)
	}
}

// validating makes the validation loss of epoch i losses[i].
func validating(r *rig, losses ...float64) *rig {
	m := r.cfg.Devices[0].(model)
	m.valid = func(ctx context.Context, _ batch) (output, error) {
		epoch, _ := train.BatchOf(ctx)
		return output{Weight: 1, Loss: losses[epoch]}, nil
	}
	r.cfg.Devices[0], r.cfg.Valid, r.cfg.Epochs = m, slice(0), len(losses)
	return r
}

func TestPatienceCountsEpochsWithoutAStrictlyLowerLoss(t *testing.T) {
	r := validating(scalar(1, slice(1)), 5, 6, 4, 4, nan, 1)
	r.cfg.Patience = 2
	assert.Len(t, r.mustFit(t), 5)
	assert.Empty(t, r.mustFit(t))
	summary, err := r.epoch()
	require.NoError(t, err, "RunEpoch ignores Patience")
	assert.Equal(t, 1.0, summary.ValidLoss)
}

func TestErrStopEndsFitWithoutAnErrorAndIsReturnedByRunEpoch(t *testing.T) {
	r := scalar(1, slice(1, 1, 1, 1))
	r.on = func(e train.Event) error {
		if e.Kind == train.StepDone {
			return train.ErrStop
		}
		return nil
	}
	assert.Empty(t, r.mustFit(t))
	assert.Equal(t, [3]int{0, 1, 1}, r.position())
	_, err := r.epoch()
	assert.ErrorIs(t, err, train.ErrStop)
	assert.Equal(t, [3]int{0, 2, 2}, r.position())
}

func TestErrStopDoesNotHideAnotherObserversFailure(t *testing.T) {
	for _, errs := range [][2]error{{train.ErrStop, errBoom}, {errBoom, train.ErrStop}} {
		r := scalar(1, slice(1))
		r.cfg.Observers = []train.Observer{at(train.StepDone, 1, returning(errs[0])), at(train.StepDone, 1, returning(errs[1]))}
		_, err := r.fit()
		assert.ErrorIs(t, err, errBoom)
	}
}

func TestAnEpochWithNothingInItIsAnErrorThatSaysWhy(t *testing.T) {
	masked := train.Slice([]batch{{1, 0}, {2, 0}})
	for want, data := range map[string][2]train.Loader[batch]{
		"every Output.Weight of epoch 0 was 0": {masked, nil},
		"Train gave no batches":                {slice(), nil},
		"or every Output.Weight was 0":         {slice(1), masked},
		"Valid gave no batches":                {slice(1), slice()},
	} {
		r := scalar(1, data[0])
		r.cfg.Valid, r.cfg.Epochs, r.cfg.MaxSteps = data[1], 0, 5
		for range 2 {
			_, err := r.fit()
			assert.ErrorIs(t, err, grad.ErrEmpty)
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestABadWeightIsRefused(t *testing.T) {
	for _, weight := range []float64{-1, nan, math.Inf(1)} {
		bad := train.Slice([]batch{{1, weight}})
		training, validation := scalar(1, bad), scalar(1, slice(1))
		validation.cfg.Valid = bad
		for _, r := range []*rig{training, validation} {
			_, err := r.fit()
			assert.ErrorIs(t, err, grad.ErrConfig)
			assert.ErrorContains(t, err, "batch 0 of epoch 0")
		}
	}
}

func TestNewNamesWhatIsWrongWithAConfig(t *testing.T) {
	type devices = []train.Model[float64, batch]
	for want, spoil := range map[string]func(*config){
		"at least one Model":  func(c *config) { c.Devices = nil },
		"Devices[0] is nil":   func(c *config) { c.Devices = devices{train.Func[float64, batch](nil)} },
		"Devices[1] is nil":   func(c *config) { c.Devices = append(c.Devices, (*model)(nil)) },
		"ValidStep":           func(c *config) { c.Devices, c.Valid = devices{train.Func(c.Devices[0].TrainStep)}, c.Train },
		"Optimizer":           func(c *config) { c.Optimizer = (*opt.SGD[float64])(nil) },
		"no Params":           func(c *config) { c.Optimizer = new(opt.SGD[float64]) },
		"Schedule":            func(c *config) { c.Schedule = nil },
		"Accumulation":        func(c *config) { c.Accumulation.Target = 3 },
		"Train is nil":        func(c *config) { c.Train = nil },
		"in Config.Train":     func(c *config) { c.Train = train.Shard(c.Train, 2, 2) },
		"in Config.Valid":     func(c *config) { c.Valid = train.Stream[batch](nil) },
		"needs an end":        func(c *config) { c.Epochs = 0 },
		"StartEpoch is 2":     func(c *config) { c.StartEpoch = 2 },
		"MaxSkips":            func(c *config) { c.MaxSkips = -1 },
		"Patience":            func(c *config) { c.Patience = 1 },
		"Observers[1]":        func(c *config) { c.Observers = append(c.Observers, nil) },
		"ValidEvery":          func(c *config) { c.ValidEvery = 1 },
		"Monitor needs":       func(c *config) { c.Monitor.Maximize = true },
		"MinDelta":            func(c *config) { c.Monitor.MinDelta = nan },
		"StartStep is 3":      func(c *config) { c.StartStep, c.MaxSteps = 3, 2 },
		"NewPlateau":          func(c *config) { c.Plateau = new(opt.Plateau) },
		"Plateau needs":       func(c *config) { c.Plateau = must(opt.NewPlateau(opt.DefaultPlateau())) },
		"Maximize of Plateau": func(c *config) { c.Plateau = must(opt.NewPlateau(opt.PlateauConfig{Factor: 0.5, Maximize: true})) },
		"never be updated":    func(c *config) { c.Average = must(opt.NewEMA(c.Optimizer, opt.EMAConfig{})) },
		"of a Stream":         func(c *config) { c.Schedule = opt.Cosine(1, 0, streamOf(c.Train).Len()) },
		"both set":            func(c *config) { c.Forward = squares(1, nil).cfg.Forward },
		"Replicas is for":     func(c *config) { c.Replicas = 2 },
		"Replicas must":       func(c *config) { c.Devices, c.Forward, c.Replicas = nil, squares(1, nil).cfg.Forward, -1 },
		"Score without Valid": func(c *config) { c.Score = scoring("", 1).cfg.Score },
		"Interval":            func(c *config) { c.Checkpoints.Interval = -1 },
		"Average":             func(c *config) { c.Average = (*doubling)(nil) },
		"PerRank[0]":          func(c *config) { c.Checkpoints.PerRank = append(c.Checkpoints.PerRank, nil) },
		"no parameters":       func(c *config) { c.Optimizer = must(opt.NewSGD(c.Optimizer.Params().Select(nil), opt.SGDConfig{})) },
		"Keep":                func(c *config) { c.Checkpoints.Keep = -1 },
		"Extra[0]":            func(c *config) { c.Checkpoints.Extra = append(c.Checkpoints.Extra, nil) },
		"Collective":          func(c *config) { c.Collective = (*member)(nil) },
	} {
		cfg := scalar(1, slice(1)).cfg
		spoil(&cfg)
		_, err := train.New(cfg)
		assert.ErrorIs(t, err, grad.ErrConfig, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestNilAndZeroValuesAreErrors(t *testing.T) {
	var none context.Context
	for _, tr := range []*trainer{nil, {}} {
		_, err := tr.Fit(t.Context())
		assert.ErrorIs(t, err, grad.ErrConfig)
		_, err = tr.RunEpoch(t.Context())
		assert.ErrorIs(t, err, grad.ErrConfig)
		assert.Error(t, checkpoint.Save(t.TempDir()+"/x", tr))
		assert.Zero(t, tr.Position())
		tr.State(nil)
	}
	r := scalar(1, slice(1))
	r.trainer().State(nil)
	_, err := r.trainer().Fit(none)
	assert.ErrorIs(t, err, grad.ErrConfig)
	assert.ErrorIs(t, train.CSV(nil)(train.Event{}), grad.ErrConfig)
	assert.ErrorIs(t, train.Progress(nil)(train.Event{}), grad.ErrConfig)
	for _, ctx := range []context.Context{none, t.Context()} {
		epoch, batch := train.BatchOf(ctx)
		assert.Equal(t, [2]int{}, [2]int{epoch, batch})
	}
}

func TestAnObserverCannotRunOrLoadItsOwnTrainer(t *testing.T) {
	r, path := scalar(1, slice(1, 2)), t.TempDir()+"/x"
	r.on = at(train.StepDone, 1, func() error {
		_, err := r.epoch()
		assert.ErrorContains(t, err, "already running")
		require.NoError(t, checkpoint.Save(path, r.trainer()))
		assert.ErrorContains(t, checkpoint.Load(path, r.trainer()), "while it runs")
		return nil
	})
	r.mustFit(t)
	assert.Equal(t, -3.0, r.w[0])
}

func TestAMicroBatchAllocatesNothing(t *testing.T) {
	allocations := func(n int, wrap func(train.Loader[batch]) train.Loader[batch]) float64 {
		r := scalar(2, wrap(slice(make([]float64, n)...)))
		r.cfg.Epochs, r.cfg.Observers = math.MaxInt, []train.Observer{func(train.Event) error { return nil }}
		// Without gradients, because the kernels allocate under the race detector.
		r.cfg.Devices[0] = train.Func(func(context.Context, batch) (output, error) { return output{Weight: 1}, nil })
		return testing.AllocsPerRun(3, func() { must(r.epoch()) })
	}
	direct := func(l train.Loader[batch]) train.Loader[batch] { return l }
	assert.InDelta(t, allocations(4, direct), allocations(404, direct), 10)
	assert.InDelta(t, allocations(4, streamOf), allocations(404, streamOf), 10)
}
