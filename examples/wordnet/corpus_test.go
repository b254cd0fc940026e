package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHeldOutGlossesAddNoWords(t *testing.T) {
	glosses := slices.Repeat([]gloss{{1, []string{"a", "b", "a"}}}, 9)
	glosses = append(glosses, gloss{2, []string{"unseen", "later", "b"}}, gloss{3, []string{"later"}})
	c := split(glosses)

	assert.Equal(t, 3, c.vocabulary)
	assert.Equal(t, []sample{{2, []int{2, 1}}}, c.heldOut)
	require.Len(t, c.train, 10)
	assert.Equal(t, sample{1, []int{0, 1, 0}}, c.train[0])
}

func TestABadFileIsNamedWithWhereToGetIt(t *testing.T) {
	dir := writeWordNet(t, 10)
	path := filepath.Join(dir, "data.adj")
	require.NoError(t, os.WriteFile(path, []byte("not WordNet"), 0o600))
	_, damaged := loadCorpus(dir)
	require.NoError(t, os.Remove(path))
	_, missing := loadCorpus(dir)

	for _, err := range []error{damaged, missing} {
		assert.ErrorContains(t, err, path)
		assert.ErrorContains(t, err, "wordnet-base")
	}
}

func TestTooFewGlossesToHoldOneOutIsAnError(t *testing.T) {
	_, err := loadCorpus(writeWordNet(t, 2))
	assert.ErrorContains(t, err, "has 8 glosses")
}
