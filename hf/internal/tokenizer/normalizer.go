package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// A normalizer rewrites a text before it is split into words.
type normalizer func(piece) piece

var normalForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func newNormalizer(s *step, l *limits) (normalizer, error) {
	if s == nil {
		return inOrder[normalizer](nil), nil
	}
	switch s.Type {
	case "Sequence":
		steps, err := buildAll(s.Normalizers, l, newNormalizer)
		return inOrder(steps), err
	case "NFC", "NFD", "NFKC", "NFKD":
		return normalForm(normalForms[s.Type]), nil
	case "BertNormalizer":
		l.grow(3, 5)
		return bertNormalizer(s), nil
	case "Lowercase":
		return lowercase, nil
	case "StripAccents":
		return func(p piece) piece { return p.without(isCombining) }, nil
	case "Strip":
		return func(p piece) piece { return strip(p, s.StripLeft, s.StripRight) }, nil
	case "Prepend":
		l.grow(1, 1+len(s.Prepend))
		return func(p piece) piece { return p.prepend(s.Prepend) }, nil
	case "Replace":
		return replacer(s, l)
	}
	return nil, unsupported.Errorf("the type %q", s.Type)
}

// inOrder returns the function that applies steps one after another.
func inOrder[F ~func(T) T, T any](steps []F) F {
	return func(x T) T {
		for _, step := range steps {
			x = step(x)
		}
		return x
	}
}

func bertNormalizer(s *step) normalizer {
	var steps []normalizer
	if s.CleanText {
		steps = append(steps, cleanText)
	}
	if s.Chinese {
		steps = append(steps, spaceIdeographs)
	}
	stripAccents := s.Lowercase
	if s.StripAccents != nil {
		stripAccents = *s.StripAccents
	}
	if stripAccents {
		steps = append(steps, normalForm(norm.NFD), func(p piece) piece { return p.without(isAccent) })
	}
	if s.Lowercase {
		steps = append(steps, lowercase)
	}
	return inOrder(steps)
}

// cleanText removes control characters, and turns all white space into spaces.
func cleanText(p piece) piece {
	return p.mapRunes(func(dst []byte, r rune) []byte {
		switch {
		case r == utf8.RuneError || isControl(r):
			return dst
		case unicode.IsSpace(r):
			return append(dst, ' ')
		}
		return utf8.AppendRune(dst, r)
	})
}

func spaceIdeographs(p piece) piece {
	return p.mapRunes(func(dst []byte, r rune) []byte {
		if r >= utf8.RuneSelf && unicode.Is(ideographs, r) {
			return append(utf8.AppendRune(append(dst, ' '), r), ' ')
		}
		return utf8.AppendRune(dst, r)
	})
}

func lowercase(p piece) piece {
	return p.mapRunes(func(dst []byte, r rune) []byte {
		if r == 'İ' { // This is the only letter whose lower case is two characters.
			return append(dst, "i\u0307"...)
		}
		return utf8.AppendRune(dst, unicode.ToLower(r))
	})
}

func strip(p piece, left, right bool) piece {
	if left {
		p = p.slice(leadingSpace(p.text), len(p.text))
	}
	if right {
		p = p.slice(0, len(strings.TrimRightFunc(p.text, unicode.IsSpace)))
	}
	return p
}

// leadingSpace returns the number of bytes of white space with which text begins.
func leadingSpace(text string) int {
	return len(text) - len(strings.TrimLeftFunc(text, unicode.IsSpace))
}

// replacer builds a Replace step, which is both a normalizer and a decoder.
func replacer(s *step, l *limits) (normalizer, error) {
	pattern, err := s.Pattern.compile()
	l.grow(max(1, len(s.Pattern.String)), len(s.Content))
	return func(p piece) piece { return p.replace(pattern, s.Content) }, err
}
