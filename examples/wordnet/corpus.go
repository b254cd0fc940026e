package main

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
)

const (
	holdOutEvery = 10

	wordnetSource = `Install Debian's wordnet-base, or get WordNet 3.0 from https://wordnet.princeton.edu
and pass its dict folder, which holds data.noun, as -data DIR`
)

// sample is a gloss whose words are rows of the embedding table.
type sample struct {
	category int
	rows     []int
}

type corpus struct {
	vocabulary     int
	train, heldOut []sample
}

// checksum tells one corpus from another.
func (c corpus) checksum() string {
	var numbers []byte
	for _, s := range c.train {
		for _, n := range append([]int{s.category, len(s.rows)}, s.rows...) {
			numbers = binary.AppendUvarint(numbers, uint64(n))
		}
	}
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(numbers))
}

func loadCorpus(dir string) (corpus, error) {
	var glosses []gloss
	for _, name := range []string{"data.noun", "data.verb", "data.adj", "data.adv"} {
		path := filepath.Join(dir, name)
		text, err := os.ReadFile(path)
		if err != nil {
			return corpus{}, fmt.Errorf("%w\n%s", err, wordnetSource)
		}
		part, err := parse(string(text))
		if err != nil {
			return corpus{}, fmt.Errorf("%s: %w\n%s", path, err, wordnetSource)
		}
		glosses = append(glosses, part...)
	}
	c := split(glosses)
	if len(c.heldOut) == 0 || c.vocabulary == 0 {
		return corpus{}, fmt.Errorf("%s has %d glosses and %d words to train on; it needs at least %d glosses and one word",
			dir, len(glosses), c.vocabulary, holdOutEvery)
	}
	return c, nil
}

// split holds out every tenth gloss. A word gets a row only if training sees
// it; the others are left out of the glosses that have them.
func split(glosses []gloss) corpus {
	heldOut := func(i int) bool { return (i+1)%holdOutEvery == 0 }
	rows := map[string]int{}
	for i, g := range glosses {
		for _, word := range g.words {
			if _, known := rows[word]; !known && !heldOut(i) {
				rows[word] = len(rows)
			}
		}
	}
	c := corpus{vocabulary: len(rows)}
	for i, g := range glosses {
		s := sample{category: g.category, rows: make([]int, 0, len(g.words))}
		for _, word := range g.words {
			if row, known := rows[word]; known {
				s.rows = append(s.rows, row)
			}
		}
		if heldOut(i) {
			c.heldOut = append(c.heldOut, s)
		} else {
			c.train = append(c.train, s)
		}
	}
	return c
}
