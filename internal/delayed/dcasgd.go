package delayed

import (
	"fmt"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
)

// The constants of DCASGDAdaptive.
const (
	squareKeep = 0.95
	squareGain = 0.05
	squareEps  = 1e-7
)

// corrector applies the DC-ASGD correction. Its rule keeps s, if it is adaptive.
// The correction is a pass that reads s, and the rule's step then moves s on.
type corrector[A kernels.Float] struct {
	engine *rule.Engine[A]
	cfg    Config
	out    store.AnyGradients

	// These are set during correct.
	pulled    *params.Params
	corrected []store.Entry[A]
}

func newCorrector[A kernels.Float](view *params.Params, cfg Config) *corrector[A] {
	engine := rule.New(view, rule.Rule[A]{
		Name:    "dcasgd",
		Arrays:  []rule.Array{rule.Array{Name: "square_avg"}.If(cfg.Adaptive)},
		Squares: true,
		Passes: []rule.Pass[A]{rule.Elementwise(kernels.OpMeanSquare, func(op *kernels.Op[A], _ *rule.Clock, _ float64) {
			op.Set(kernels.MeanSquareAlpha, squareKeep)
			op.Set(kernels.MeanSquareGain, squareGain)
		})},
	})
	return &corrector[A]{engine: engine, cfg: cfg, out: store.NewAnyGradients(view, kernels.Size[A]())}
}

// correct returns g as it would be at the current weights rather than the
// pulled ones, valid until the next call. It does not advance s.
func (c *corrector[A]) correct(g store.AnyGradients, pulled *params.Params) (store.AnyGradients, error) {
	c.pulled = pulled
	err := c.engine.Preview(g, c.write, c.noteSquares)
	c.pulled = nil
	if err != nil {
		return nil, err
	}
	if err := store.Adopt(c.out, c.corrected, 1); err != nil {
		return nil, fmt.Errorf("after the DC-ASGD correction: %w", err)
	}
	return c.out, nil
}

// write is the pass that computes the corrected gradient.
func (c *corrector[A]) write(s *rule.Step[A]) {
	op := s.NewOp(kernels.OpDCASGD)
	op.Enable(kernels.DCASGDAdaptive, c.cfg.Adaptive)
	op.Set(kernels.DCASGDLambda, c.cfg.Lambda)
	op.Set(kernels.DCASGDAlpha, squareKeep)
	op.Set(kernels.DCASGDGain, squareGain)
	op.Set(kernels.DCASGDEps, squareEps)

	c.corrected = store.Mirror(c.out, s.Entries)
	pulled := c.pulled.Bindings()
	for i := range s.Updates {
		u := &s.Updates[i]
		s.AddOperands(op, u, kernels.OperandOf(u.Grad.Values), kernels.OperandOf(c.corrected[i].Values),
			kernels.OperandOf(u.Weights), kernels.OperandOf(params.Data[A](&pulled[u.Grad.Param])), u.Operand(0))
	}
}

// noteSquares keeps the squares that write has summed, so that the norm needs no
// pass of its own. Those of a sparse entry are summed in another order, later.
func (c *corrector[A]) noteSquares(s *rule.Step[A]) {
	for i := range c.corrected {
		if e := &c.corrected[i]; e.Sparse() {
			e.ClearPadding()
		} else {
			e.Squares, e.Measured = s.Updates[i].Result[0], true
		}
	}
}
