package cli

import (
	"fmt"
	"strings"

	"github.com/gradfold/gradfold/state"
)

// Pin returns a part for train.Checkpoints.Extra that keeps a run from being resumed with
// another value of a setting, such as one that decides the data. A checkpoint that does
// not record the setting takes the present value.
func Pin[T string | int | uint64](setting string, value T) state.Part {
	return state.Optional(pin{setting, fmt.Sprint(value)})
}

type pin struct{ setting, value string }

func (p pin) State(r *state.Registry) {
	stored := string(state.Slice(r, "pinned."+strings.TrimPrefix(p.setting, "-"), []byte(p.value)))
	if stored != p.value {
		r.Fail(fmt.Errorf("it is of a run with %s %s, and this one has %s: go back to that, or give this run a folder of its own", p.setting, stored, p.value))
	}
}
