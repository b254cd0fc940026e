package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// Wrappers of one kind can be nested, and must then not share names in a checkpoint.
// The innermost Sparse uses "gradfold.sparse.", the next "gradfold.sparse2.", and so on.
const (
	sparseKind  = "sparse"
	delayedKind = "delayed"
	emaKind     = "ema"
)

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

// stateRoot returns how the names begin of a wrapper that has depth others of its kind inside it.
func stateRoot(kind string, depth int) string {
	if depth == 0 {
		return "gradfold." + kind + "."
	}
	return fmt.Sprintf("gradfold.%s%d.", kind, depth+1)
}

// freeRoot returns the first root from that depth on that is not taken. A wrapper
// calls it after the State of its inner optimizer, and so also avoids the names of
// one that is hidden inside a user's wrapper. Where no names clash the root is that
// of the depth, as in the files of every release.
func freeRoot(kind string, depth int, taken func(root string) bool) string {
	for taken(stateRoot(kind, depth)) {
		depth++
	}
	return stateRoot(kind, depth)
}

// takenForAny reports whether root + parameter + "." + name is taken for any parameter.
func takenForAny[A grad.Float](r *state.Registry, params *store.Params[A], root, name string) bool {
	for _, b := range params.All() {
		if r.Taken(root + b.Name() + "." + name) {
			return true
		}
	}
	return false
}
