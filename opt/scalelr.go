package opt

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/rule"
)

// ScaleLR returns inner with every learning rate multiplied by factor. Under
// [Join] it gives a group its own rate, on the same schedule as the others. The
// factor applies to the schedule's floor too, which PyTorch's groups share instead.
func ScaleLR[A grad.Float](inner Optimizer[A], factor float64) (Optimizer[A], error) {
	if _, err := innerParams(inner, "ScaleLR"); err != nil {
		return nil, err
	}
	if err := check.Amount("the factor", factor); err != nil {
		return nil, err
	}
	return &scaled[A]{inner, factor}, nil
}

type scaled[A grad.Float] struct {
	Optimizer[A]
	factor float64
}

// Check and Step check the rate themselves, because a factor of 0 would hide a negative one.

func (s *scaled[A]) Check(g *grad.Gradients[A], lr float64) error {
	if err := rule.CheckRate(lr); err != nil {
		return err
	}
	return s.Optimizer.Check(g, lr*s.factor)
}

func (s *scaled[A]) Step(g *grad.Gradients[A], lr float64) error {
	if err := rule.CheckRate(lr); err != nil {
		return err
	}
	return s.Optimizer.Step(g, lr*s.factor)
}
