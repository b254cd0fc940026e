package tokenizer

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

// wordPiece is BERT's model. It takes the longest token that fits, again and again, and gives up on the whole word if none does.
type wordPiece struct {
	ids           map[string]tokenID
	prefix        string // marks a token that continues a word
	unknown       int
	maxWordLength int // in characters
	longest       int // the most bytes in a token
}

const maxPieceBytes = 1 << 10

func newWordPiece(f *modelFile, ids map[string]tokenID) (model, error) {
	if f.Unknown == nil || f.MaxWordLength == nil {
		return nil, errors.New("a WordPiece model needs unk_token and max_input_chars_per_word")
	}
	unknown, err := f.unknownID(ids)
	w := &wordPiece{ids: ids, prefix: f.Prefix, unknown: int(unknown), maxWordLength: *f.MaxWordLength}
	for token := range ids {
		w.longest = max(w.longest, len(token))
	}
	if max(w.longest, len(w.prefix)) > maxPieceBytes {
		return nil, fmt.Errorf("a WordPiece token is past the limit of %d bytes", maxPieceBytes)
	}
	return w, err
}

func (w *wordPiece) tokenize(dst []Token, word piece) []Token {
	if utf8.RuneCountInString(word.text) > w.maxWordLength {
		return append(dst, word.token(w.unknown))
	}
	before := len(dst)
	for start, prefix := 0, ""; start < len(word.text); prefix = w.prefix {
		id, length := w.first(prefix, word.text[start:])
		if length == 0 {
			return append(dst[:before], word.token(w.unknown))
		}
		dst = append(dst, word.slice(start, start+length).token(int(id)))
		start += length
	}
	return dst
}

// first returns the longest token that is prefix and a beginning of text, and the length of that beginning.
func (w *wordPiece) first(prefix, text string) (id tokenID, length int) {
	text = text[:min(len(text), w.longest)]
	candidate := prefix + text
	for length = len(text); length > 0; length-- {
		if id, known := w.ids[candidate[:len(prefix)+length]]; known {
			return id, length
		}
	}
	return none, 0
}
