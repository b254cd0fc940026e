package rule

import (
	"fmt"

	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/state"
)

// Wrappers of one kind can be nested, and must then not share names in a checkpoint.
// The innermost Sparse uses "gradfold.sparse.", the next "gradfold.sparse2.", and so on.

// StateRoot returns how the names begin of a wrapper that has depth others of its kind inside it.
func StateRoot(kind string, depth int) string {
	if depth == 0 {
		return "gradfold." + kind + "."
	}
	return fmt.Sprintf("gradfold.%s%d.", kind, depth+1)
}

// FreeRoot returns the first root from that depth on that is not taken. A wrapper
// calls it after the State of its inner optimizer, and so also avoids the names of
// one that is hidden inside a user's wrapper. Where no names clash the root is that
// of the depth.
func FreeRoot(kind string, depth int, taken func(root string) bool) string {
	for taken(StateRoot(kind, depth)) {
		depth++
	}
	return StateRoot(kind, depth)
}

// TakenForAny reports whether root + parameter + "." + name is taken for any parameter.
func TakenForAny(r *state.Registry, view *params.Params, root, name string) bool {
	for _, b := range view.All() {
		if r.Taken(root + b.Name() + "." + name) {
			return true
		}
	}
	return false
}
