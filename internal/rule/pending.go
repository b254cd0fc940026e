package rule

import (
	"fmt"
	"sync"

	"github.com/gradfold/gradfold/state"
)

// A file of a Sparse or a Delayed can hold gradients that have not been applied yet.
// If it is loaded without that wrapper, the rule refuses to train on without them.

// pendingNames gives, for each wrapper, a name that it always stores and one that shows such gradients.
var pendingNames = []struct{ kind, always, pending string }{
	{"sparse", ".holding", ".residual"},
	{"delayed", ".applied", ".queue_0"},
}

// taken is the set of takenNames of the running loads. Registry.Taken cannot serve,
// since the wrapper comes after the rule, and at the end of a load the prefix is gone.
var taken sync.Map

type takenName struct {
	r    *state.Registry
	name string
}

// TakePending says that a wrapper loads the gradients of that name.
func TakePending(r *state.Registry, name string) {
	taken.Store(takenName{r, name}, nil)
	r.Defer(func() { taken.Delete(takenName{r, name}) })
}

// watchPending sets refusal if a load leaves gradients for a parameter in the file.
func watchPending(r *state.Registry, param string, refusal *error) {
	for _, names := range pendingNames {
		for depth := 0; r.Has(StateRoot(names.kind, depth) + param + names.always); depth++ {
			name := StateRoot(names.kind, depth) + param + names.pending
			if !r.Has(name) {
				continue
			}
			r.OnLoad(func() {
				if _, ok := taken.Load(takenName{r, name}); !ok {
					*refusal = fmt.Errorf("%w: it has gradients in %q that were never applied; load it into the wrapper "+
						"that saved it to keep them, or call the rule's SetConfig to drop them", state.ErrMismatch, name)
				}
			})
		}
	}
}
