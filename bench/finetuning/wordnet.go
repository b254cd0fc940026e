package main

import (
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
)

// noun is a set of synonyms: its first word, its definition, and which of 26 topics the lexicographers filed it under.
type noun struct {
	Word, Gloss string
	Topic       int
}

const (
	topics     = 26
	firstTopic = 3 // The files before the nouns' are of adjectives and adverbs.
)

// readNouns returns WordNet's nouns in a fixed random order, with one sense of each word.
func readNouns(path string) ([]noun, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var nouns []noun
	seen := map[string]bool{}
	for line := range strings.Lines(string(text)) {
		head, gloss, isEntry := strings.Cut(line, " | ")
		fields := strings.Fields(head)
		if !isEntry || len(fields) < 5 || seen[strings.ToLower(fields[4])] {
			continue
		}
		seen[strings.ToLower(fields[4])] = true
		file, err := strconv.Atoi(fields[1])
		if err != nil {
			return nil, err
		}
		gloss, _, _ = strings.Cut(gloss, ";") // Examples follow, which give the word away.
		nouns = append(nouns, noun{strings.ReplaceAll(fields[4], "_", " "), strings.TrimSpace(gloss), file - firstTopic})
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(nouns), func(i, j int) { nouns[i], nouns[j] = nouns[j], nouns[i] })
	return nouns, nil
}
