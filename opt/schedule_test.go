package opt_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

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
