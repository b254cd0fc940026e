package opt

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/exact"
	"github.com/gradfold/gradfold/internal/rule"
)

// Schedule gives the learning rate of an optimizer step, counted from 0. Those
// here give the same bits on every machine, and take a negative step as 0. One
// whose arguments make no sense gives NaN from the first step, which every optimizer
// refuses. Such are a negative length, and a decay that has a length of 0.
type Schedule func(step int) float64

// Constant gives lr at every step.
func Constant(lr float64) Schedule { return rule.Builtin(func(int) float64 { return lr }) }

// Linear goes in a straight line from from, at step 0, to to, which it gives
// from step steps onward. Steps may be 0 only if to is at least from.
func Linear(from, to float64, steps int) Schedule {
	return interpolate(from, to, steps, func(t float64) float64 { return t })
}

// Cosine is [Linear] along half a cosine wave.
func Cosine(from, to float64, steps int) Schedule {
	return interpolate(from, to, steps, exact.Haversine)
}

// Polynomial is [Linear] with the remaining distance shaped by a power that is not
// negative: to + (from − to)·(1 − step/steps)^power.
func Polynomial(from, to float64, steps int, power float64) Schedule {
	if check.Amount("the power", power) != nil || !canReach(from, to, steps) {
		return invalidSchedule
	}
	return rule.Builtin(func(step int) float64 {
		switch {
		case step >= steps:
			return to
		case step == 0:
			return from
		default:
			return to + float64((from-to)*exact.Power(float64(steps-step)/float64(steps), power))
		}
	})
}

var invalidSchedule = Constant(math.NaN())

// canReach reports whether a schedule may go from one rate to another in so many
// steps. A warmup may be empty, but an empty decay would hold the whole run at its floor.
func canReach(from, to float64, steps int) bool { return steps > 0 || steps == 0 && to >= from }

// interpolate follows a curve that goes from 0 to 1 as t does.
func interpolate(from, to float64, steps int, curve func(t float64) float64) Schedule {
	if !canReach(from, to, steps) {
		return invalidSchedule
	}
	return rule.Builtin(func(step int) float64 {
		if step >= steps {
			return to
		}
		return from + float64((to-from)*curve(float64(step)/float64(steps)))
	})
}

// StepDecay starts at lr and multiplies it by gamma after each every steps. If
// every is 0 it never does.
func StepDecay(lr, gamma float64, every int) Schedule {
	switch {
	case every < 0 || gamma < 0 || math.IsNaN(gamma):
		return invalidSchedule
	case every == 0:
		return Constant(lr)
	}
	return rule.Builtin(func(step int) float64 { return lr * exact.Pow(gamma, step/every) })
}

// Exponential gives lr·gamma^step.
func Exponential(lr, gamma float64) Schedule { return StepDecay(lr, gamma, 1) }

// InverseSqrt gives lr·√(timescale/(timescale + step)), for a timescale of at least 1.
// Under a [Warmup] of as many steps it is the schedule of the original Transformer,
// except that it stays at its peak for two steps, and so falls one step later.
func InverseSqrt(lr float64, timescale int) Schedule {
	if timescale < 1 {
		return invalidSchedule
	}
	return rule.Builtin(func(step int) float64 {
		return lr * math.Sqrt(float64(timescale)/(float64(timescale)+float64(step)))
	})
}

// CosineRestarts runs [Cosine] again and again. The first cycle has period steps, and
// each later one growth times as many as the one before. Both must be at least 1.
func CosineRestarts(from, to float64, period, growth int) Schedule {
	if period < 1 || growth < 1 {
		return invalidSchedule
	}
	return rule.Builtin(func(step int) float64 {
		if growth == 1 {
			step %= period
		}
		length := float64(period) // The last cycle may be longer than an int can count.
		for length < math.MaxInt && step >= int(length) {
			step, length = step-int(length), length*float64(growth)
		}
		return from + float64((to-from)*exact.Haversine(float64(step)/length))
	})
}

// OneCycle rises from start to peak over a share of the steps, from 0 to 1, and then
// falls to end, which it gives from the last step, steps−1, onward. Each part is half
// a cosine wave. With a peak below start and end it also serves to cycle a momentum.
func OneCycle(start, peak, end float64, steps int, risingShare float64) Schedule {
	if checkFraction("the rising share", risingShare) != nil || steps < 1 {
		return invalidSchedule
	}
	top, last := float64(risingShare*float64(steps))-1, float64(steps)-1
	return rule.Builtin(func(step int) float64 {
		switch at := float64(step); {
		case at >= last:
			return end
		case at < top:
			return start + float64((peak-start)*exact.Haversine(at/top))
		default:
			return peak + float64((end-peak)*exact.Haversine((at-top)/(last-top)))
		}
	})
}

// WarmupStableDecay has a [Warmup] to lr, stays there for stable steps, and then goes
// in a straight line to end over decay steps. For another shape of decay, use [Sequence].
//
// Stable is often what remains of a run, so it counts as 0 if warmup and decay overshoot
// the run. That does not hold for -1, the length of a Stream, or for a run of no steps.
func WarmupStableDecay(lr, end float64, warmup, stable, decay int) Schedule {
	if stable < -1 && warmup+stable > -decay {
		stable = 0
	}
	last := Linear(lr, end, decay)
	if decay == 0 && (warmup > 0 || stable > 0) {
		last = Constant(end)
	}
	return Sequence(
		Phase{Steps: warmup, Schedule: Warmup(warmup, Constant(lr))},
		Phase{Steps: stable, Schedule: Constant(lr)},
		Phase{Schedule: last},
	)
}

// Phase is one part of a [Sequence]. It runs Schedule, counted from 0, for Steps steps.
type Phase struct {
	_ [0]func()

	Steps    int
	Schedule Schedule
}

// Sequence runs phases one after another. The last one runs on for ever, whatever
// its Steps, and an earlier one of 0 Steps is skipped. It gives NaN from the first
// step if it has no phases, or if any of them makes no sense.
func Sequence(phases ...Phase) Schedule {
	if len(phases) == 0 || slices.ContainsFunc(phases, func(p Phase) bool { return p.Schedule == nil }) {
		return invalidSchedule
	}
	bounded, last := slices.Clone(phases[:len(phases)-1]), phases[len(phases)-1].Schedule
	parts := []func(int) float64{last}
	for _, p := range bounded {
		if p.Steps < 0 || rule.CheckRates(p.Schedule, 0, p.Steps) != nil {
			return invalidSchedule
		}
		parts = append(parts, p.Schedule)
	}
	if rule.CheckRates(last, 0, 1) != nil {
		return invalidSchedule
	}
	return rule.Builtin(func(step int) float64 {
		for _, p := range bounded {
			if step < p.Steps {
				return p.Schedule(step)
			}
			step -= p.Steps
		}
		return last(step)
	}, parts...)
}

// Warmup climbs to then(0) in equal parts, giving then(0)·(step+1)/steps, and
// from step steps onward gives then(step-steps).
func Warmup(steps int, then Schedule) Schedule {
	if then == nil || steps < 0 {
		return invalidSchedule
	}
	return rule.Builtin(func(step int) float64 {
		if step >= steps {
			return then(step - steps)
		}
		return then(0) * (float64(step+1) / float64(steps))
	}, then)
}
