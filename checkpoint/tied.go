package checkpoint

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/state"
)

// PyTorch lists a tied weight under each of its names, but its optimizer state only
// under the first. This file finds that state for a program that uses another name.

// stateName is the name of an optimizer's tensor, prefix + "state." + param + "." + key.
type stateName struct{ prefix, param, key string }

func parseStateName(name string) (n stateName, ok bool) {
	start := strings.Index("."+name, ".state.")
	if start < 0 {
		return n, false
	}
	rest := name[start+len("state."):]
	dot := strings.LastIndexByte(rest, '.')
	if dot < 0 {
		return n, false
	}
	return stateName{name[:start], rest[:dot], rest[dot+1:]}, true
}

// groupByWeight returns the names of optimizer state, by the name of their weight.
func groupByWeight(names []string) map[string][]stateName {
	groups := map[string][]stateName{}
	for _, name := range names {
		if n, ok := parseStateName(name); ok {
			groups[n.prefix+n.param] = append(groups[n.prefix+n.param], n)
		}
	}
	return groups
}

// aliasTiedState gives a weight that has no state in the file the state of an
// equal weight, if no part would otherwise load that.
func (s *source) aliasTiedState(parts []state.Part) error {
	var inFile, inParts []string
	for _, t := range s.file.Tensors {
		inFile = append(inFile, t.Name)
	}
	stored := groupByWeight(inFile)
	if len(stored) == 0 {
		return nil
	}
	// A save lists the parts' names, and changes nothing. The load reports any fault of theirs.
	_ = state.Export(func(items []state.Item, _ map[string]string) error {
		for _, item := range items {
			inParts = append(inParts, item.Name)
		}
		return nil
	}, parts...)
	wanted := groupByWeight(inParts)
	lacking := slices.DeleteFunc(inFile, func(name string) bool { return wanted[name] == nil || stored[name] != nil })
	if len(lacking) == 0 {
		return nil
	}
	unclaimed := slices.DeleteFunc(slices.Sorted(maps.Keys(stored)), func(name string) bool { return wanted[name] != nil })
	if len(unclaimed) == 0 {
		return nil
	}

	twins := map[string]string{} // the unclaimed weights, by their digest
	for _, name := range unclaimed {
		weight := name
		if _, ok := s.index[name]; !ok {
			weight = s.file.Metadata[name] // where safetensors names the one that it kept
		}
		if _, ok := s.index[weight]; !ok {
			return fmt.Errorf("%w: the file has optimizer state for %q but no such weight, and none for %q: if they are tied, save the state under that name",
				ErrMismatch, name, lacking[0])
		}
		digest, err := s.digest(weight)
		if err != nil {
			return err
		}
		twins[digest] = name
	}
	for _, name := range lacking {
		digest, err := s.digest(name)
		if err != nil {
			return err
		}
		ours := wanted[name][0]
		for _, theirs := range stored[twins[digest]] {
			s.index[ours.withKey(theirs.key)] = s.index[theirs.withKey(theirs.key)]
		}
	}
	return nil
}

func (n stateName) withKey(key string) string { return n.prefix + "state." + n.param + "." + key }

// digest is equal for two tensors only if their types, shapes and values are.
func (s *source) digest(name string) (string, error) {
	t, hash := s.tensor(name), sha256.New()
	err := s.eachChunk(t, func(_ int, chunk []byte) { hash.Write(chunk) })
	return fmt.Sprintf("%s %v %x", t.Dtype, t.Shape, hash.Sum(nil)), err
}
