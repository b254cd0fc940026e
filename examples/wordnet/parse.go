package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// categories is the number of WordNet's lexicographer files, such as
// noun.animal and verb.motion.
const categories = 45

// gloss is a definition with its usage examples, and the category of its word.
type gloss struct {
	category int
	words    []string
}

// parse reads one of WordNet's data files. It starts with a licence in numbered
// lines, and then has a line for each sense:
//
//	00001930 03 n 01 physical_entity 0 007 @ … | an entity that has physical existence
//
// The first field is an offset of 8 digits, and the second the category.
func parse(text string) ([]gloss, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")

	var glosses []gloss
	for i, line := range strings.Split(text, "\n") {
		head, definition, hasGloss := strings.Cut(line, "|")
		fields := strings.Fields(head)
		switch {
		case strings.TrimSpace(line) == "":
			continue
		case len(glosses) == 0 && !hasGloss && len(fields[0]) < 8 && isDigits(fields[0]):
			continue // the licence
		case len(fields) < 2 || len(fields[0]) != 8 || !isDigits(fields[0]):
			return nil, fmt.Errorf("line %d: want an offset of 8 digits and a category, got %.40q", i+1, line)
		case !hasGloss:
			return nil, fmt.Errorf(`line %d has no "|" before a gloss: is the file cut short?`, i+1)
		}
		category, err := strconv.ParseUint(fields[1], 10, 8)
		if err != nil || category >= categories {
			return nil, fmt.Errorf("line %d: want a category from 00 to %d, got %.40q", i+1, categories-1, fields[1])
		}
		glosses = append(glosses, gloss{int(category), words(definition)})
	}
	if len(glosses) == 0 {
		return nil, errors.New("it holds no glosses")
	}
	return glosses, nil
}

func isDigits(s string) bool { return strings.Trim(s, "0123456789") == "" }

// words returns the runs of letters from a to z, in lower case.
func words(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r < 'a' || r > 'z' })
}
