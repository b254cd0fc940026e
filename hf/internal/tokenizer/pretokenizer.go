package tokenizer

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// A preTokenizer splits a piece into words, and calls emit for each. Neither the piece nor any word is empty.
type preTokenizer func(p piece, emit func(piece))

func newPreTokenizer(s *step, l *limits) (preTokenizer, error) {
	if s == nil {
		return nested(), nil
	}
	switch s.Type {
	case "Sequence":
		steps, err := buildAll(s.PreTokenizers, l, newPreTokenizer)
		return nested(steps...), err
	case "BertPreTokenizer":
		return nested(splitter(each(unicode.IsSpace), removed), splitter(each(isPunctuation), isolated)), nil
	case "WhitespaceSplit":
		return splitter(each(unicode.IsSpace), removed), nil
	case "Whitespace":
		return nested(splitter(each(unicode.IsSpace), removed), splitter(each(isWord), contiguous)), nil
	case "Punctuation":
		how := cmp.Or(s.Behavior, isolated)
		return splitter(each(isPunctuation), how), how.check()
	case "Digits":
		if s.IndividualDigits {
			return splitter(each(unicode.IsNumber), isolated), nil
		}
		return splitter(each(unicode.IsNumber), contiguous), nil
	case "Split":
		pattern, err := s.Pattern.compile()
		split := func(p piece, emit func(piece)) { s.Behavior.split(p, pattern, s.Invert, emit) }
		return split, cmp.Or(err, s.Behavior.check())
	case "ByteLevel":
		l.grow(1, 4)
		return byteLevel(s), nil
	case "Metaspace":
		l.grow(1, 2*len(s.Replacement))
		return metaspace(s)
	}
	return nil, unsupported.Errorf("the type %q", s.Type)
}

// nested returns the pre-tokenizer in which each step splits the words of the step before it.
func nested(steps ...preTokenizer) preTokenizer {
	switch len(steps) {
	case 0:
		return func(p piece, emit func(piece)) { emit(p) }
	case 1:
		return steps[0]
	}
	first, rest := steps[0], nested(steps[1:]...)
	return func(p piece, emit func(piece)) {
		first(p, func(word piece) { rest(word, emit) })
	}
}

func splitter(pattern pattern, how behavior) preTokenizer {
	return func(p piece, emit func(piece)) { how.split(p, pattern, false, emit) }
}

// gpt2Words is the pattern of the ByteLevel step.
var gpt2Words = sync.OnceValue(func() pattern {
	words, err := compileRegex(`'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`)
	if err != nil {
		panic(err)
	}
	return words
})

func byteLevel(s *step) preTokenizer {
	var steps []preTokenizer
	if orTrue(s.AddPrefixSpace) {
		steps = append(steps, func(p piece, emit func(piece)) { emit(beginWith(p, " ")) })
	}
	if orTrue(s.UseRegex) {
		steps = append(steps, splitter(gpt2Words(), isolated))
	}
	return nested(append(steps, spellBytes)...)
}

// spellBytes writes each byte as its character in a byte-level vocabulary.
func spellBytes(p piece, emit func(piece)) {
	b := newBuilder(2 * len(p.text))
	for i, m := range p.marks {
		b.text = utf8.AppendRune(b.text, runeOfByte[p.text[i]])
		b.fill(m)
	}
	emit(b.piece())
}

func beginWith(p piece, prefix string) piece {
	if strings.HasPrefix(p.text, prefix) {
		return p
	}
	return p.prepend(prefix)
}

// metaspaceScheme checks a Metaspace step, and returns which pieces get a space in front: "always", "first" or "never".
func metaspaceScheme(s *step) (string, error) {
	if utf8.RuneCountInString(s.Replacement) != 1 {
		return "", fmt.Errorf("the replacement %q is not one character", s.Replacement)
	}
	if !orTrue(s.AddPrefixSpace) {
		return "never", nil
	}
	scheme := cmp.Or(s.PrependScheme, "always")
	if scheme != "always" && scheme != "first" && scheme != "never" {
		return "", unsupported.Errorf("the prepend_scheme %q", scheme)
	}
	return scheme, nil
}

func metaspace(s *step) (preTokenizer, error) {
	scheme, err := metaspaceScheme(s)
	if err != nil {
		return nil, err
	}
	space := literal(" ")
	replace := func(p piece, emit func(piece)) {
		p = p.replace(space, s.Replacement)
		if scheme == "always" || scheme == "first" && p.marks[0]&atStart != 0 {
			p = beginWith(p, s.Replacement)
		}
		emit(p)
	}
	if orTrue(s.Split) {
		return nested(replace, splitter(literal(s.Replacement), mergedWithNext)), nil
	}
	return replace, nil
}
