// Package tokenizer runs the steps that a tokenizer.json describes, with the results of Hugging Face's tokenizers library.
//
// A text is first cut at its added tokens. What lies between them is normalized, split into words by the pre-tokenizer,
// and turned into tokens by the model, which is WordPiece or BPE.
package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// A Tokenizer turns text into tokens and back. It is safe for any number of goroutines.
type Tokenizer struct {
	vocabulary   *vocabulary
	raw, normal  *addedSet // the added tokens that are found before and after normalizing
	normalize    normalizer
	preTokenize  preTokenizer
	model        model
	decode       decoder
	single, pair layout
	keepEnd      bool // whether a text that is too long loses its beginning
	cleanUp      bool
}

// A Token is an id, and whether any of its text lay in a [Span].
type Token struct {
	ID     int
	InSpan bool
}

// A Span is the bytes of a text from Start up to End.
type Span struct{ Start, End int }

// A model appends the tokens of one word to dst.
type model interface {
	tokenize(dst []Token, word piece) []Token
}

// New checks f and builds its tokenizer, with the changes that transformers makes for the config.
func New(f *File, c *Config) (*Tokenizer, error) {
	switch {
	case f.Model == nil:
		return nil, errors.New("it has no model")
	case c.SplitSpecial:
		return nil, unsupported.Errorf("split_special_tokens")
	case c.AddPrefixSpace != nil && f.PreTokenizer != nil && f.PreTokenizer.Type == "ByteLevel":
		f.PreTokenizer.AddPrefixSpace = c.AddPrefixSpace
	}
	// As in transformers 5, spaces are cleaned up only for WordPiece. BPE keeps the spaces that the text had.
	t := &Tokenizer{cleanUp: c.CleanUp && f.Model.kind() == "WordPiece"}
	t.keepEnd = strings.EqualFold(cmp.Or(c.TruncationSide, f.Truncation.Direction), "left")
	var err error
	t.vocabulary, t.model, err = newModel(f.Model)
	if err != nil {
		return nil, err
	}
	encoding, decoding := newLimits(), newLimits()
	t.normalize, err = newNormalizer(f.Normalizer, encoding)
	if err != nil {
		return nil, fmt.Errorf("normalizer: %w", err)
	}
	t.preTokenize, err = newPreTokenizer(f.PreTokenizer, encoding)
	if err != nil {
		return nil, fmt.Errorf("pre_tokenizer: %w", err)
	}
	t.decode, err = newDecoder(f.Decoder, decoding)
	if err != nil {
		return nil, fmt.Errorf("decoder: %w", err)
	}
	t.single, t.pair, err = newLayouts(f.PostProcessor)
	if err != nil {
		return nil, fmt.Errorf("post_processor: %w", err)
	}
	err = cmp.Or(encoding.check(), decoding.check())
	if err != nil {
		return nil, err
	}
	err = t.addTokens(c.addedTokens(f.AddedTokens))
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Encode returns the tokens of text, without those that [Tokenizer.Single] puts around them.
// Each byte that is not UTF-8 counts as U+FFFD.
func (t *Tokenizer) Encode(text string, spans ...Span) []Token {
	whole := newPiece(text, spans)
	if !utf8.ValidString(text) {
		whole = whole.mapRunes(utf8.AppendRune)
	}
	var tokens []Token
	added := func(id int, p piece) { tokens = append(tokens, p.token(id)) }
	word := func(p piece) { tokens = t.model.tokenize(tokens, p) }
	t.raw.split(whole, added, func(p piece) {
		t.normal.split(t.normalize(p), added, func(p piece) { t.preTokenize(p, word) })
	})
	return tokens
}

// Decode returns the text of ids. It leaves out special tokens, and ids that are not in the vocabulary.
func (t *Tokenizer) Decode(ids []int) string {
	tokens := make([]string, 0, len(ids))
	for _, id := range ids {
		token, known := t.vocabulary.tokens[id]
		if known && !t.vocabulary.special[id] {
			tokens = append(tokens, token)
		}
	}
	text := strings.Join(t.decode(tokens), "")
	if t.cleanUp {
		return cleanUp(text)
	}
	return text
}

// ID returns the id of a token of the vocabulary, or of an added one.
func (t *Tokenizer) ID(token string) (id int, known bool) { return t.vocabulary.id(token) }

// Known reports whether id is that of a token.
func (t *Tokenizer) Known(id int) bool {
	_, known := t.vocabulary.tokens[id]
	return known
}

// SpecialEnd returns the offset at which the first special token in text ends, or -1 if there is none.
func (t *Tokenizer) SpecialEnd(text string) int {
	for at := range text {
		length, token := t.vocabulary.specialSet.longest(text[at:])
		if token != nil {
			return at + length
		}
	}
	return -1
}
