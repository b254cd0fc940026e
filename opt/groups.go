package opt

import (
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
)

// Group is the settings that [Groups] gives a parameter.
type Group struct {
	_ [0]func()

	// LRFactor multiplies the learning rate, as [ScaleLR] does. It has no default:
	// 1 leaves the rate as it is, and at 0 the parameter does not move. A 0 that looks
	// forgotten is [grad.ErrConfig]: one beside a WeightDecay, or one in every group.
	LRFactor float64
	// WeightDecay is handed to the function that builds the group's optimizer.
	WeightDecay float64
}

func (g Group) check() error {
	if g.LRFactor == 0 && g.WeightDecay > 0 {
		return fmt.Errorf("%w: it has a WeightDecay and an LRFactor of 0, so it would neither learn nor decay; "+
			"set LRFactor to 1 for the plain rate, or return Group{} to hold it still", grad.ErrConfig)
	}
	return errors.Join(check.Amount("LRFactor", g.LRFactor), check.Amount("WeightDecay", g.WeightDecay))
}

// Groups gives each parameter of ps its own rate factor and weight decay. It asks
// groupOf once about each parameter, and calls build once for each distinct answer,
// with a view of the parameters that gave it. The result is the [Join] of those
// optimizers, each under its [ScaleLR].
//
// State is saved by parameter, so a checkpoint loads into any other grouping of the
// same rule. To freeze a parameter and keep no state for it, leave it out of ps
// with [grad.Params.Select].
func Groups[A grad.Float, O Optimizer[A]](
	ps *grad.Params[A],
	groupOf func(grad.Param[A, grad.Dyn]) Group,
	build func(view *grad.Params[A], weightDecay float64) (O, error),
) (Optimizer[A], error) {
	if ps == nil || groupOf == nil || build == nil {
		return nil, fmt.Errorf("%w: Groups needs Params and two functions, got nil", grad.ErrConfig)
	}
	groups, err := partition(ps, groupOf)
	if err != nil {
		return nil, err
	}
	parts := make([]Optimizer[A], len(groups))
	for i, g := range groups {
		inner, err := build(typedParams[A](paramsOf(ps).ViewOf(g.indexes)), g.WeightDecay)
		if err == nil {
			parts[i], err = ScaleLR(inner, g.LRFactor)
		}
		if err != nil {
			return nil, fmt.Errorf("the group with LRFactor %v and WeightDecay %v: %w", g.LRFactor, g.WeightDecay, err)
		}
	}
	if ps.Len() > 0 && len(groups) == 1 && groups[0].LRFactor == 0 {
		return nil, fmt.Errorf("%w: every parameter has an LRFactor of 0, so nothing would be trained; set it to 1 for the plain rate", grad.ErrConfig)
	}
	return Join(parts...)
}

// groupMembers is a group with the indexes of its parameters, ascending.
type groupMembers struct {
	Group
	indexes []int
}

// partition returns the groups in the order of their first parameters. A set
// without parameters has one empty group, since a Join needs a part.
func partition[A grad.Float](ps *grad.Params[A], groupOf func(grad.Param[A, grad.Dyn]) Group) ([]groupMembers, error) {
	if ps.Len() == 0 {
		return []groupMembers{{}}, nil
	}
	var groups []groupMembers
	numbers := map[[2]float64]int{}
	for p := range ps.All() {
		g := groupOf(p)
		if err := g.check(); err != nil {
			return nil, fmt.Errorf("the group of %q: %w", p.Name(), err)
		}
		key := [2]float64{g.LRFactor, g.WeightDecay}
		number, known := numbers[key]
		if !known {
			number, numbers[key] = len(groups), len(groups)
			groups = append(groups, groupMembers{Group: g})
		}
		groups[number].indexes = append(groups[number].indexes, p.Index())
	}
	return groups, nil
}
