package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

const maxPatternBytes = 8 << 10

// compileRegex compiles a pattern in the syntax of Oniguruma, which the tokenizers library uses.
func compileRegex(source string) (pattern, error) {
	if len(source) > maxPatternBytes {
		return nil, fmt.Errorf("a pattern has %d bytes, and the limit is %d", len(source), maxPatternBytes)
	}
	re, err := translateRegex(source)
	if err != nil {
		return nil, fmt.Errorf("the pattern %#q: %w", source, err)
	}
	return func(text string) (matches []Span) {
		runes := []rune(text)
		index, offset := 0, 0
		offsetOf := func(target int) int {
			for ; index < target; index++ {
				offset += utf8.RuneLen(runes[index])
			}
			return offset
		}
		// A search fails only by a timeout, and none is set.
		for m, _ := re.FindRunesMatch(runes); m != nil; m, _ = re.FindNextMatch(m) {
			matches = append(matches, Span{offsetOf(m.Index), offsetOf(m.Index + m.Length)})
		}
		return matches
	}, nil
}

func translateRegex(source string) (*regexp2.Regexp, error) {
	t := translator{rest: source}
	text, cost := t.alternatives()
	switch {
	case t.err != nil:
		return nil, t.err
	case t.rest != "":
		return nil, errors.New("a parenthesis is not opened")
	case cost.tooSlow():
		return nil, unsupported.Errorf("backtracking that could take exponential or cubic time")
	case cost.empty:
		return nil, unsupported.Errorf("a match of no characters")
	}
	return regexp2.Compile(text, regexp2.None)
}

// A translator rewrites a pattern for regexp2, and works out the cost of matching it.
// It refuses whatever the two engines might read differently.
type translator struct {
	rest       string
	ignoreCase bool
	err        error
}

// fail keeps the first error, and ends the translation.
func (t *translator) fail(err error) {
	if t.err == nil {
		t.err = err
	}
	t.rest = ""
}

func (t *translator) take(prefix string) (found bool) {
	t.rest, found = strings.CutPrefix(t.rest, prefix)
	return found
}

// takeMatch consumes a match of re, which is anchored at the start, and returns it with its groups.
func (t *translator) takeMatch(re *regexp.Regexp) []string {
	groups := re.FindStringSubmatch(t.rest)
	if groups != nil {
		t.rest = t.rest[len(groups[0]):]
	}
	return groups
}

func (t *translator) alternatives() (string, cost) {
	text, total := t.sequence()
	for t.take("|") {
		next, c := t.sequence()
		text, total = text+"|"+next, total.or(c)
	}
	return text, total
}

func (t *translator) sequence() (string, cost) {
	text, total := "", costOfNothing
	for t.rest != "" && t.rest[0] != '|' && t.rest[0] != ')' {
		next, c := t.repeat(t.atom())
		text, total = text+next, total.then(c)
	}
	return text, total
}

var quantifier = regexp.MustCompile(`^(?:[?*+]|\{(\d{1,5})(,?)(\d{0,5})\})`)

// repeat applies the quantifier that follows an atom, if there is one.
func (t *translator) repeat(atom string, c cost) (string, cost) {
	q := t.takeMatch(quantifier)
	if q == nil {
		return atom, c
	}
	least, _ := strconv.Atoi(q[1])
	most, err := strconv.Atoi(q[3])
	switch {
	case q[0] == "?":
		most = 1
	case q[0] == "+":
		least, most = 1, unbounded
	case q[1] != "" && q[2] == "":
		// After a fixed count, a question mark means "optional" to one engine and "lazy" to the other. It is left to be refused.
		return atom + q[0], c.repeated(least, least)
	case err != nil:
		most = unbounded
	}
	text := atom + q[0]
	switch {
	case t.take("?"):
		text += "?"
	case q[1] == "" && t.take("+"): // regexp2 lacks possessive quantifiers, but an atomic group does the same.
		text = "(?>" + text + ")"
	}
	return text, c.repeated(least, max(least, most))
}

// anchors are the assertions of position. To Oniguruma, ^ and $ are always those of a line.
var anchors = [][2]string{{"^", `(?m:^)`}, {"$", `(?m:$)`}, {`\A`, `\A`}, {`\z`, `\z`}}

func (t *translator) atom() (string, cost) {
	for _, anchor := range anchors {
		if t.take(anchor[0]) {
			return anchor[1], costOfNothing.asAssertion()
		}
	}
	switch {
	case t.take("("):
		return t.group()
	case t.take("["):
		return t.class(), costOfCharacter
	case t.take("."):
		return ".", costOfCharacter
	case t.take(`\W`):
		return "[^" + wordClass + latin1Numbers + "]", costOfCharacter
	case t.take(`\w`):
		return "[" + wordClass + latin1Numbers + "]", costOfCharacter
	case strings.ContainsRune("?*+{", rune(t.rest[0])):
		t.fail(unsupported.Errorf("%q in this place", t.rest[:1]))
		return "", costOfNothing
	}
	return "[" + t.member(false) + "]", costOfCharacter
}

var groupKind = regexp.MustCompile(`^\?(?:[:>=!]|<[=!]|i:)`)

func (t *translator) group() (string, cost) {
	kind := "?:"
	if found := t.takeMatch(groupKind); found != nil {
		kind = found[0]
	} else if strings.HasPrefix(t.rest, "?") {
		t.fail(unsupported.Errorf("a group that begins with (%.2s", t.rest))
	}
	outside := t.ignoreCase
	if kind == "?i:" {
		kind, t.ignoreCase = "?:", true
	}
	text, c := t.alternatives()
	t.ignoreCase = outside
	if !t.take(")") {
		t.fail(errors.New("a parenthesis is not closed"))
	}
	if strings.ContainsAny(kind, "=!") {
		c = c.asAssertion()
	}
	return "(" + kind + text + ")", c
}

func (t *translator) class() string {
	text := "["
	if t.take("^") {
		text += "^"
	}
	for first := true; first || !t.take("]"); first = false {
		switch {
		case t.rest == "":
			t.fail(errors.New("a bracket is not closed"))
			return ""
		case t.take("[") || t.take("&&"):
			t.fail(unsupported.Errorf("a class within a class"))
		default:
			text += t.member(true)
		}
	}
	return text + "]"
}

// To Oniguruma, \w is wordClass, and outside brackets latin1Numbers too.
const (
	wordClass     = `\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\p{Other_Alphabetic}`
	latin1Numbers = "²³¹¼½¾"
)

var namedClass = regexp.MustCompile(`^\\(?:[sSdD]|[pP]\{\w+\})`)

// member translates a named class, a character or, between brackets, a range. The result is for use between brackets.
func (t *translator) member(inBrackets bool) string {
	if t.take(`\w`) {
		return wordClass
	}
	if name := t.takeMatch(namedClass); name != nil {
		if t.ignoreCase && len(name[0]) > 2 {
			t.fail(unsupported.Errorf("%s without regard to case", name[0]))
		}
		return name[0]
	}
	low := t.character()
	high := low
	if inBrackets && !strings.HasPrefix(t.rest, "-]") && t.take("-") {
		high = t.character()
	}
	text := escape(low) + "-" + escape(high)
	if !t.ignoreCase {
		return text
	}
	if high-low > unicode.MaxASCII {
		t.fail(unsupported.Errorf("a wide range without regard to case"))
		return ""
	}
	// The other cases are spelled out, since regexp2 does not know that ſ is a form of s.
	for r := low; r <= high; r++ {
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			text += escape(other)
		}
	}
	return text
}

var codePoint = regexp.MustCompile(`^\\(?:x([0-7][[:xdigit:]])|u([[:xdigit:]]{4})|x\{([[:xdigit:]]{1,5})\})`)

var controlEscapes = map[rune]rune{'t': '\t', 'n': '\n', 'v': '\v', 'f': '\f', 'r': '\r'}

// character reads one character, which may be escaped.
func (t *translator) character() rune {
	if digits := t.takeMatch(codePoint); digits != nil {
		code, _ := strconv.ParseInt(strings.Join(digits[1:], ""), 16, 32)
		return rune(code)
	}
	escaped := t.take(`\`)
	r, size := utf8.DecodeRuneInString(t.rest)
	t.rest = t.rest[size:]
	switch {
	case size == 0:
		t.fail(errors.New("it ends too soon"))
	case escaped && controlEscapes[r] != 0:
		return controlEscapes[r]
	case escaped && (unicode.IsLetter(r) || unicode.IsDigit(r)):
		t.fail(unsupported.Errorf(`the escape \%c`, r))
	}
	return r
}

func escape(r rune) string {
	if r < utf8.RuneSelf {
		return fmt.Sprintf(`\x%02X`, r)
	}
	return string(r)
}
