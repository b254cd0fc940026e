package chat

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// A tag is a statement, an expression or a comment, with the text that comes before it.
type tag struct {
	text   string
	kind   byte     // '%', '{' or '#', as in its opening. The text at the end has a tag of kind 0.
	tokens []string // A string literal keeps its quotes.
	line   int
}

const maxTagTokens = 512

var (
	opening   = regexp.MustCompile(`\{[{%#][-+]?`)
	tagToken  = regexp.MustCompile(`^(?s:[A-Za-z_]\w*|\d+(?:\.\d+)?|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\*\*|//|[=!<>]=|[-+*/%~|.,:=<>()[\]{}])`)
	newlines  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	closingOf = map[byte]string{'{': "}}", '%': "%}", '#': "#}"}
)

// isSpace is Python's idea of white space, which includes four separators of ASCII.
func isSpace(r rune) bool { return unicode.IsSpace(r) || '\x1c' <= r && r <= '\x1f' }

// scan cuts a template into tags. It trims the text between them as Jinja does with trim_blocks and lstrip_blocks.
func scan(source string) ([]tag, error) {
	rest := strings.TrimSuffix(newlines.Replace(source), "\n")
	var tags []tag
	for line, atLineStart := 1, true; ; {
		found := opening.FindStringIndex(rest)
		if found == nil {
			return append(tags, tag{text: rest, line: line}), nil
		}
		text, open, inside := rest[:found[0]], rest[found[0]:found[1]], rest[found[1]:]
		t := tag{text: trimBefore(text, open, atLineStart), kind: open[1], line: line + strings.Count(text, "\n")}
		sign, after, err := t.read(inside)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", t.line, err)
		}
		switch {
		case sign == "-":
			after = strings.TrimLeftFunc(after, isSpace)
		case sign == "" && t.kind != '{':
			after = strings.TrimPrefix(after, "\n")
		}
		consumed := rest[:len(rest)-len(after)]
		tags, rest = append(tags, t), after
		line, atLineStart = line+strings.Count(consumed, "\n"), strings.HasSuffix(consumed, "\n")
	}
}

// trimBefore trims the text before a tag that begins with open.
func trimBefore(text, open string, atLineStart bool) string {
	trimmed := strings.TrimRightFunc(text, isSpace)
	lastLine := strings.LastIndexByte(text, '\n') + 1
	switch {
	case open[2:] == "-":
		return trimmed
	case open[2:] == "" && open != "{{" && len(trimmed) <= lastLine && (lastLine > 0 || atLineStart):
		return text[:lastLine]
	}
	return text
}

var errNotClosed = errors.New("a tag is not closed")

// read takes the tag's tokens from the start of source. It returns the sign before its closing, and what follows that.
func (t *tag) read(source string) (sign, rest string, err error) {
	closing := closingOf[t.kind]
	if t.kind == '#' {
		comment, rest, closed := strings.Cut(source, closing)
		if !closed {
			return "", "", errNotClosed
		}
		if strings.HasSuffix(comment, "-") || strings.HasSuffix(comment, "+") {
			sign = comment[len(comment)-1:]
		}
		return sign, rest, nil
	}
	for braces := 0; len(t.tokens) <= maxTagTokens; {
		source = strings.TrimLeftFunc(source, isSpace)
		for _, sign := range []string{"", "-", "+"} {
			rest, closed := strings.CutPrefix(source, sign+closing)
			if closed && braces <= 0 {
				return sign, rest, nil
			}
		}
		token := tagToken.FindString(source)
		switch {
		case source == "":
			return "", "", errNotClosed
		case token == "":
			return "", "", fmt.Errorf("unexpected %.10q", source)
		case token == "{":
			braces++
		case token == "}":
			braces--
		}
		t.tokens, source = append(t.tokens, token), source[len(token):]
	}
	return "", "", fmt.Errorf("a tag has more than %d parts", maxTagTokens)
}

// unquote returns the value of one of Python's string literals.
func unquote(literal string) (string, error) {
	var value []byte
	for rest := literal[1 : len(literal)-1]; rest != ""; {
		switch {
		case rest[0] != '\\':
			value, rest = append(value, rest[0]), rest[1:]
		case rest[1] == '\n':
			rest = rest[2:]
		case rest[1] == '\'' || rest[1] == '"':
			value, rest = append(value, rest[1]), rest[2:]
		case !strings.ContainsRune(`\abfnrtvxuUN01234567`, rune(rest[1])):
			value, rest = append(value, '\\'), rest[1:]
		default:
			r, _, tail, err := strconv.UnquoteChar(rest, 0)
			if err != nil {
				return "", unsupported.Errorf("the escape %.6s", rest)
			}
			value, rest = utf8.AppendRune(value, r), tail
		}
	}
	return string(value), nil
}
