package train

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/grad"
)

// newNames decides which state a checkpoint may lack: that of parameters which
// were frozen when it was saved and are trained now, and that of a new average.
// The optimizer and the accumulator keep the fresh state that they have for those.
type newNames[A grad.Float] struct {
	trained    *grad.Params[A]
	newAverage bool

	missing  map[string]string // by parameter, the first of its names that the file lacks
	ruleless map[string]bool   // the parameters whose update rule the file does not name
}

// allow is asked about each name that the file lacks. It accepts any of a trained
// parameter for now, and check then refuses those of a parameter that is not new.
func (n *newNames[A]) allow(name string) bool {
	if n.newAverage && strings.HasPrefix(name, "gradfold.ema") {
		return true
	}
	param, ok := n.ownerOf(name)
	if !ok {
		return false
	}
	if n.missing == nil {
		n.missing, n.ruleless = map[string]string{}, map[string]bool{}
	}
	if n.missing[param] == "" {
		n.missing[param] = name
	}
	if name == "state."+param+".rule" {
		n.ruleless[param] = true
	}
	return true
}

// ownerOf finds the trained parameter in a name such as "state.<param>.step" or
// "gradfold.window.<param>.rows". Parameters may have dots in their names, so it
// takes the longest one that begins at the earliest place.
func (n *newNames[A]) ownerOf(name string) (param string, ok bool) {
	words := strings.Split(name, ".")
	first := map[string]int{"state": 1, "gradfold": 2}[words[0]]
	for ; first < len(words); first++ {
		for end := len(words); end > first; end-- {
			param = strings.Join(words[first:end], ".")
			if _, ok := n.trained.Lookup(param); ok {
				return param, true
			}
		}
	}
	return "", false
}

// check fails if state is missing for a parameter that was trained already.
// frozen is what the file says was not trained, or nil if it does not say, as
// those of the first release do not. In such a file a parameter was frozen if it
// has no rule while some other has.
func (n *newNames[A]) check(frozen []string, stored func(param string) bool) error {
	wasFrozen := map[string]bool{}
	for _, param := range frozen {
		wasFrozen[param] = true
	}
	if frozen == nil && len(n.ruleless) < n.trained.Len() {
		wasFrozen = n.ruleless
	}
	for _, param := range slices.Sorted(maps.Keys(n.missing)) {
		if wasFrozen[param] || !stored(param) {
			continue
		}
		name, hint := n.missing[param], ""
		if strings.HasPrefix(name, "gradfold.ema") {
			hint = "; if the average is new, set Checkpoints.NewAverage"
		}
		return fmt.Errorf("%q is not in the file%s", name, hint)
	}
	return nil
}
