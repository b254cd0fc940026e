package rule

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
)

// CheckRate refuses a learning rate that is negative or not finite.
func CheckRate(lr float64) error {
	err := check.Amount("the learning rate", lr)
	if math.IsNaN(lr) {
		return fmt.Errorf("%w; a schedule gives that if any of its arguments or phases makes no sense, such as a decay over 0 steps, or the length -1 of a Stream", err)
	}
	return err
}

// A schedule is a plain function. One of the user's may count its calls, or index a
// table, so only the library's own are called ahead of a run. Those are all method
// values of this type, and are known by the code that they share.
type builtin func(step int) float64

func (b builtin) rate(step int) float64 { return b(max(step, 0)) }

// Builtin has a schedule take a negative step as 0. It also marks it as one without side
// effects, unless any of the parts that it calls is the user's.
func Builtin(schedule func(step int) float64, parts ...func(step int) float64) func(step int) float64 {
	if slices.ContainsFunc(parts, isUsers) {
		return func(step int) float64 { return builtin(schedule).rate(step) }
	}
	return builtin(schedule).rate
}

func isUsers(schedule func(step int) float64) bool {
	return reflect.ValueOf(schedule).Pointer() != reflect.ValueOf(builtin(nil).rate).Pointer()
}

// CheckRates refuses a built-in schedule whose rate is bad at the first or last of the
// steps from first to end. Each piece of such a schedule is monotonic or periodic, and
// a Sequence checks its own pieces.
func CheckRates(schedule func(step int) float64, first, end int) error {
	if first >= end || isUsers(schedule) {
		return nil
	}
	for _, step := range []int{first, end - 1} {
		if err := CheckRate(schedule(step)); err != nil {
			return fmt.Errorf("at step %d: %w", step, err)
		}
	}
	return nil
}

// longestPause is the most steps at the rate 0 with which a run may begin.
const longestPause = 1 << 22

// CheckSchedule refuses, before a run, a built-in schedule that would fail during the
// run or would never move a weight. The run takes the steps from first up to end,
// which is 0 if it is not known.
func CheckSchedule(schedule func(step int) float64, first, end int) error {
	if isUsers(schedule) || end > 0 && first >= end {
		return nil
	}
	if err := CheckRates(schedule, first, max(first+1, end)); err != nil {
		return err
	}
	// A rate that grows may overflow at a step that the run never reaches, but none may be negative.
	if final := schedule(math.MaxInt); end == 0 && final < 0 {
		return CheckRate(final)
	}
	steps := longestPause
	if end > 0 {
		steps = min(steps, max(end-first, 2)) // A warmup may begin at 0, even in a run of one step.
	}
	for step := range steps {
		if schedule(first+step) != 0 {
			return nil
		}
	}
	return fmt.Errorf("%w: the learning rate is 0 at every step from step %d on, so nothing would be trained", check.ErrConfig, first)
}
