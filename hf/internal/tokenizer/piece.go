package tokenizer

import (
	"slices"
	"unicode/utf8"
)

// A mark says where in the original text a byte came from.
type mark uint8

const (
	inSpan  mark = 1 << iota // from one of the caller's spans
	atStart                  // from the text's first character
)

// A piece is a part of the text on its way through the steps. It has a mark for each byte.
type piece struct {
	text  string
	marks []mark
}

func newPiece(text string, spans []Span) piece {
	p := piece{text, make([]mark, len(text))}
	for _, span := range spans {
		for i := span.Start; i < span.End; i++ {
			p.marks[i] = inSpan
		}
	}
	if text != "" {
		p.marks[0] |= atStart
	}
	return p
}

func (p piece) slice(start, end int) piece { return piece{p.text[start:end], p.marks[start:end]} }

// mark joins the marks of all bytes.
func (p piece) mark() mark {
	var all mark
	for _, m := range p.marks {
		all |= m
	}
	return all
}

// token returns the token id, as one that stands for p.
func (p piece) token(id int) Token { return Token{ID: id, InSpan: p.mark()&inSpan != 0} }

// mapRunes replaces each character with what f appends for it.
func (p piece) mapRunes(f func(dst []byte, r rune) []byte) piece {
	b := newBuilder(len(p.text))
	for at := 0; at < len(p.text); {
		r, size := utf8.DecodeRuneInString(p.text[at:])
		b.text = f(b.text, r)
		b.fill(p.slice(at, at+size).mark())
		at += size
	}
	return b.piece()
}

// without removes the characters for which drop is true.
func (p piece) without(drop func(rune) bool) piece {
	return p.mapRunes(func(dst []byte, r rune) []byte {
		if drop(r) {
			return dst
		}
		return utf8.AppendRune(dst, r)
	})
}

// prepend puts prefix in front of a piece that is not empty, as a part of its first character.
func (p piece) prepend(prefix string) piece {
	if p.text == "" {
		return p
	}
	b := newBuilder(len(prefix) + len(p.text))
	b.write(prefix, p.marks[0])
	b.copy(p)
	return b.piece()
}

// replace puts content in the place of each match.
func (p piece) replace(pattern pattern, content string) piece {
	b := newBuilder(len(p.text))
	for span, matched := range segments(p.text, pattern) {
		part := p.slice(span.Start, span.End)
		if matched {
			b.write(content, part.mark())
		} else {
			b.copy(part)
		}
	}
	return b.piece()
}

// A builder makes a new piece.
type builder struct {
	text  []byte
	marks []mark
}

func newBuilder(size int) builder { return builder{make([]byte, 0, size), make([]mark, 0, size)} }

// fill gives m to the bytes that have no mark yet.
func (b *builder) fill(m mark) {
	b.marks = slices.Grow(b.marks, len(b.text)-len(b.marks))
	for len(b.marks) < len(b.text) {
		b.marks = append(b.marks, m)
	}
}

func (b *builder) write(text string, m mark) {
	b.text = append(b.text, text...)
	b.fill(m)
}

func (b *builder) copy(p piece) {
	b.text = append(b.text, p.text...)
	b.marks = append(b.marks, p.marks...)
}

func (b *builder) piece() piece { return piece{string(b.text), b.marks} }
