package tokenizer

import (
	"cmp"
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A character is one code point of a text that is being normalized.
type character struct {
	r     rune
	class uint8 // the canonical combining class, which is 0 for a base character
	joins bool  // whether it might compose with an earlier character
	mark  mark
}

// normalForm returns the normalizer to a Unicode normal form. It uses package norm on one or two characters at a time:
// on a whole text, norm would lose the marks, and would insert U+034F into a run of more than 30 accents.
func normalForm(form norm.Form) normalizer {
	decomposed := norm.NFD
	if form == norm.NFKC || form == norm.NFKD {
		decomposed = norm.NFKD
	}
	return func(p piece) piece {
		if form.QuickSpanString(p.text) == len(p.text) {
			return p
		}
		characters := decompose(p, decomposed)
		sortAccents(characters)
		if form != decomposed {
			characters = compose(characters)
		}
		b := newBuilder(len(p.text))
		for _, c := range characters {
			b.text = utf8.AppendRune(b.text, c.r)
			b.fill(c.mark)
		}
		return b.piece()
	}
}

func decompose(p piece, form norm.Form) []character {
	characters := make([]character, 0, len(p.text))
	for at, r := range p.text {
		source := p.slice(at, at+utf8.RuneLen(r))
		if r < utf8.RuneSelf || !unicode.Is(unicode9, r) {
			characters = append(characters, character{r: r, mark: source.mark()})
			continue
		}
		parts := form.String(source.text)
		for i, part := range parts {
			properties := norm.NFC.PropertiesString(parts[i:])
			characters = append(characters, character{part, properties.CCC(), !properties.BoundaryBefore(), source.mark()})
		}
	}
	return characters
}

// sortAccents puts each run of combining characters in the order of their classes.
func sortAccents(characters []character) {
	for start := 0; start < len(characters); start++ {
		end := start
		for end < len(characters) && characters[end].class != 0 {
			end++
		}
		slices.SortStableFunc(characters[start:end], func(a, b character) int { return cmp.Compare(a.class, b.class) })
		start = end
	}
}

// compose joins each character to the last base character, if they have a composite and nothing between them blocks it.
func compose(characters []character) []character {
	kept := characters[:0]
	base := -1
	for _, c := range characters {
		last := len(kept) - 1
		if c.joins && base >= 0 && (last == base || kept[last].class < c.class) {
			joined := norm.NFC.String(string(kept[base].r) + string(c.r))
			r, size := utf8.DecodeRuneInString(joined)
			if size == len(joined) && unicode.Is(unicode9, r) {
				kept[base].r = r
				kept[base].mark |= c.mark
				continue
			}
		}
		if c.class == 0 {
			base = len(kept)
		}
		kept = append(kept, c)
	}
	return kept
}
