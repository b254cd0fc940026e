package opt

import (
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/exact"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// adafactorPasses takes Adafactor's step in four passes. The engine runs the
// kernels on a vector, and a factored runs them on the lines of a matrix.
type adafactorPasses[A grad.Float] struct {
	cfg AdafactorConfig

	gainStep int // the step for which gain was last computed
	gain     float64
}

// matrixOf returns what works on a parameter's lines, or nil for a vector.
func matrixOf[A grad.Float](u *rule.Update[A]) *factored[A] {
	m, _ := u.Scratch.(*factored[A])
	return m
}

// gainAt returns γ, the weight of the new squares in their averages.
func (p *adafactorPasses[A]) gainAt(step int) float64 {
	if step != p.gainStep {
		p.gainStep, p.gain = step, exact.Power(1/float64(step), -p.cfg.Beta2Decay)
	}
	return p.gain
}

func (p *adafactorPasses[A]) eps1() float64 {
	switch {
	case p.cfg.Eps1 > 0:
		return p.cfg.Eps1
	case kernels.Size[A]() == 4:
		return 0x1p-23
	default:
		return 0x1p-52
	}
}

// square averages a vector's squares, or sums a matrix's by line and by column.
func (p *adafactorPasses[A]) square(s *rule.Step[A], u *rule.Update[A]) {
	if u.Param.Rank() < 2 || u.Param.Row() == 0 {
		op := s.NewOp(kernels.OpMeanSquare)
		op.Set(kernels.MeanSquareAlpha, 1-p.gainAt(u.Step))
		op.Set(kernels.MeanSquareGain, p.gainAt(u.Step))
		p.addVector(s, u, op)
		return
	}
	if u.Scratch == nil {
		u.Scratch = newFactored[A](u.Param.Shape())
	}
	matrixOf(u).addSquares(s, u)
}

// factor averages a matrix's sums, and turns them into factors.
func (p *adafactorPasses[A]) factor(s *rule.Step[A], u *rule.Update[A]) {
	if m := matrixOf(u); m != nil {
		m.addFactors(s, p.gainAt(u.Step), p.eps1())
	}
}

// measure finds the norms of the weights and of the update.
func (p *adafactorPasses[A]) measure(s *rule.Step[A], u *rule.Update[A]) {
	p.add(s, u, p.newOp(s, u, kernels.OpAdafactorNorms))
}

// descend moves the weights.
func (p *adafactorPasses[A]) descend(s *rule.Step[A], u *rule.Update[A]) {
	squares, n := u.Result, covered(&u.Grad.Runs)
	if m := matrixOf(u); m != nil {
		squares, n = m.norms()
	}
	if n == 0 {
		return
	}
	rms := func(squares float64) float64 { return math.Sqrt(finite(squares) / float64(n)) }
	rate := min(s.LR, 1/math.Sqrt(float64(u.Step))) * max(p.cfg.Eps2, rms(squares[0]))
	op := p.newOp(s, u, kernels.OpAdafactor)
	op.Set(kernels.AdafactorShrink, 1-float64(s.LR*p.cfg.WeightDecay))
	op.Set(kernels.AdafactorRate, rate/max(1, rms(squares[1])/p.cfg.D))
	p.add(s, u, op)
}

// newOp is for OpAdafactorNorms and OpAdafactor, which share these places.
func (p *adafactorPasses[A]) newOp(s *rule.Step[A], u *rule.Update[A], kernel kernels.Kernel) *kernels.Op[A] {
	op := s.NewOp(kernel)
	op.Enable(kernels.AdafactorUnfactored, matrixOf(u) == nil)
	op.Set(kernels.AdafactorRowFactor, 1)
	op.Set(kernels.AdafactorMaxFactor, 1/max(p.eps1(), rootFloor[A](FullPrecision, p.gainAt(u.Step))))
	return op
}

func (p *adafactorPasses[A]) add(s *rule.Step[A], u *rule.Update[A], op *kernels.Op[A]) {
	if m := matrixOf(u); m != nil {
		m.addLines(s, op)
	} else {
		p.addVector(s, u, op)
	}
}

func (p *adafactorPasses[A]) addVector(s *rule.Step[A], u *rule.Update[A], op *kernels.Op[A]) {
	s.AddOperands(op, u, kernels.OperandOf(u.Grad.Values), kernels.OperandOf(u.Weights), u.Operand(variance))
}

// covered returns the elements in the runs, without their padding.
func covered(runs *kernels.Runs) (elements int) {
	if runs.Width == 0 {
		return runs.Size
	}
	for run := range runs.Index {
		_, n := runs.At(run)
		elements += n
	}
	return elements
}
