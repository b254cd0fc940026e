package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const twoSenses = `  1 A licence, in numbered lines.  
  2   
00000040 05 n 01 heron 0 001 @ 00000099 n 0000 | a long-legged bird; "The heron's 2 legs"  
00000099 44 a 01 risen 0 000 | having gone up  
`

func TestParseReadsTheSameGlossesHoweverTheFileWasSaved(t *testing.T) {
	want := []gloss{
		{5, []string{"a", "long", "legged", "bird", "the", "heron", "s", "legs"}},
		{44, []string{"having", "gone", "up"}},
	}
	for form, text := range map[string]string{
		"as published":    twoSenses,
		"CRLF":            strings.ReplaceAll(twoSenses, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(twoSenses, "\n", "\r"),
		"byte-order mark": "\ufeff" + twoSenses,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(twoSenses, ""), "\x00") + "\x00",
		"trimmed":         strings.TrimSpace(twoSenses),
		"blank lines":     strings.ReplaceAll(twoSenses, "\n", "\n \n"),
		"indented":        strings.ReplaceAll(twoSenses, "\n", "\n  "),
	} {
		got, err := parse(text)
		require.NoError(t, err, form)
		assert.Equal(t, want, got, form)
	}
}

func TestParseNamesTheLineAndItsFault(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "no glosses",
		"  1 Only a licence\n":              "no glosses",
		"<!DOCTYPE html>":                   `line 1: want an offset of 8 digits and a category, got "<!DOCTYPE html>"`,
		"\x1f\x8b\x08\x00":                  "line 1: want an offset",
		"| a gloss alone":                   "line 1: want an offset",
		"40 05 n | a short offset":          "line 1: want an offset",
		twoSenses + "0000":                  "line 5: want an offset",
		twoSenses + "00000150 05 n 01 egr":  `line 5 has no "|"`,
		twoSenses + "00000150 45 n | a bit": `line 5: want a category from 00 to 44, got "45"`,
		twoSenses + "00000150 -1 n | a bit": `got "-1"`,
	} {
		_, err := parse(text)
		assert.ErrorContains(t, err, want, "%q", text)
	}
}

// What parses has a gloss for each line with a bar, and parses the same when
// written out again.
func FuzzParse(f *testing.F) {
	f.Add(twoSenses)
	f.Add("00000000 00|")
	f.Fuzz(func(t *testing.T, text string) {
		glosses, err := parse(text)
		if err != nil || text[0] >= 0xfe { // UTF-16 has other bytes for its lines
			return
		}
		bars := 0
		for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
			if strings.Contains(line, "|") {
				bars++
			}
		}
		require.Len(t, glosses, bars)

		var written strings.Builder
		for _, g := range glosses {
			require.True(t, 0 <= g.category && g.category < categories)
			fmt.Fprintf(&written, "00000000 %02d | %s\n", g.category, strings.Join(g.words, " "))
		}
		again, err := parse(written.String())
		require.NoError(t, err)
		require.Equal(t, glosses, again)
	})
}
