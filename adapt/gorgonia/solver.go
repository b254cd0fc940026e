package gorgonia

import (
	"errors"
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

// Solver is a gorgonia.Solver for nodes of element type A. It is for one goroutine.
type Solver[A float32 | float64] struct {
	_            [0]func()
	build        func(*grad.Params[A]) (opt.Optimizer[A], error)
	schedule     opt.Schedule
	accumulation grad.Config

	// These are nil until the solver has seen its model.
	model     *binding[A]
	optimizer opt.Optimizer[A]
	acc       *grad.Accumulator[A]
}

var _ gorgonia.Solver = (*Solver[float32])(nil)

// NewSolver returns a solver whose optimizer is build(parameters, cfg). Build is
// a constructor such as opt.NewAdamW[float32], or a function of your own that
// joins or wraps several. The parameters have the nodes' names and order; a name
// that is missing or repeated becomes "node#i" or "name#i".
//
// The schedule advances once for each window. With no Steps, Ramp or Target in
// accumulation, Steps is 1. A mistake in any argument is an error from the
// first Step or Bind.
func NewSolver[A float32 | float64, C any, O opt.Optimizer[A]](
	build func(*grad.Params[A], C) (O, error), cfg C, schedule opt.Schedule, accumulation grad.Config,
) *Solver[A] {
	if accumulation.Steps == 0 && accumulation.Ramp == nil && accumulation.Target == 0 {
		accumulation.Steps = 1
	}
	s := &Solver[A]{schedule: schedule, accumulation: accumulation}
	if build != nil {
		s.build = func(ps *grad.Params[A]) (opt.Optimizer[A], error) { return build(ps, cfg) }
	}
	return s
}

// Bind shows the solver its model without taking a step. Step does that too, so
// it is needed only to load a checkpoint into a new solver.
//
// Every later model must have as many nodes, of the same sizes and in the same
// order. A node whose value was replaced keeps its optimizer state.
func (s *Solver[A]) Bind(model []gorgonia.ValueGrad) error {
	if s == nil || s.build == nil || s.schedule == nil {
		return fmt.Errorf("%w: a Solver must come from NewSolver, with an optimizer and a schedule", grad.ErrConfig)
	}
	if s.model != nil {
		return s.model.follow(model)
	}
	if len(model) == 0 {
		return fmt.Errorf("%w: the model has no nodes", grad.ErrParam)
	}
	b, err := bind[A](model)
	if err != nil {
		return err
	}
	optimizer, err := s.build(&b.params)
	if err != nil {
		return err
	}
	if optimizer == nil || optimizer.Params() == nil {
		return fmt.Errorf("%w: the function given to NewSolver returned no optimizer", grad.ErrConfig)
	}
	// On the optimizer's own view, so that frozen nodes stay out of the norm.
	acc, err := grad.NewAccumulator(optimizer.Params(), s.accumulation)
	if err != nil {
		return err
	}
	s.model, s.optimizer, s.acc = b, optimizer, acc
	return nil
}

// Step adds the nodes' gradients to the window and zeroes them, as Gorgonia's
// solvers do. When that fills the window it updates the nodes' values.
//
// A NaN or an infinity never reaches the values. It costs its window, or with
// grad.SkipBatch its micro-batch, and is reported as grad.ErrNonFinite; training
// can go on. An error from the optimizer also costs the window. Any other error
// changes nothing.
func (s *Solver[A]) Step(model []gorgonia.ValueGrad) error { return s.StepWeighted(model, 1) }

// StepWeighted is Step for micro-batches of uneven size: weight is the number of
// samples or tokens in this one.
func (s *Solver[A]) StepWeighted(model []gorgonia.ValueGrad, weight float64) error {
	if err := s.Bind(model); err != nil {
		return err
	}
	grads, err := s.model.readGradients()
	if err != nil {
		return err
	}
	err = s.acc.Add(weight, grads...)
	// Gorgonia's machines add to a gradient, so a NaN that stayed would spoil every later one.
	if err == nil || errors.Is(err, grad.ErrNonFinite) {
		s.model.zeroGradients()
	}
	if err != nil || !s.acc.Ready() {
		return err
	}
	return s.update()
}

// Flush updates the values from a window that is not full, such as an epoch's
// last. With nothing accumulated it does nothing.
func (s *Solver[A]) Flush() error {
	if s == nil || s.model == nil {
		return nil
	}
	if err := s.model.follow(s.model.nodes); err != nil {
		return err
	}
	return s.update()
}

func (s *Solver[A]) update() error {
	step := s.acc.Windows()
	g, err := s.acc.Take()
	if errors.Is(err, grad.ErrEmpty) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.optimizer.Step(g, s.schedule(step))
}

// State makes the solver a state.Part for package checkpoint. It covers the
// nodes' values, the optimizer, the open window and the place in the schedule.
func (s *Solver[A]) State(r *state.Registry) {
	if s == nil || s.model == nil {
		r.Fail(fmt.Errorf("%w: the Solver has not seen its model: call Bind first", grad.ErrConfig))
		return
	}
	if err := s.model.follow(s.model.nodes); err != nil {
		r.Fail(err)
		return
	}
	s.model.params.State(r)
	s.optimizer.State(r)
	s.acc.State(r)
}
