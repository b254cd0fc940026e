package tokenizer

import (
	"errors"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// A pattern returns its matches in a text, in order. None is empty.
type pattern func(text string) []Span

// patternFile is a pattern as it is stored, with one of its fields set.
type patternFile struct{ String, Regex string }

func (f patternFile) compile() (pattern, error) {
	switch {
	case f.String != "":
		return literal(f.String), nil
	case f.Regex != "":
		return compileRegex(f.Regex)
	}
	return nil, errors.New("a pattern is missing or empty")
}

// literal matches s, which is not empty.
func literal(s string) pattern {
	return func(text string) (matches []Span) {
		for at := 0; ; at += len(s) {
			skipped := strings.Index(text[at:], s)
			if skipped < 0 {
				return matches
			}
			at += skipped
			matches = append(matches, Span{at, at + len(s)})
		}
	}
}

// each matches the characters of a class, one at a time.
func each(class func(rune) bool) pattern {
	return func(text string) (matches []Span) {
		for at, r := range text {
			if class(r) {
				matches = append(matches, Span{at, at + utf8.RuneLen(r)})
			}
		}
		return matches
	}
}

// segments yields the matches in text and the gaps between them, each with whether it is a match.
func segments(text string, pattern pattern) iter.Seq2[Span, bool] {
	return func(yield func(Span, bool) bool) {
		at := 0
		for _, match := range pattern(text) {
			if at < match.Start && !yield(Span{at, match.Start}, false) || !yield(match, true) {
				return
			}
			at = match.End
		}
		if at < len(text) {
			yield(Span{at, len(text)}, false)
		}
	}
}

// A behavior says what a split does with its delimiters.
type behavior string

const (
	removed            behavior = "Removed"
	isolated           behavior = "Isolated"
	contiguous         behavior = "Contiguous"
	mergedWithPrevious behavior = "MergedWithPrevious"
	mergedWithNext     behavior = "MergedWithNext"
)

func (b behavior) check() error {
	switch b {
	case removed, isolated, contiguous, mergedWithPrevious, mergedWithNext:
		return nil
	}
	return unsupported.Errorf("the behavior %q", string(b))
}

// joins reports whether two neighbouring segments are in one word, given which of them are delimiters.
func (b behavior) joins(left, right bool) bool {
	switch b {
	case contiguous:
		return left == right
	case mergedWithPrevious:
		return !left && right
	case mergedWithNext:
		return left && !right
	}
	return false
}

// split emits the words of p. The delimiters are the pattern's matches, or with invert the gaps between them.
func (b behavior) split(p piece, pattern pattern, invert bool, emit func(piece)) {
	start, afterDelimiter := 0, false
	for span, matched := range segments(p.text, pattern) {
		delimiter := matched != invert
		if start < span.Start && !b.joins(afterDelimiter, delimiter) {
			emit(p.slice(start, span.Start))
			start = span.Start
		}
		if delimiter && b == removed {
			start = span.End
		}
		afterDelimiter = delimiter
	}
	if start < len(p.text) {
		emit(p.slice(start, len(p.text)))
	}
}
