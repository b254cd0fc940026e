package tokenizer

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/rangetable"
)

// The tokenizers library takes BERT's classes of characters from Unicode 8, and its normal forms from Unicode 9.
// To those steps, a character that came later has no properties.
var (
	unicode8 = rangetable.Assigned("8.0.0")
	unicode9 = rangetable.Assigned("9.0.0")
)

func isControl(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r) && r != '\t' && r != '\n' && r != '\r'
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co) && unicode.Is(unicode8, r)
}

func isPunctuation(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsPunct(r) || unicode.IsSymbol(r)
	}
	return unicode.IsPunct(r) && unicode.Is(unicode8, r)
}

func isAccent(r rune) bool {
	return r >= utf8.RuneSelf && unicode.Is(unicode.Mn, r) && unicode.Is(unicode8, r)
}

func isCombining(r rune) bool { return unicode.IsMark(r) && unicode.Is(unicode9, r) }

// isWord is \w as Unicode defines it.
func isWord(r rune) bool {
	return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc, unicode.Other_Alphabetic, unicode.Join_Control)
}

// ideographs are the characters that BERT makes into words of their own.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4DBF, Stride: 1}, {Lo: 0x4E00, Hi: 0x9FFF, Stride: 1}, {Lo: 0xF900, Hi: 0xFAFF, Stride: 1}},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1}, {Lo: 0x2A700, Hi: 0x2B81F, Stride: 1},
		{Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1}, {Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1},
	},
}

// A byte-level vocabulary spells each byte as a visible character: as itself if it is one in Latin-1,
// and otherwise as the next free character from U+0100 on.
var runeOfByte, byteOfRune = byteAlphabet()

func byteAlphabet() (runes [256]rune, bytes map[rune]byte) {
	bytes = make(map[rune]byte, len(runes))
	free := rune(0x100)
	for b := range runes {
		r := rune(b)
		if r == ' ' || !unicode.IsPrint(r) {
			r = free
			free++
		}
		runes[b], bytes[r] = r, byte(b)
	}
	return runes, bytes
}
