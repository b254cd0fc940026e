package rule

import (
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/internal/sweep"
)

// Step is what a Pass works on. It is valid until the last pass has run.
type Step[A kernels.Float] struct {
	Params    *params.Params
	Updates   []Update[A]      // one for each parameter of the view that has a gradient
	Entries   []store.Entry[A] // the whole gradient, also outside the view
	Scale, LR float64          // the gradient's pending scale, and the learning rate

	// Batch takes a pass's work. Add and AddOperands put the usual kinds there.
	Batch sweep.Batch[A]

	// Scratch is for the passes to keep memory in, from step to step and across SetRule.
	Scratch any

	ops       []kernels.Op[A]
	reducing  []reducing[A]
	runOutput []float64
}

// Update is one parameter's part in a step.
type Update[A kernels.Float] struct {
	*State[A]
	Param   *params.Binding
	Weights []A
	Grad    *store.Entry[A]

	// Result is what the reductions gave in the latest pass whose kernel had any.
	Result kernels.Result

	sameClock bool // whether the clock equals that of the previous update
}

// reducing is a call whose results are wanted.
type reducing[A kernels.Float] struct {
	update *Update[A]
	kernel kernels.Kernel
	perRun []float64 // nil for a dense call
}

// NewOp returns a kernel that scales the gradient. It lasts until the pass has run.
func (s *Step[A]) NewOp(kernel kernels.Kernel) *kernels.Op[A] {
	s.ops = append(s.ops, kernels.Op[A]{})
	op := &s.ops[len(s.ops)-1]
	op.SetGradient(kernel, s.Scale)
	return op
}

func (s *Step[A]) keep(op kernels.Op[A]) *kernels.Op[A] {
	s.ops = append(s.ops, op)
	return &s.ops[len(s.ops)-1]
}

// Add runs op on the elements that the gradient covers. Its operands are the
// gradient, the weights and the rule's arrays, which must have the parameter's shape.
func (s *Step[A]) Add(op *kernels.Op[A], u *Update[A]) {
	const before = 2 // operands that precede the arrays
	var operands [kernels.MaxOperands]kernels.Operand
	operands[0], operands[1] = kernels.OperandOf(u.Grad.Values), kernels.OperandOf(u.Weights)
	shared := op
	for i := range u.arrays {
		operands[before+i] = u.Operand(i)
		if u.arrays[i].half != nil {
			if op == shared { // Each parameter has random bits of its own.
				op = s.keep(*op)
			}
			op.Seed(before+i, u.noiseKey(i), operands[before+i])
		}
	}
	s.AddOperands(op, u, operands[:before+len(u.arrays)]...)
}

// AddOperands is Add for other operands. If op has reductions, then so must all
// kernels of the pass, and the next pass finds the results in u.
func (s *Step[A]) AddOperands(op *kernels.Op[A], u *Update[A], operands ...kernels.Operand) {
	var perRun []float64
	reductions := op.Kernel.Reductions()
	if !u.Grad.Sparse() {
		s.Batch.Spans().AppendOperands(op, u.Grad.Size, operands)
	} else if call := s.Batch.AddRunsOf(op, u.Grad.Runs, operands); reductions > 0 {
		start, n := len(s.runOutput), reductions*u.Grad.Count()
		s.runOutput = slices.Grow(s.runOutput, n)[:start+n]
		perRun = s.runOutput[start:]
		call.Into(perRun)
	}
	if reductions > 0 {
		s.reducing = append(s.reducing, reducing[A]{u, op.Kernel, perRun})
	}
}

// run runs the passes, and then lets go of the gradient.
func (s *Step[A]) run(passes ...Pass[A]) {
	for _, pass := range passes {
		pass(s)
		if !s.Batch.Empty() || len(s.reducing) > 0 {
			s.Batch.Run(s.Params.Parallelism())
			s.collectResults()
			s.Batch.Reset()
		}
		s.ops = s.ops[:0]
	}
	clear(s.Updates)
	s.Updates, s.Entries = s.Updates[:0], nil
}

func (s *Step[A]) collectResults() {
	if len(s.reducing) == 0 {
		return
	}
	dense := s.Batch.Results()
	for _, r := range s.reducing {
		if r.update.Grad.Sparse() {
			r.update.Result = r.kernel.Combine(r.perRun)
		} else {
			r.update.Result = dense.NextAll(r.update.Grad.Size)
		}
	}
	s.reducing, s.runOutput = s.reducing[:0], s.runOutput[:0]
}
