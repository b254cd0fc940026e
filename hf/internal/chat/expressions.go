package chat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// This file parses Jinja's expressions, from the loosest operator to the tightest.
// Each method returns an expression for the engine that needs no parentheses around it.

// peek returns the token that is so many places ahead, or "".
func (r *rewriter) peek(ahead int) string {
	if ahead >= len(r.tokens) {
		return ""
	}
	return r.tokens[ahead]
}

func (r *rewriter) next() string {
	token := r.tokens[0]
	r.tokens = r.tokens[1:]
	return token
}

func (r *rewriter) take(token string) bool {
	found := r.peek(0) == token
	if found {
		r.next()
	}
	return found
}

func (r *rewriter) expect(token string) {
	if !r.take(token) {
		r.unexpected()
	}
}

func isName(token string) bool {
	return token != "" && (token[0] == '_' || 'a' <= token[0] && token[0] <= 'z' || 'A' <= token[0] && token[0] <= 'Z')
}

func isNumber(token string) bool { return token != "" && '0' <= token[0] && token[0] <= '9' }
func isString(token string) bool { return token != "" && (token[0] == '"' || token[0] == '\'') }

const maxNameBytes = 256

// name takes a name. The sandbox's own names are out of a template's reach.
func (r *rewriter) name() string {
	if !isName(r.peek(0)) || strings.HasPrefix(r.peek(0), "__") || len(r.peek(0)) > maxNameBytes {
		r.unexpected()
		return ""
	}
	return r.next()
}

// list parses items with commas between them, up to and including the token end.
func (r *rewriter) list(end string, item func() string) string {
	var items []string
	for r.err == nil && !r.take(end) {
		items = append(items, item())
		if r.peek(0) != end {
			r.expect(",")
		}
	}
	return strings.Join(items, ", ")
}

func (r *rewriter) expression() string {
	r.depth++
	defer func() { r.depth-- }()
	if r.depth > maxNesting {
		r.fail(fmt.Errorf("an expression is nested more than %d deep", maxNesting))
		return ""
	}
	value := r.or()
	for r.take("if") {
		value = "(" + value + " if " + r.or()
		if r.take("else") {
			value += " else " + r.expression()
		}
		value += ")"
	}
	return value
}

// binary parses operands with any of the operators between them, and joins them from the left.
func (r *rewriter) binary(operand func() string, join func(operator, a, b string) string, operators ...string) string {
	value := operand()
	for slices.Contains(operators, r.peek(0)) {
		operator := r.next()
		value = join(operator, value, operand())
	}
	return value
}

func logical(operator, a, b string) string { return "(" + a + " " + operator + " " + b + ")" }

// measured lets the engine apply an operator whose cost is no more than the size of its operands.
func measured(operator, a, b string) string {
	return logical(operator, "__measure("+a+")", "__measure("+b+")")
}

func (r *rewriter) arithmetic(operator, a, b string) string {
	if operator == "-" || operator == "/" || operator == "**" || operator == "~" {
		return measured(operator, a, b)
	}
	return "__arithmetic(" + r.constant(operator) + ", " + a + ", " + b + ")"
}

func (r *rewriter) or() string  { return r.binary(r.and, logical, "or") }
func (r *rewriter) and() string { return r.binary(r.not, logical, "and") }

func (r *rewriter) not() string {
	if r.take("not") {
		return "(not " + r.not() + ")"
	}
	return r.comparison()
}

func (r *rewriter) comparison() string {
	value := r.sum()
	for count := 0; ; count++ {
		operator := r.peek(0)
		switch {
		case operator == "not" && r.peek(1) == "in":
			operator = r.next() + " in"
		case !slices.Contains([]string{"==", "!=", "<", "<=", ">", ">=", "in"}, operator):
			return value
		}
		r.next()
		if count > 0 {
			r.fail(unsupported.Errorf("a chain of comparisons"))
		}
		value = measured(operator, value, r.sum())
	}
}

func (r *rewriter) sum() string           { return r.binary(r.concatenation, r.arithmetic, "+", "-") }
func (r *rewriter) concatenation() string { return r.binary(r.product, r.arithmetic, "~") }
func (r *rewriter) product() string       { return r.binary(r.power, r.arithmetic, "*", "/", "//", "%") }
func (r *rewriter) power() string         { return r.binary(r.filtered, r.arithmetic, "**") }

// filtered parses a value with its filters and tests.
func (r *rewriter) filtered() string {
	value := r.signed()
	for {
		switch {
		case r.take("|"):
			value = r.filter(value)
		case r.take("is"):
			value = r.test(value)
		default:
			return value
		}
	}
}

func (r *rewriter) filter(value string) string {
	name := r.name()
	if r.take("(") {
		value += ", " + r.arguments()
	}
	switch {
	case name == "length" || name == "count":
		return "__touch(" + value + ")|length"
	case engineFilters[name] || name == "trim" || name == "replace":
		return "__call(__filter_" + name + ", " + value + ")" // The engine keeps each filter under such a name.
	}
	// Published templates have many filters in branches for tools, which are never reached.
	return "__unsupported(" + r.constant(fmt.Sprintf("the filter %q", name)) + ")"
}

func (r *rewriter) test(value string) string {
	negation := ""
	if r.take("not") {
		negation = "not "
	}
	name := r.name()
	if name == "sequence" { // To Python, a string and a dictionary are sequences too.
		name = "iterable"
	}
	switch next := r.peek(0); {
	case r.take("("):
		name += "(" + r.list(")", func() string { return "__measure(" + r.expression() + ")" }) + ")"
	case isString(next) || isNumber(next) || next == "[" || isName(next) && !slices.Contains([]string{"and", "or", "if", "else", "is"}, next):
		name += "(__measure(" + r.postfix() + "))"
	default:
		return "(__touch(" + value + ") is " + negation + name + ")"
	}
	return "(__measure(" + value + ") is " + negation + name + ")"
}

func (r *rewriter) signed() string {
	if r.peek(0) == "-" || r.peek(0) == "+" {
		sign := r.next()
		return "(" + sign + r.signed() + ")"
	}
	return r.postfix()
}

// postfix parses a value with its attributes, subscripts and calls.
func (r *rewriter) postfix() string {
	value := r.primary()
	for {
		switch {
		case r.take("("):
			value = "__call(" + value + ", " + r.arguments() + ")"
		case r.take("["):
			value = r.subscript(value)
		case r.peek(0) == "." && isNumber(r.peek(1)):
			r.next()
			value = "__touch(" + value + ")[" + r.next() + "]"
		case r.take("."):
			value = r.attribute(value, r.name())
		default:
			return value
		}
	}
}

func (r *rewriter) attribute(value, name string) string {
	if stringMethods[name] != nil || withheldMethods[name] {
		return "__member(" + value + ", " + r.constant(name) + ")"
	}
	if engineMethods[name] {
		return "__measure(" + value + ")." + name
	}
	return value + "." + name
}

func (r *rewriter) arguments() string {
	return r.list(")", func() string {
		if r.peek(1) != "=" {
			return r.expression()
		}
		name := r.name()
		r.expect("=")
		return name + "=" + r.expression()
	})
}

func (r *rewriter) subscript(value string) string {
	var parts []string
	for len(parts) == 0 || len(parts) < 3 && r.take(":") {
		part := ""
		if r.peek(0) != ":" && (r.peek(0) != "]" || len(parts) == 0) {
			part = r.expression()
		}
		parts = append(parts, part)
	}
	r.expect("]")
	if len(parts) == 1 {
		return "__touch(" + value + ")[__measure(" + parts[0] + ")]"
	}
	for i, part := range parts {
		if part != "" {
			parts[i] = "__bound(" + part + ")"
		}
	}
	return "__sliced(" + value + ")[" + strings.Join(parts, ":") + "]"
}

func (r *rewriter) primary() string {
	switch token := r.peek(0); {
	case isNumber(token):
		return "(" + r.next() + ")"
	case isString(token):
		return r.stringLiteral()
	case r.take("["):
		return "[" + r.list("]", r.expression) + "]"
	case r.take("{"):
		return "{" + r.list("}", func() string {
			key := r.expression()
			r.expect(":")
			return "__measure(" + key + "): " + r.expression()
		}) + " }"
	case r.take("("):
		if r.take(")") {
			return "[]"
		}
		first := r.expression()
		if r.take(",") {
			return "[" + first + ", " + r.list(")", r.expression) + "]"
		}
		r.expect(")")
		return first
	}
	return "(" + r.name() + ")"
}

// stringLiteral parses string literals that stand side by side, which are one string.
func (r *rewriter) stringLiteral() string {
	var text strings.Builder
	for isString(r.peek(0)) {
		part, err := unquote(r.next())
		if err != nil {
			r.fail(err)
		}
		text.WriteString(part)
	}
	return r.constant(text.String())
}
