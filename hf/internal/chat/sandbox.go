package chat

import (
	"errors"
	"time"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// Sizes and work are counted in one unit, which is about a byte.
const (
	valueCost   = 32  // for a value, beyond its text and its items; and for a token of the template, each time it is run
	messageCost = 512 // for a message, beyond its text

	// A rendering may make values of baseSize plus sizeFactor times its input, and do workFactor times that much work.
	baseSize   = 1 << 20
	sizeFactor = 8
	workFactor = 64

	maxCallDepth  = 16
	maxValueDepth = 64
)

var (
	errTooLong  = errors.New("the template takes too many steps, and may never end")
	errTooLarge = errors.New("the template builds a value that is too large")
	errTooDeep  = errors.New("the template recurses too deeply")
)

// A sandbox holds the limits of one rendering. Before the engine works on a value, the sandbox measures it, so that
// nothing cyclic or huge reaches the engine. What could give a result far larger than its operands is checked beforehand.
type sandbox struct {
	budget   int64
	maxValue int64
	longest  int64 // the greatest length of anything that has been sliced
	depth    int
	date     time.Time
	err      error // the first error, after which nothing more runs
}

func newSandbox(inputSize int, date time.Time) *sandbox {
	maxValue := baseSize + sizeFactor*int64(inputSize)
	return &sandbox{budget: workFactor * maxValue, maxValue: maxValue, date: date}
}

// A function is something that a template can call. It reports errors to the sandbox.
type function func(args []jinja.Value, named map[string]jinja.Value) jinja.Value

func (s *sandbox) callable(name string, f function) jinja.Value {
	return jinja.NewCallable(name, func(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
		if s.err != nil {
			return jinja.Undefined(), s.err
		}
		result := f(args, named)
		return result, s.err
	})
}

// functions returns what a rewritten template calls, and the stand-ins for some of the engine's own functions.
func (s *sandbox) functions() map[string]jinja.Value {
	unary := map[string]func(jinja.Value) jinja.Value{
		"__measure": s.measure, "__touch": s.touch, "__items": s.items, "__sliced": s.sliced, "__bound": s.bound, "__print": s.print,
		"__spend": func(tokens jinja.Value) jinja.Value {
			s.spend(valueCost * tokens.AsInt())
			return jinja.Undefined()
		},
		"__unsupported": func(what jinja.Value) jinja.Value { return s.fail(unsupported.Errorf("%s", what.AsString())) },
		"strftime_now":  s.strftime,
	}
	others := map[string]function{
		"__call": s.call, "__arithmetic": s.arithmetic, "__member": s.member, "range": s.numbers,
		"__filter_trim": s.asFilter("strip"), "__filter_replace": s.asFilter("replace"),
	}
	all := make(map[string]jinja.Value, 32)
	for name, f := range unary {
		all[name] = s.callable(name, func(args []jinja.Value, _ map[string]jinja.Value) jinja.Value { return f(args[0]) })
	}
	for name, f := range others {
		all[name] = s.callable(name, f)
	}
	return all
}

func (s *sandbox) fail(err error) jinja.Value {
	if s.err == nil {
		s.err = err
	}
	return jinja.Undefined()
}

// spend charges for work, and reports whether the rendering may go on.
func (s *sandbox) spend(work int64) bool {
	s.budget -= work
	if s.budget < 0 {
		s.fail(errTooLong)
	}
	return s.err == nil
}

// reserve charges for a value of count parts of the given size, before it is made. It reports whether it may be.
func (s *sandbox) reserve(count, size int64) bool {
	if count > 0 && size > s.maxValue/count {
		s.fail(errTooLarge)
		return false
	}
	return s.spend(max(0, count) * size)
}

// size returns the size of v with all that it holds. It stops counting once that is past the limit.
func (s *sandbox) size(v jinja.Value, depth int) int64 {
	total := int64(valueCost)
	add := func(item jinja.Value) bool {
		total += s.size(item, depth+1)
		return total <= s.maxValue && s.err == nil
	}
	switch {
	case depth > maxValueDepth:
		s.fail(errTooDeep)
	case v.IsString():
		total += int64(len(v.AsString()))
	case v.IsList():
		for _, item := range v.AsList().Items {
			if !add(item) {
				break
			}
		}
	case v.IsDict():
		for _, key := range v.AsDict().Keys {
			total += int64(len(key))
			if !add(v.AsDict().Data[key]) {
				break
			}
		}
	}
	return total
}

// measure charges for a pass over all of v.
func (s *sandbox) measure(v jinja.Value) jinja.Value {
	s.reserve(1, s.size(v, 0))
	return v
}

// touch charges for finding the length or one item of v, which takes a pass only over a string.
func (s *sandbox) touch(v jinja.Value) jinja.Value {
	if v.IsString() {
		s.measure(v)
	}
	return v
}

// length returns the number of items that a loop over v would have.
func length(v jinja.Value) int64 {
	switch {
	case v.IsString():
		return int64(utf8.RuneCountInString(v.AsString()))
	case v.IsList():
		return int64(v.AsList().Len())
	case v.IsDict():
		return int64(v.AsDict().Len())
	}
	return 0
}

// items charges for the list of a string's characters or a dictionary's keys, which the engine makes before a loop.
func (s *sandbox) items(v jinja.Value) jinja.Value {
	if !v.IsList() {
		s.spend(length(v) * valueCost)
	}
	return v
}

func (s *sandbox) sliced(v jinja.Value) jinja.Value {
	s.longest = max(s.longest, length(s.touch(v)))
	if v.IsList() {
		s.spend(length(v) * valueCost)
	}
	return v
}

// bound limits a slice's bound to what can matter, since the engine counts all the way up to it.
func (s *sandbox) bound(v jinja.Value) jinja.Value {
	if !v.IsInt() {
		return s.fail(unsupported.Errorf("a bound of a slice that is not an integer"))
	}
	bound := min(max(v.AsInt(), -s.longest-1), s.longest+1)
	s.spend(valueCost * max(bound, -bound))
	return jinja.NewInt(bound)
}

func (s *sandbox) print(v jinja.Value) jinja.Value {
	if v.IsNone() {
		return jinja.NewString("None")
	}
	return s.measure(v)
}

// call runs every call of a template: of a filter, a method, a function or a macro.
func (s *sandbox) call(args []jinja.Value, named map[string]jinja.Value) jinja.Value {
	if !args[0].IsCallable() {
		return s.fail(errors.New("the template calls something that is not a function here"))
	}
	f, args := args[0].AsCallable(), args[1:]
	var first, others int64
	for i, arg := range args {
		if i == 0 {
			first = s.size(arg, 0)
		} else {
			others += s.size(arg, 0)
		}
		if !s.reserve(1, first+others) {
			return jinja.Undefined()
		}
	}
	for _, arg := range named {
		others += s.size(s.measure(arg), 0)
		if s.err != nil {
			return jinja.Undefined()
		}
	}
	if engineFilters[f.Name] && len(args) > 0 {
		args = s.prepareFilter(f.Name, args, named, others)
	}
	if s.depth == maxCallDepth {
		s.fail(errTooDeep)
	}
	if s.err != nil {
		return jinja.Undefined()
	}
	s.depth++
	result, err := f.Fn(args, named)
	s.depth--
	if err != nil {
		return s.fail(err)
	}
	return s.measure(result)
}
