package grad

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/internal/check"
)

// Mode says how the gradients g of a window's micro-batches, with weights w,
// are combined.
type Mode int

const (
	// Mean is Σwg / Σw, for a g that is the mean over its w samples or tokens.
	Mean Mode = iota
	// MeanOfSums is Σg / Σw, for a g that is the sum over them.
	MeanOfSums
	// Sum is Σg.
	Sum
)

// String returns the name of the constant.
func (m Mode) String() string {
	if m < Mean || m > Sum {
		return fmt.Sprintf("Mode(%d)", int(m))
	}
	return [...]string{"Mean", "MeanOfSums", "Sum"}[m]
}

// NonFinite says what a NaN or an infinity in a gradient costs. Under either
// policy it never reaches the parameters.
type NonFinite int

const (
	// SkipWindow has Take drop the whole window. The check is free.
	SkipWindow NonFinite = iota
	// SkipBatch has Add refuse the micro-batch and keep the rest of the window.
	// It reads each gradient once more.
	SkipBatch
)

// Config says when a window is ready and what is done to it. Set exactly one of
// Steps, Ramp and Target. In the other fields zero means off.
type Config struct {
	_ [0]func()

	// Steps makes a window ready after this many micro-batches.
	Steps int
	// Ramp gives Steps for each window, from [Accumulator.Windows]. It may be
	// asked more than once, and must give at least 1.
	Ramp func(window int) int
	// Target makes a window ready once its weights reach this sum, to within rounding.
	Target float64

	Mode Mode
	// Scale multiplies the combined gradient before clipping, for instance to
	// undo loss scaling.
	Scale float64
	// MaxNorm clips the norm over all parameters, once for each window.
	MaxNorm   float64
	NonFinite NonFinite
	// MaxValue clamps each element to ±MaxValue, after Scale and before MaxNorm.
	// It costs a pass in each window whose norm exceeds half of it.
	MaxValue float64

	// TrackNoise keeps the estimate of [Accumulator.NoiseScale]. It changes no bit of the gradient.
	TrackNoise bool
	// MaxTarget makes the window's weight follow the noise scale, between Target
	// and this: see [Accumulator.Target]. It implies TrackNoise.
	MaxTarget float64
}

func (c *Config) check() error {
	set := 0
	for _, on := range []bool{c.Steps != 0, c.Ramp != nil, c.Target != 0} {
		if on {
			set++
		}
	}
	switch {
	case set != 1:
		return fmt.Errorf("%w: set exactly one of Steps, Ramp and Target, got %d of them", ErrConfig, set)
	case c.Steps < 0:
		return fmt.Errorf("%w: Steps must be at least 1, got %d", ErrConfig, c.Steps)
	case c.Mode < Mean || c.Mode > Sum:
		return fmt.Errorf("%w: Mode must be Mean, MeanOfSums or Sum, got %d", ErrConfig, int(c.Mode))
	case c.NonFinite != SkipWindow && c.NonFinite != SkipBatch:
		return fmt.Errorf("%w: NonFinite must be SkipWindow or SkipBatch, got %d", ErrConfig, int(c.NonFinite))
	case c.MaxTarget > 0 && c.Target == 0:
		return fmt.Errorf("%w: MaxTarget needs Target, and not Steps or Ramp", ErrConfig)
	case c.MaxTarget > 0 && c.MaxTarget < c.Target:
		return fmt.Errorf("%w: MaxTarget must be at least Target, %v, got %v", ErrConfig, c.Target, c.MaxTarget)
	}
	return errors.Join(check.Amount("Target", c.Target), check.Amount("Scale", c.Scale), check.Amount("MaxNorm", c.MaxNorm),
		check.Amount("MaxValue", c.MaxValue), check.Amount("MaxTarget", c.MaxTarget))
}

func (c *Config) tracksNoise() bool { return c.TrackNoise || c.MaxTarget > 0 }

// scale returns Scale, for which 0 means 1.
func (c *Config) scale() float64 { return cmp.Or(c.Scale, 1) }

// goal is what makes a window ready: a weight, or if that is 0, a number of micro-batches.
type goal struct {
	weight float64
	steps  int
}

func (g goal) reachedBy(w *window) bool {
	if g.weight == 0 {
		return w.pending >= g.steps
	}
	// Each addition may have lost half a unit in the last place.
	return w.weight >= g.weight-float64(g.weight*(float64(w.pending)*0x1p-53))
}
