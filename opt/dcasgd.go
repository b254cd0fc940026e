package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/internal/sweep"
)

// The constants of DCASGDAdaptive.
const (
	squareKeep = 0.95
	squareGain = 0.05
	squareEps  = 1e-7
)

// corrector applies the DC-ASGD correction.
type corrector[A grad.Float] struct {
	params  *store.Params[A]
	lambda  float64
	squares *engine[A] // keeps s; nil unless adaptive
	out     *store.Gradients[A]
	op      kernels.Op[A]
	batch   sweep.Batch[A]
}

func newCorrector[A grad.Float](ps *grad.Params[A], cfg *DelayedConfig) (c *corrector[A], err error) {
	c = &corrector[A]{params: paramsOf(ps), lambda: cfg.Lambda, out: store.NewGradients(paramsOf(ps))}
	if cfg.Compensation == DCASGDAdaptive {
		c.squares, err = newEngine(ps, rule[A]{
			name:    "dcasgd",
			kernel:  kernels.OpMeanSquare,
			moments: [maxMoments]string{"square_avg"},
			squares: true,
			constants: func(op *kernels.Op[A], _ clock, _ float64) {
				op.Set(kernels.MeanSquareAlpha, squareKeep)
				op.Set(kernels.MeanSquareGain, squareGain)
			},
		}, nil)
	}
	return c, err
}

// correct returns g as it would be at the current weights rather than the
// pulled ones, valid until the next call. It does not advance s.
func (c *corrector[A]) correct(g *grad.Gradients[A], pulled *store.Params[A]) (*grad.Gradients[A], error) {
	entries, err := gradientsOf(g).For(c.params)
	if err != nil {
		return nil, err
	}
	c.op = kernels.GradientOp[A](kernels.OpDCASGD, g.Scale())
	c.op.Enable(kernels.DCASGDAdaptive, c.squares != nil)
	c.op.Set(kernels.DCASGDLambda, c.lambda)
	c.op.Set(kernels.DCASGDAlpha, squareKeep)
	c.op.Set(kernels.DCASGDGain, squareGain)
	c.op.Set(kernels.DCASGDEps, squareEps)

	corrected, now, then, next := c.out.Mirror(entries), c.params.Bindings(), pulled.Bindings(), 0
	for i := range entries {
		e := &entries[i]
		if !c.params.Has(e.Param) {
			continue
		}
		var squares []A
		if c.squares != nil {
			s := &c.squares.slots[e.Param]
			c.squares.fit(s, &now[e.Param])
			squares = s.moments[0]
		}
		c.batch.Add(&c.op, e.Runs, e.Values, corrected[next].Values, now[e.Param].Data, then[e.Param].Data, squares)
		next++
	}
	c.batch.Run(c.params.Parallelism())
	results := c.batch.Results()
	for i := range corrected {
		if e := &corrected[i]; e.Sparse() {
			e.ClearPadding()
		} else {
			e.Squares, e.Measured = results.Next(e.Size), true
		}
	}
	c.batch.Reset()
	if err := c.out.Adopt(corrected, 1, 0); err != nil {
		return nil, fmt.Errorf("after the DC-ASGD correction: %w", err)
	}
	return (*grad.Gradients[A])(c.out), nil
}

// check returns the error that advance would.
func (c *corrector[A]) check(g *grad.Gradients[A]) error {
	if c == nil || c.squares == nil {
		return nil
	}
	return c.squares.check(g, 0)
}

// advance moves s on, once the step on g has been taken.
func (c *corrector[A]) advance(g *grad.Gradients[A]) error {
	if c == nil || c.squares == nil {
		return nil
	}
	return c.squares.step(g, 0)
}
