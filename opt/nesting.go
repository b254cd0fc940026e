package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
)

// nesting returns how deep Sparse and Delayed are nested in o, counting o.
func nesting[A grad.Float](o Optimizer[A]) (sparse, delayed int) {
	switch o := o.(type) {
	case *Sparse[A]:
		sparse, delayed = nesting(o.inner)
		sparse++
	case *Delayed[A]:
		sparse, delayed = nesting(o.inner)
		delayed++
	case *scaled[A]:
		return nesting(o.Optimizer)
	case *joined[A]:
		for _, part := range o.parts {
			s, d := nesting(part)
			sparse, delayed = max(sparse, s), max(delayed, d)
		}
	}
	return sparse, delayed
}

// stateRoot keeps a wrapper's names apart from those of its kind inside it.
func stateRoot(kind string, depth int) string {
	if depth == 0 {
		return "gradfold." + kind + "."
	}
	return fmt.Sprintf("gradfold.%s%d.", kind, depth+1)
}
