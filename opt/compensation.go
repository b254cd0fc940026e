package opt

import (
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/exact"
)

// Compensation corrects for a gradient that is τ updates old. The Stale ones
// multiply the learning rate; in their formulas r is τ/MaxDelay and f is Factor.
// The last two change the gradient. They need the weights w₀ that it was
// computed at, and so work only through Pull and Push.
type Compensation int

const (
	// NoCompensation applies the gradient as it is.
	NoCompensation Compensation = iota
	// StaleLinear is max(MinScale, 1 − f·r).
	StaleLinear
	// StaleExponential is max(MinScale, exp(−f·r)).
	StaleExponential
	// StaleAdaptive is max(MinScale, 1/(1 + f·r)).
	StaleAdaptive
	// StaleInverse is 1/max(1, τ) (Zhang et al. 2016).
	StaleInverse
	// StaleWorkers is Workers/max(Workers, τ) (Mishchenko et al. 2022).
	StaleWorkers
	// DCASGD applies g + Lambda·g²·(w − w₀) (Zheng et al. 2017, with a Lambda of 0.04).
	DCASGD
	// DCASGDAdaptive divides Lambda by √(s + 1e-7), after s ← 0.95s + 0.05g².
	// The paper's Lambda is then 2.
	DCASGDAdaptive
)

// String returns the name of the constant.
func (c Compensation) String() string {
	if c < NoCompensation || c > DCASGDAdaptive {
		return fmt.Sprintf("Compensation(%d)", int(c))
	}
	return [...]string{
		"NoCompensation", "StaleLinear", "StaleExponential", "StaleAdaptive",
		"StaleInverse", "StaleWorkers", "DCASGD", "DCASGDAdaptive",
	}[c]
}

func (c Compensation) needsWeights() bool { return c == DCASGD || c == DCASGDAdaptive }

// DelayedConfig holds the settings of [Delayed]. Start from [DefaultDelayed].
type DelayedConfig struct {
	_ [0]func()

	// MaxDelay is at least 1. An older gradient is refused with [ErrStale], and counted.
	MaxDelay int
	// Capacity is at least 1: how many gradients may wait for Apply.
	Capacity int

	Compensation     Compensation
	Factor, MinScale float64
	// Workers must be set for StaleWorkers.
	Workers int
	// Lambda must be set for DCASGD and DCASGDAdaptive.
	Lambda float64
}

// DefaultDelayed returns a MaxDelay of 20, a Capacity of 32, and StaleLinear
// with a Factor of 0.5 and a MinScale of 0.1.
func DefaultDelayed() DelayedConfig {
	return DelayedConfig{MaxDelay: 20, Capacity: 32, Compensation: StaleLinear, Factor: 0.5, MinScale: 0.1}
}

func (c *DelayedConfig) check() error {
	return errors.Join(
		require(c.MaxDelay >= 1, "MaxDelay", "at least 1", c.MaxDelay),
		require(c.Capacity >= 1, "Capacity", "at least 1", c.Capacity),
		require(c.Compensation >= NoCompensation && c.Compensation <= DCASGDAdaptive, "Compensation", "one of the constants", int(c.Compensation)),
		check.Amount("Factor", c.Factor),
		checkFraction("MinScale", c.MinScale),
		require(c.Workers > 0 || c.Workers == 0 && c.Compensation != StaleWorkers, "Workers", "at least 1", c.Workers),
		require(c.Lambda != 0 || !c.Compensation.needsWeights(), "Lambda", "above 0 for "+c.Compensation.String(), c.Lambda),
	)
}

// rate returns the learning rate for a gradient of that age.
func (c *DelayedConfig) rate(lr float64, age int) float64 {
	x := float64(c.Factor * (float64(age) / float64(c.MaxDelay)))
	switch c.Compensation {
	case StaleLinear:
		return lr * max(c.MinScale, 1-x)
	case StaleExponential:
		return lr * max(c.MinScale, exact.Exp(-x))
	case StaleAdaptive:
		return lr * max(c.MinScale, 1/(1+x))
	case StaleInverse:
		return lr / float64(max(1, age))
	case StaleWorkers:
		return lr * (float64(c.Workers) / float64(max(c.Workers, age)))
	default:
		return lr
	}
}
