package opt

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/state"
)

// EMAConfig holds the settings of [EMA].
type EMAConfig struct {
	_ [0]func()

	// Decay is at least 0 and below 1. The average spans about 1/(1−Decay) steps.
	Decay float64
}

// EMA wraps any [Optimizer], and keeps an exponential moving average of its weights
// to evaluate and export with [EMA.WithAverage]. The average starts as the weights
// after the first step, and after each later one becomes
//
//	Decay·average + (1−Decay)·w
//
// Rows that Rebind adds start in the same way, with the next step. Every step moves
// the whole average, so it costs a pass over all weights even if the gradient is
// sparse. To leave a large table out, wrap only the other parts of a [Join]. The
// average follows each update of a [Delayed], whichever of the two wraps the other.
type EMA[A grad.Float] struct {
	_     [0]func()
	inner Optimizer[A]
	ema   engine[A]
}

// NewEMA wraps inner, which nothing else should then step.
func NewEMA[A grad.Float](inner Optimizer[A], cfg EMAConfig) (*EMA[A], error) {
	if _, err := innerParams(inner, "EMA"); err != nil {
		return nil, err
	}
	runner, err := newEMARunner(&untyped[A]{Optimizer: inner}, kernels.Size[A](), cfg.Decay, nesting[*EMA[A]](inner))
	if err != nil {
		return nil, err
	}
	return &EMA[A]{inner: inner, ema: engine[A]{runner}}, nil
}

// SetConfig changes the decay between steps, for instance to warm it up.
func (e *EMA[A]) SetConfig(cfg EMAConfig) error {
	if runner, ok := orZero(e).ema.started.(interface{ setDecay(decay float64) error }); ok {
		return runner.setDecay(cfg.Decay)
	}
	return errNoEngine
}

// Step steps the inner optimizer, and if that succeeds, moves the average.
func (e *EMA[A]) Step(g *grad.Gradients[A], lr float64) error {
	return orZero(e).ema.runner().Step(gradientsOf(g), lr)
}

// WithAverage calls f while the parameters hold the average, and then puts the
// training weights back bit for bit, even if f panics. It holds a copy of them
// meanwhile. Weights that have not been through a step stay as they are. Inside f the
// EMA cannot step, be saved or be loaded, and WithAverage just calls its function.
func (e *EMA[A]) WithAverage(f func() error) error {
	return orZero(e).ema.runner().(Averager).WithAverage(f)
}

// State makes the inner optimizer and the average a [state.Part].
func (e *EMA[A]) State(r *state.Registry) { orZero(e).ema.runner().State(r) }
