package peft

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// AllLinear is the target that stands for every linear layer but the head.
const AllLinear = "all-linear"

// Selects reports whether an entry of a list of target_modules selects a module: it must be the end of
// the module's name, in whole parts.
func Selects(target, module string) bool {
	return module == target || strings.HasSuffix(module, "."+target)
}

// selector is a list of targets, or one regular expression for whole names.
type selector struct {
	names     []string
	pattern   *regexp.Regexp
	allLinear bool
}

func (s *selector) UnmarshalJSON(text []byte) (err error) {
	var pattern string
	if text[0] != '"' {
		return json.Unmarshal(text, &s.names)
	}
	if err := json.Unmarshal(text, &pattern); err != nil {
		return err
	}
	s.allLinear = strings.EqualFold(pattern, AllLinear)
	s.pattern, err = compile("^", pattern)
	return err
}

func (s *selector) selects(module string) bool {
	if s.pattern != nil {
		return s.pattern.MatchString(module)
	}
	return slices.ContainsFunc(s.names, func(target string) bool { return Selects(target, module) })
}

// compile returns a pattern that must match from start to the end of a name.
func compile(start, pattern string) (*regexp.Regexp, error) {
	compiled, err := regexp.Compile(start + "(?:" + pattern + ")$")
	if err != nil {
		return nil, unsupported.Errorf("the pattern of module names %.100q", pattern)
	}
	return compiled, nil
}

// overrides gives some modules a value of their own. The first pattern that matches the end of a name decides.
type overrides []override

type override struct {
	pattern *regexp.Regexp
	value   float64
}

func (o *overrides) UnmarshalJSON(text []byte) error {
	var values map[string]float64
	if err := json.Unmarshal(text, &values); err != nil {
		return err
	}
	// A map has no order, so a second reading takes the keys as they come.
	d := json.NewDecoder(bytes.NewReader(text))
	for d.More() {
		token, err := d.Token()
		if err != nil {
			return fmt.Errorf("a rank_pattern or alpha_pattern: %w", err)
		}
		if key, ok := token.(string); ok {
			pattern, err := compile(`^(?:.*\.)?`, key)
			if err != nil {
				return err
			}
			*o = append(*o, override{pattern, values[key]})
		}
	}
	return nil
}

func (o overrides) value(module string, otherwise float64) float64 {
	for _, entry := range o {
		if entry.pattern.MatchString(module) {
			return entry.value
		}
	}
	return otherwise
}
