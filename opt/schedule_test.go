package opt_test

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/opt"
)

func rates(s opt.Schedule, n int) (all []float64) {
	for i := range n {
		all = append(all, s(i))
	}
	return all
}

func TestWarmupClimbsAndThenStartsTheNextScheduleAtItsStep0(t *testing.T) {
	assert.Equal(t, []float64{2, 4, 6, 8, 8, 5, 2, 2}, rates(opt.Warmup(4, opt.Linear(8, 2, 2)), 8))
}

func TestSchedulesAreExactAtTheirEnds(t *testing.T) {
	s := opt.Cosine(0.1, 0.003, 7)
	assert.Equal(t, []float64{0.1, 0.1, 0.003, 0.003}, []float64{s(-1), s(0), s(7), s(math.MaxInt)})
}

func TestSchedulesOfNoLengthDoNotDivideByZero(t *testing.T) {
	assert.Equal(t, []float64{2, 2}, rates(opt.Linear(1, 2, 0), 2))
	assert.Equal(t, []float64{2, 2}, rates(opt.Cosine(1, 2, 0), 2))
	assert.Equal(t, []float64{1, 1}, rates(opt.StepDecay(1, 0.5, 0), 2))
	assert.Equal(t, []float64{3, 3}, rates(opt.Warmup(0, opt.Constant(3)), 2))
	assert.True(t, math.IsNaN(opt.Warmup(2, nil)(0)))
}

// scheduleRecording is what testdata/schedules.py took from PyTorch.
type scheduleRecording struct {
	Metrics             []float64
	Schedules, Plateaus map[string][]float64
}

func recordedSchedules() (r scheduleRecording) {
	check(json.Unmarshal(must(os.ReadFile("testdata/schedules.json")), &r))
	return r
}

func torchSchedules() map[string]opt.Schedule {
	return map[string]opt.Schedule{
		"exponential":                   opt.Exponential(0.3, 0.93),
		"polynomial":                    opt.Polynomial(0.3, 0, 30, 2),
		"polynomial root":               opt.Polynomial(0.3, 0, 33, 0.5),
		"restarts":                      opt.CosineRestarts(0.3, 0.01, 7, 1),
		"growing restarts":              opt.CosineRestarts(0.3, 0, 3, 2),
		"one cycle":                     opt.OneCycle(0.3/25, 0.3, 0.3/25/1e4, 40, 0.3),
		"one cycle, peak between steps": opt.OneCycle(0.03, 0.3, 0.01, 40, 0.11),
		"one cycle momentum":            opt.OneCycle(0.95, 0.85, 0.95, 40, 0.3),
		"warmup stable decay":           opt.WarmupStableDecay(0.3, 0.03, 4, 20, 10),
		"transformer":                   opt.Warmup(8, opt.InverseSqrt(0.3, 8)),
		"sequence": opt.Sequence(
			opt.Phase{Steps: 5, Schedule: opt.Linear(0.03, 0.3, 5)},
			opt.Phase{Steps: 15, Schedule: opt.Cosine(0.3, 0.01, 20)},
			opt.Phase{Steps: 1, Schedule: opt.Exponential(0.3, 0.8)},
		),
	}
}

func TestCyclesDecaysAndSequencesMatchPyTorch(t *testing.T) {
	recorded, schedules := recordedSchedules().Schedules, torchSchedules()
	require.Len(t, schedules, len(recorded))
	for name, schedule := range schedules {
		assert.InDeltaSlice(t, recorded[name], rates(schedule, 40), 1e-15, name)
	}
}

// The hash is what amd64 gives. The test is that every other architecture gives it too.
func TestSchedulesHaveTheSameBitsEverywhere(t *testing.T) {
	schedules, hash := torchSchedules(), sha256.New()
	for _, name := range slices.Sorted(maps.Keys(schedules)) {
		check(binary.Write(hash, binary.LittleEndian, rates(schedules[name], 200)))
	}
	assert.Equal(t, "719fe2af98db29b1", fmt.Sprintf("%x", hash.Sum(nil)[:8]))
}

func TestEveryScheduleStaysInRangeAtAnyStep(t *testing.T) {
	schedules := torchSchedules()
	schedules["huge cycles"] = opt.CosineRestarts(0.3, 0, math.MaxInt/2, math.MaxInt)
	schedules["huge phases"] = opt.WarmupStableDecay(0.3, 0, math.MaxInt, math.MaxInt, math.MaxInt)
	schedules["huge timescale"] = opt.InverseSqrt(0.3, math.MaxInt)
	for name, schedule := range schedules {
		assert.Equal(t, schedule(0), schedule(math.MinInt), name)
		for _, step := range []int{40, 1 << 30, math.MaxInt - 1, math.MaxInt} {
			assert.InDelta(t, 0.5, schedule(step), 0.5, "%s at step %d", name, step)
		}
	}
}

func TestSchedulesAtTheirEdgesByHand(t *testing.T) {
	assert.InDeltaSlice(t, []float64{18, 11, 6, 3, 2, 2}, rates(opt.Polynomial(18, 2, 4, 2), 6), 1e-14)
	assert.Equal(t, []float64{8, 8, 2}, rates(opt.Polynomial(8, 2, 2, 0), 3))
	assert.InDeltaSlice(t, []float64{8, 5, 2, 2}, rates(opt.OneCycle(1, 8, 2, 3, 1.0/3), 4), 1e-14)
	// PyTorch's OneCycleLR ends on its peak at a share of 1.
	assert.InDeltaSlice(t, []float64{1, 4.5, 2}, rates(opt.OneCycle(1, 8, 2, 3, 1), 3), 1e-14)
	assert.InDeltaSlice(t, []float64{0.5, 1, 1, math.Sqrt(2.0 / 3)}, rates(opt.Warmup(2, opt.InverseSqrt(1, 2)), 4), 1e-15)
	assert.Equal(t, []float64{4, 8, 2}, rates(opt.WarmupStableDecay(8, 2, 2, 0, 0), 3))
	assert.Equal(t, []float64{4, 8, 8, 5, 2}, rates(opt.WarmupStableDecay(8, 2, 2, -3, 2), 5))
}

func TestSequenceSkipsEmptyPhasesAndKeepsItsOwnCopy(t *testing.T) {
	count := func(step int) float64 { return float64(step) }
	phases := []opt.Phase{{Steps: 2, Schedule: count}, {Schedule: opt.Cosine(9, 0, 0)}, {Schedule: opt.Constant(9)}, {Steps: 1, Schedule: count}}
	s := opt.Sequence(phases...)
	clear(phases)
	assert.Equal(t, []float64{0, 1, 0, 1, 2}, rates(s, 5))
}

func TestSchedulesThatMakeNoSenseGiveNaNAtOnce(t *testing.T) {
	for i, s := range []opt.Schedule{
		opt.Sequence(), opt.Sequence(opt.Phase{Steps: 9, Schedule: opt.Constant(1)}, opt.Phase{}),
		opt.Polynomial(1, 0, 9, -1), opt.InverseSqrt(1, 0), opt.CosineRestarts(1, 0, 0, 1), opt.CosineRestarts(1, 0, 9, 0),
		opt.OneCycle(0, 1, 0, 9, 30), opt.OneCycle(0, 1, 0, 9, math.NaN()),
		opt.Cosine(1, 0, 0), opt.Linear(1, 0.1, 0), opt.Polynomial(1, 0, 0, 2), opt.OneCycle(1, 8, 2, 0, 0.3), opt.WarmupStableDecay(1, 0, 0, 0, 0),
		opt.Cosine(1, 0.1, -1), opt.Linear(0, 1, -1), opt.StepDecay(1, 0.5, -1), opt.Exponential(1, -0.5), opt.Warmup(-1, opt.Constant(1)),
		opt.WarmupStableDecay(1, 0, 9, -1, 9), opt.WarmupStableDecay(1, 0, 9, -19, 9), opt.WarmupStableDecay(1, 0, 9, 9, -1), opt.Warmup(9, opt.Cosine(1, 0, 0)),
		after1000(opt.Phase{Schedule: opt.Cosine(1, 0, -1)}), after1000(opt.Phase{Schedule: opt.Constant(-1)}),
		after1000(opt.Phase{Schedule: opt.Warmup(5, opt.InverseSqrt(1, 0))}),
		after1000(opt.Phase{Steps: 9, Schedule: opt.Linear(1, -1, 9)}, opt.Phase{Schedule: opt.Constant(1)}),
		after1000(opt.Phase{Steps: -1, Schedule: opt.Constant(1)}, opt.Phase{Schedule: opt.Constant(1)}),
	} {
		assert.True(t, math.IsNaN(s(0)), i)
	}
	ps, w := single([]float64{0})
	err := plainSGD(ps).Step(gradients(ps, w.Dense([]float64{1})), opt.Cosine(1, 0, 0)(0))
	require.ErrorIs(t, err, grad.ErrConfig)
	assert.ErrorContains(t, err, "a decay over 0 steps")
}

// after1000 is a Sequence that begins with 1,000 steps of a user's schedule.
func after1000(phases ...opt.Phase) opt.Schedule {
	first := opt.Phase{Steps: 1000, Schedule: func(int) float64 { return 1 }}
	return opt.Sequence(append([]opt.Phase{first}, phases...)...)
}

func TestAScheduleIsCheckedOverTheStepsOfItsRun(t *testing.T) {
	users := func(int) float64 { panic("called ahead of the run") }
	for name, c := range map[string]struct {
		schedule   opt.Schedule
		first, end int
		want       string
	}{
		"a decay":                  {opt.Cosine(1, 0, 10), 0, 20, ""},
		"one step of a warmup":     {opt.Linear(0, 1, 10), 0, 1, ""},
		"a range test":             {opt.Exponential(1e-7, 1.1), 0, 0, ""},
		"no steps":                 {opt.Cosine(1, 0, 10), 10, 10, ""},
		"negative after the end":   {opt.Linear(1, -1, 10), 0, 5, ""},
		"the user's":               {opt.Warmup(3, opt.Sequence(opt.Phase{Schedule: users})), 0, 9, ""},
		"no length":                {opt.Cosine(1, 0, 0), 0, 0, "a decay over 0 steps"},
		"negative before the end":  {opt.Linear(1, -1, 10), 0, 9, "at step 8"},
		"negative, with no end":    {opt.Linear(1, -1, 10), 0, 0, "got -1"},
		"an overflow":              {opt.Exponential(1, 2), 0, 2000, "at step 1999"},
		"a peak of 0":              {opt.Warmup(5, opt.Cosine(0, 0, 10)), 0, 0, "0 at every step"},
		"a start beyond the decay": {opt.Cosine(1, 0, 10), 10, 20, "0 at every step"},
	} {
		if err := rule.CheckSchedule(c.schedule, c.first, c.end); c.want == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorIs(t, err, grad.ErrConfig, name)
			assert.ErrorContains(t, err, c.want, name)
		}
	}
}
