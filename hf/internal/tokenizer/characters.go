package tokenizer

import (
	"strings"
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

// earlierCategory holds the few characters whose general category has changed since then.
var earlierCategory = map[rune]string{
	0x166D: "Po", 0x1734: "Mn", 0x1885: "Lo", 0x1886: "Lo", 0x1CF2: "Mc", 0x1CF3: "Mc", 0xA9BD: "Mc", 0x111C9: "Po",
}

// wasIn reports whether r was in a general category, such as "P" or "Mn", in the given version of Unicode.
func wasIn(version *unicode.RangeTable, category string, r rune) bool {
	if earlier, changed := earlierCategory[r]; changed {
		return strings.HasPrefix(earlier, category)
	}
	return unicode.Is(unicode.Categories[category], r) && unicode.Is(version, r)
}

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
	return wasIn(unicode8, "P", r)
}

func isAccent(r rune) bool { return r >= utf8.RuneSelf && wasIn(unicode8, "Mn", r) }

// isCombining follows Unicode 9, in which U+1885 and U+1886 became marks.
func isCombining(r rune) bool { return wasIn(unicode9, "M", r) || r == 0x1885 || r == 0x1886 }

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
