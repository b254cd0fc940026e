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
	assert.Equal(t, []float64{2, 2}, rates(opt.Cosine(1, 2, -3), 2))
	assert.Equal(t, []float64{1, 1}, rates(opt.StepDecay(1, 0.5, 0), 2))
	assert.Equal(t, []float64{3, 3}, rates(opt.Warmup(-1, opt.Constant(3)), 2))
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
	assert.Equal(t, []float64{2, 2}, rates(opt.OneCycle(1, 8, 2, 0, 0.3), 2))
	assert.Equal(t, []float64{4, 8, 2}, rates(opt.WarmupStableDecay(8, 2, 2, 0, 0), 3))
}

func TestSequenceSkipsEmptyPhasesAndKeepsItsOwnCopy(t *testing.T) {
	count := func(step int) float64 { return float64(step) }
	phases := []opt.Phase{{Steps: 2, Schedule: count}, {Steps: -5, Schedule: opt.Constant(9)}, {Schedule: opt.Constant(9)}, {Steps: 1, Schedule: count}}
	s := opt.Sequence(phases...)
	clear(phases)
	assert.Equal(t, []float64{0, 1, 0, 1, 2}, rates(s, 5))
}

func TestSchedulesThatMakeNoSenseGiveNaNAtOnce(t *testing.T) {
	for i, s := range []opt.Schedule{
		opt.Sequence(), opt.Sequence(opt.Phase{Steps: 9, Schedule: opt.Constant(1)}, opt.Phase{}),
		opt.Polynomial(1, 0, 9, -1), opt.InverseSqrt(1, 0), opt.CosineRestarts(1, 0, 0, 1), opt.CosineRestarts(1, 0, 9, 0),
		opt.OneCycle(0, 1, 0, 9, 30), opt.OneCycle(0, 1, 0, 9, math.NaN()),
	} {
		assert.True(t, math.IsNaN(s(0)), i)
	}
}
