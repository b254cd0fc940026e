package checkpoint

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// missingError shows the names in the file that are nearest to a missing one. It
// searches only when its text is wanted, because a load may pass over many optional names.
type missingError struct {
	name       string
	candidates iter.Seq[string]
}

func (e missingError) Error() string {
	var quoted []string
	for _, name := range nearest(e.name, e.candidates, 3) {
		quoted = append(quoted, fmt.Sprintf("%.120q", name))
	}
	if quoted == nil {
		return fmt.Sprintf("%q is not in the file", e.name)
	}
	return fmt.Sprintf("%q is not in the file, which does have %s", e.name, strings.Join(quoted, ", "))
}

// nearest returns the n candidates that are most like name. Those that differ only
// by a prefix, which is the usual cause, come first. The rest are ranked by the
// Dice coefficient of their pairs of neighbouring bytes.
func nearest(name string, candidates iter.Seq[string], n int) []string {
	type match struct {
		name  string
		score float64
	}
	var best []match
	wanted := pairsOf(name)
	for candidate := range candidates {
		pairs := pairsOf(candidate)
		m := match{candidate, 2 * float64(countShared(wanted, pairs)) / float64(len(wanted)+len(pairs))}
		if strings.HasSuffix(candidate, "."+name) || strings.HasSuffix(name, "."+candidate) {
			m.score++
		}
		best = append(best, m)
		slices.SortFunc(best, func(a, b match) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.name, b.name)) })
		best = best[:min(n, len(best))]
	}
	names := make([]string, len(best))
	for i, m := range best {
		names[i] = m.name
	}
	return names
}

// pairsOf returns the sorted pairs of neighbouring bytes in the end of a name.
func pairsOf(name string) []uint16 {
	const longest = 256
	name = "." + name[max(0, len(name)-longest):] + "."
	pairs := make([]uint16, len(name)-1)
	for i := range pairs {
		pairs[i] = uint16(name[i])<<8 | uint16(name[i+1])
	}
	slices.Sort(pairs)
	return pairs
}

// countShared returns how many elements two sorted lists have in common.
func countShared(a, b []uint16) (n int) {
	for len(a) > 0 && len(b) > 0 {
		switch cmp.Compare(a[0], b[0]) {
		case -1:
			a = a[1:]
		case 1:
			b = b[1:]
		default:
			a, b, n = a[1:], b[1:], n+1
		}
	}
	return n
}
