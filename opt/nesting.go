package opt

import "github.com/gradfold/gradfold/grad"

// wrapped returns the optimizers directly inside one of this package's wrappers.
// It asks for the exact type, because a user's wrapper may embed one of them.
func wrapped[A grad.Float](o Optimizer[A]) []Optimizer[A] {
	switch o := o.(type) {
	case *Sparse[A]:
		return []Optimizer[A]{o.inner}
	case *Delayed[A]:
		return []Optimizer[A]{o.inner}
	case *EMA[A]:
		return []Optimizer[A]{o.inner}
	case *scaled[A]:
		return []Optimizer[A]{o.Optimizer}
	case *joined[A]:
		return o.parts
	default:
		return nil
	}
}

// nesting returns how deep wrappers of type W are nested in o, counting o itself.
// It cannot see into a user's wrapper.
func nesting[W Optimizer[A], A grad.Float](o Optimizer[A]) (depth int) {
	for _, inner := range wrapped(o) {
		depth = max(depth, nesting[W](inner))
	}
	if _, ok := o.(W); ok {
		depth++
	}
	return depth
}
