package tokenizer

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

var slowPatterns = []string{
	`(a+)+b`, `(a*)*b`, `(a|a)*b`, `(?:a|aa)+$`, `(a?b?)+c`, `(\w+\s?)+$`, `(a{1,2})+b`, `(?:(a+)){2,}b`, `(a+){9}b`, `(a{1,9}){1,9}b`,
	`a*a*b`, `(?=a*a*b)a`, `a+(?=a+b)`, `((((a+){64}){64}){64}){64}b`,
	strings.Repeat("a?", 30) + strings.Repeat("a", 30), strings.Repeat("(a|a)", 30) + "b",
}

func TestAPatternThatCouldTakeExponentialTimeIsRefused(t *testing.T) {
	for _, source := range slowPatterns {
		_, err := compileRegex(source)
		assert.ErrorIs(t, err, unsupported.Err, source)
		assert.ErrorContains(t, err, "exponential", source)
	}
}

func TestSyntaxThatTheEnginesReadDifferentlyIsRefused(t *testing.T) {
	for _, source := range []string{`(a)\1`, `\h`, `[a[b]]`, `[a&&b]`, `(?m:.)`, `(?i)a`, `a{2}?`, `a{1,2}+`, `a{,2}`, `\xE9`, `(?i:\p{Lu})`, `a*`} {
		_, err := compileRegex(source)
		assert.ErrorIs(t, err, unsupported.Err, source)
	}
	for _, source := range []string{`(a`, `a)`, `[a`, `a\`, `[z-a]`, `\p{Nothing}`, strings.Repeat("a", maxPatternBytes+1)} {
		_, err := compileRegex(source)
		assert.Error(t, err, source)
	}
}

func TestMatchesAreInBytes(t *testing.T) {
	groups, err := compileRegex(`\d{1,3}(?=(?:\d{3})*$)`)
	require.NoError(t, err)
	assert.Equal(t, []Span{{3, 4}, {4, 7}, {7, 10}}, groups("€1234567"))
}

func FuzzPattern(f *testing.F) {
	for _, source := range append(slowPatterns, `(?i:'s|[a-f])|[^\r\n\p{L}]?+\p{L}++|\s*[\r\n]+|\s+(?!\S)|(?<=\x{41})\w{1,3}`) {
		f.Add(source, "It's  été\n\naaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa")
	}
	f.Fuzz(func(t *testing.T, source, text string) {
		pattern, err := compileRegex(source)
		if err != nil || !utf8.ValidString(text) {
			return
		}
		at := 0
		for _, match := range pattern(text) {
			require.True(t, at <= match.Start && match.Start < match.End && utf8.ValidString(text[match.Start:match.End]))
			at = match.End
		}
	})
}
