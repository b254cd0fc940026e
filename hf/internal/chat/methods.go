package chat

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// A stringMethod is a method of Python's strings. With arguments of the wrong kinds it panics, which gives an error.
type stringMethod func(s *sandbox, text string, args []jinja.Value) jinja.Value

// stringMethods stand in for those of the engine that differ from Python's, or that need a limit.
var stringMethods = map[string]stringMethod{
	"strip":      stripper(strings.TrimFunc),
	"lstrip":     stripper(strings.TrimLeftFunc),
	"rstrip":     stripper(strings.TrimRightFunc),
	"startswith": affixTest(strings.HasPrefix),
	"endswith":   affixTest(strings.HasSuffix),
	"count":      count,
	"find":       find,
	"split":      split,
	"replace":    replace,
}

// member finds an attribute whose name is that of a method that the sandbox replaces or withholds.
func (s *sandbox) member(args []jinja.Value, _ map[string]jinja.Value) jinja.Value {
	receiver, name := args[0], args[1].AsString()
	switch {
	case receiver.IsDict() && receiver.AsDict().Has(name):
		return receiver.AsDict().Data[name]
	case receiver.IsString() && stringMethods[name] != nil:
		return s.callable("method", func(args []jinja.Value, named map[string]jinja.Value) jinja.Value {
			return s.asFilter(name)(append([]jinja.Value{s.touch(receiver)}, args...), named)
		})
	}
	return jinja.Undefined()
}

// asFilter returns a string method as a function whose first argument is the string.
func (s *sandbox) asFilter(method string) function {
	return func(args []jinja.Value, named map[string]jinja.Value) jinja.Value {
		switch {
		case len(named) > 0:
			return s.fail(unsupported.Errorf("%s with named arguments", method))
		case args[0].IsUndefined():
			return stringMethods[method](s, "", args[1:])
		case args[0].IsString():
			return stringMethods[method](s, args[0].AsString(), args[1:])
		}
		return stringMethods[method](s, args[0].String(), args[1:])
	}
}

func stripper(trim func(string, func(rune) bool) string) stringMethod {
	return func(_ *sandbox, text string, args []jinja.Value) jinja.Value {
		if len(args) == 0 || args[0].IsNone() {
			return jinja.NewString(trim(text, isSpace))
		}
		unwanted := map[rune]bool{}
		for _, r := range args[0].AsString() {
			unwanted[r] = true
		}
		return jinja.NewString(trim(text, func(r rune) bool { return unwanted[r] }))
	}
}

func affixTest(has func(text, affix string) bool) stringMethod {
	return func(s *sandbox, text string, args []jinja.Value) jinja.Value {
		if len(args) != 1 {
			return s.fail(unsupported.Errorf("startswith or endswith with a position"))
		}
		if args[0].IsList() {
			args = args[0].AsList().Items
		}
		return jinja.NewBool(slices.ContainsFunc(args, func(affix jinja.Value) bool { return has(text, affix.AsString()) }))
	}
}

func count(s *sandbox, text string, args []jinja.Value) jinja.Value {
	if len(args) != 1 {
		return s.fail(unsupported.Errorf("count with a position"))
	}
	return jinja.NewInt(int64(strings.Count(text, args[0].AsString())))
}

func find(s *sandbox, text string, args []jinja.Value) jinja.Value {
	if len(args) != 1 {
		return s.fail(unsupported.Errorf("find with a position"))
	}
	before, _, found := strings.Cut(text, args[0].AsString())
	if !found {
		return jinja.NewInt(-1)
	}
	return jinja.NewInt(int64(utf8.RuneCountInString(before)))
}

// limited returns count, or the limit that args has at an index, if that is lower and not negative.
func limited(count int, args []jinja.Value, index int) int {
	if index < len(args) && args[index].AsInt() >= 0 {
		return int(min(int64(count), args[index].AsInt()))
	}
	return count
}

func split(s *sandbox, text string, args []jinja.Value) jinja.Value {
	var parts []jinja.Value
	cuts := limited(len(text), args, 1)
	add := func(part string) {
		parts = append(parts, jinja.NewString(part))
		s.spend(valueCost)
	}
	if len(args) == 0 || args[0].IsNone() {
		for text = strings.TrimLeftFunc(text, isSpace); text != "" && s.err == nil; text = strings.TrimLeftFunc(text, isSpace) {
			end := strings.IndexFunc(text, isSpace)
			if end < 0 || len(parts) == cuts {
				end = len(text)
			}
			add(text[:end])
			text = text[end:]
		}
		return jinja.NewList(parts)
	}
	separator := args[0].AsString()
	if separator == "" {
		return s.fail(errors.New("the template splits at an empty separator"))
	}
	for len(parts) < cuts && s.err == nil {
		part, rest, found := strings.Cut(text, separator)
		if !found {
			break
		}
		add(part)
		text = rest
	}
	add(text)
	return jinja.NewList(parts)
}

func replace(s *sandbox, text string, args []jinja.Value) jinja.Value {
	old, replacement := args[0].AsString(), args[1].AsString()
	count := limited(strings.Count(text, old), args, 2)
	if !s.reserve(int64(count), int64(len(replacement))) {
		return jinja.Undefined()
	}
	return jinja.NewString(strings.Replace(text, old, replacement, count))
}
