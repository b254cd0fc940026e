package opt

import (
	"math"

	"github.com/gradfold/gradfold/internal/exact"
)

// Schedule gives the learning rate of an optimizer step, counted from 0. Those
// here give the same bits on every machine, and take a negative step as 0.
type Schedule func(step int) float64

// Constant gives lr at every step.
func Constant(lr float64) Schedule { return func(int) float64 { return lr } }

// Linear goes in a straight line from from, at step 0, to to, which it gives
// from step steps onward. So if steps is below 1 it always gives to.
func Linear(from, to float64, steps int) Schedule {
	return glide(from, to, steps, func(t float64) float64 { return t })
}

// Cosine is [Linear] along half a cosine wave.
func Cosine(from, to float64, steps int) Schedule { return glide(from, to, steps, exact.Haversine) }

func glide(from, to float64, steps int, curve func(t float64) float64) Schedule {
	return func(step int) float64 {
		if step = max(step, 0); step >= steps {
			return to
		}
		return from + float64((to-from)*curve(float64(step)/float64(steps)))
	}
}

// StepDecay starts at lr and multiplies it by gamma after each every steps. If
// every is below 1 it never does.
func StepDecay(lr, gamma float64, every int) Schedule {
	if every < 1 {
		return Constant(lr)
	}
	return func(step int) float64 { return lr * exact.Pow(gamma, step/every) }
}

// Warmup climbs to then(0) in equal parts, giving then(0)·(step+1)/steps, and
// from step steps onward gives then(step-steps). With a nil then it gives NaN,
// which every optimizer refuses.
func Warmup(steps int, then Schedule) Schedule {
	if then == nil {
		return Constant(math.NaN())
	}
	steps = max(steps, 0)
	return func(step int) float64 {
		if step = max(step, 0); step >= steps {
			return then(step - steps)
		}
		return then(0) * (float64(step+1) / float64(steps))
	}
}
