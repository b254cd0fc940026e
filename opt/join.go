package opt

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/state"
)

// Join makes one optimizer of several that are built on disjoint views of one
// set (see [grad.Params.Select]). Its Params is their union. It checks every
// part before it steps any. Views that overlap, or that are of different sets,
// are [grad.ErrParam].
func Join[A grad.Float](parts ...Optimizer[A]) (Optimizer[A], error) {
	if len(parts) == 0 {
		return nil, fmt.Errorf("%w: Join needs at least one optimizer", grad.ErrConfig)
	}
	views := make([]*params.Params, len(parts))
	for i, part := range parts {
		var err error
		if views[i], err = innerParams(part, "Join"); err != nil {
			return nil, err
		}
	}
	union, err := params.Union(views)
	if err != nil {
		return nil, err
	}
	return &joined[A]{typedParams[A](union), slices.Clone(parts)}, nil
}

type joined[A grad.Float] struct {
	params *grad.Params[A]
	parts  []Optimizer[A]
}

func (j *joined[A]) Params() *grad.Params[A] { return j.params }

func (j *joined[A]) Check(g *grad.Gradients[A], lr float64) error {
	for _, part := range j.parts {
		if err := part.Check(g, lr); err != nil {
			return err
		}
	}
	return nil
}

func (j *joined[A]) Step(g *grad.Gradients[A], lr float64) error {
	if err := j.Check(g, lr); err != nil {
		return err
	}
	for i, part := range j.parts {
		if err := part.Step(g, lr); err != nil {
			return fmt.Errorf("part %d of Join passed Check and failed Step, after the parts before it had stepped: %w", i, err)
		}
	}
	return nil
}

func (j *joined[A]) State(r *state.Registry) {
	for _, part := range j.parts {
		part.State(r)
	}
}
