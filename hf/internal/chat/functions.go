package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

func setOf(names string) map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(names) {
		set[name] = true
	}
	return set
}

var (
	// engineFilters are the engine's filters that a template may use.
	engineFilters = setOf(`abs capitalize d default first indent int items join last list lower map
		reject rejectattr reverse safe select selectattr string title tojson unique upper`)

	// engineMethods are those of the engine's methods that take a pass over their receiver.
	engineMethods = setOf("capitalize items keys lower title upper values")

	// withheldMethods could make a value cyclic or huge. Transformers forbids those that change a value too.
	withheldMethods = setOf("append format insert pop update")
)

// prepareFilter charges for the work of one of the engine's filters that grows faster than its input, refuses the uses
// that the engine gets wrong, and returns the arguments for it. All but the first have the size others.
func (s *sandbox) prepareFilter(name string, args []jinja.Value, named map[string]jinja.Value, others int64) []jinja.Value {
	value := args[0]
	switch name {
	case "list", "first", "last":
		if name == "list" && value.IsString() {
			s.spend(length(value) * valueCost)
		} else if !value.IsList() {
			s.fail(unsupported.Errorf("the filter %q on something that is not a list", name))
		}
	case "join":
		s.reserve(length(value), others)
	case "select", "reject", "selectattr", "rejectattr":
		s.spend(length(value) * others)
		// The engine panics unless a test is named.
		if len(args) == 1 {
			return append(args, jinja.NewString(""))
		}
		if len(args) == 2 && strings.HasSuffix(name, "attr") {
			return append(args, jinja.NewString("truthy"))
		}
	case "map":
		s.spend(length(value) * others)
		if len(args) > 1 {
			s.fail(unsupported.Errorf("the filter map with another filter"))
		}
	case "indent":
		width, given := named["width"]
		if !given && len(args) > 1 {
			width, given = args[1], true
		}
		if !value.IsString() || given && !width.IsInt() {
			s.fail(unsupported.Errorf("the filter indent on anything but a string and a number"))
		} else if given {
			s.reserve(int64(1+strings.Count(value.AsString(), "\n")), max(0, width.AsInt()))
		}
	case "tojson":
		for option, setting := range named {
			if setting.IsTruthy() {
				s.fail(unsupported.Errorf("the filter tojson with %s", option))
			}
		}
		if indent, given := named["indent"]; len(args) > 1 || given && !indent.IsNone() {
			s.fail(unsupported.Errorf("the filter tojson with options"))
		}
	}
	return args
}

// arithmetic is +, *, // or %. The engine would round as Go does, and make something of operands that Python refuses.
func (s *sandbox) arithmetic(args []jinja.Value, _ map[string]jinja.Value) jinja.Value {
	operator, a, b := args[0].AsString(), args[1], args[2]
	if operator == "*" && b.IsString() {
		a, b = b, a
	}
	switch {
	case a.IsInt() && b.IsInt():
		return s.integerArithmetic(operator, a.AsInt(), b.AsInt())
	case operator == "+" && a.IsString() && b.IsString():
		if s.reserve(1, int64(len(a.AsString()))+int64(len(b.AsString()))) {
			return jinja.NewString(a.AsString() + b.AsString())
		}
	case operator == "+" && a.IsList() && b.IsList():
		if s.reserve(length(a)+length(b), valueCost) {
			return jinja.NewList(slices.Concat(a.AsList().Items, b.AsList().Items))
		}
	case operator == "*" && a.IsString() && b.IsInt():
		if s.reserve(b.AsInt(), max(1, int64(len(a.AsString())))) {
			return jinja.NewString(strings.Repeat(a.AsString(), int(max(0, b.AsInt()))))
		}
	case a.IsUndefined() || b.IsUndefined():
		s.fail(fmt.Errorf("the template applies %s to something that is undefined, such as a token that the tokenizer lacks", operator))
	}
	return s.fail(unsupported.Errorf("the operator %s on these kinds of values", operator))
}

func (s *sandbox) integerArithmetic(operator string, a, b int64) jinja.Value {
	switch {
	case operator == "+":
		return jinja.NewInt(a + b)
	case operator == "*":
		return jinja.NewInt(a * b)
	case b == 0:
		return s.fail(errors.New("the template divides by zero"))
	}
	quotient := a / b
	if a%b != 0 && (a < 0) != (b < 0) {
		quotient--
	}
	if operator == "//" {
		return jinja.NewInt(quotient)
	}
	return jinja.NewInt(a - quotient*b)
}

// numbers is Python's range.
func (s *sandbox) numbers(args []jinja.Value, _ map[string]jinja.Value) jinja.Value {
	if len(args) == 1 {
		args = []jinja.Value{jinja.NewInt(0), args[0]}
	}
	if len(args) == 2 {
		args = append(args, jinja.NewInt(1))
	}
	if len(args) != 3 || !args[0].IsInt() || !args[1].IsInt() || !args[2].IsInt() || args[2].AsInt() == 0 {
		return s.fail(errors.New("range takes one to three integers, and its step is not 0"))
	}
	var numbers []jinja.Value
	stop, step := args[1].AsInt(), args[2].AsInt()
	for n := args[0].AsInt(); step > 0 && n < stop || step < 0 && n > stop; n += step {
		if int64(len(numbers))*valueCost > s.maxValue {
			return s.fail(errTooLarge)
		}
		numbers = append(numbers, jinja.NewInt(n))
	}
	return jinja.NewList(numbers)
}

// timeLayouts gives Go's layout for the directives of strftime.
var timeLayouts = map[string]string{
	"Y": "2006", "y": "06", "m": "01", "-m": "1", "B": "January", "b": "Jan", "d": "02", "-d": "2", "A": "Monday", "a": "Mon",
	"H": "15", "I": "03", "M": "04", "S": "05", "p": "PM", "%": "%",
}

func (s *sandbox) strftime(format jinja.Value) jinja.Value {
	var text strings.Builder
	for rest := format.AsString(); ; {
		plain, directives, found := strings.Cut(rest, "%")
		text.WriteString(plain)
		if !found {
			return jinja.NewString(text.String())
		}
		end := min(len(directives), len(directives)-len(strings.TrimPrefix(directives, "-"))+1)
		layout, known := timeLayouts[directives[:end]]
		if !known {
			return s.fail(unsupported.Errorf("%%%s in a date", directives[:end]))
		}
		text.WriteString(s.date.Format(layout))
		rest = directives[end:]
	}
}
