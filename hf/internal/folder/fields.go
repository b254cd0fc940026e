package folder

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// Fields is a JSON object whose values are not yet decoded.
type Fields map[string]json.RawMessage

// Allow refuses a field of the given names unless it is absent, null, or one of the values listed for it,
// which are written as compact JSON.
func (f Fields) Allow(allowed map[string][]string) error {
	for _, name := range slices.Sorted(maps.Keys(allowed)) {
		var value bytes.Buffer
		if json.Compact(&value, f[name]) != nil {
			continue // The field is absent.
		}
		if value.String() != "null" && !slices.Contains(allowed[name], value.String()) {
			return unsupported.Errorf("%.60s = %.80s", name, value.String())
		}
	}
	return nil
}

// List is a setting that Python lets be one value or a list of them.
type List[T int | string] []T

// UnmarshalJSON reads null, one value or a list.
func (l *List[T]) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && string(text) != "null" {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]T)(l))
}
