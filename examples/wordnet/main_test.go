package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// writeWordNet writes four data files of n glosses each. A gloss has the word
// "the", and one of three others that gives its category away.
func writeWordNet(t *testing.T, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "%08d %02d n 01 word 0 000 | the %s\n", i, i%3, []string{"red", "green", "blue"}[i%3])
	}
	dir := t.TempDir()
	for _, part := range []string{"noun", "verb", "adj", "adv"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "data."+part), []byte(text.String()), 0o600))
	}
	return dir
}

func output(t *testing.T, o options) string {
	var out strings.Builder
	require.NoError(t, run(t.Context(), o, &out))
	return out.String()
}

func TestRowsAndDenseGradientsBothLearn(t *testing.T) {
	for _, dense := range []bool{false, true} {
		out := output(t, options{data: writeWordNet(t, 15), dense: dense, devices: 2, epochs: 12})
		assert.Contains(t, out, "54 glosses to train on, 6 held out")
		assert.Contains(t, out, "time per epoch")
		assert.Regexp(t, `\naccuracy 1\.0000\n$`, out)
	}
}

func TestAFinishedRunIsLoadedAndNotRepeated(t *testing.T) {
	o := options{data: writeWordNet(t, 15), devices: 1, epochs: 2, checkpoints: t.TempDir()}
	first, again := output(t, o), output(t, o)
	assert.NotContains(t, again, "time per epoch")

	_, report, _ := strings.Cut(again, "\n\n")
	require.Contains(t, report, "accuracy")
	for line := range strings.Lines(report) {
		assert.Contains(t, first, line)
	}
}

func TestAFolderOfAnotherRunIsRefused(t *testing.T) {
	o := options{data: writeWordNet(t, 15), epochs: 1, checkpoints: t.TempDir()}
	output(t, o)
	o.epochs = 2
	otherSeed, otherData := o, o
	otherSeed.seed, otherData.data = 2, writeWordNet(t, 16)
	assert.ErrorContains(t, run(t.Context(), otherSeed, io.Discard), "with -seed 0, and this one has 2")
	assert.ErrorContains(t, run(t.Context(), otherData, io.Discard), "a run with data")
}

// The second release wrote the folder, and went on from there to the values that are expected here.
func TestAFolderOfAReleaseResumes(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/release2")))
	out := output(t, options{data: writeWordNet(t, 15), epochs: 4, seed: 1, checkpoints: dir})
	assert.Contains(t, out, "resumed from")
	assert.Contains(t, out, "step 4  loss 3.557  accuracy 1  | valid loss 3.527")
}

func TestAccuracyIsWithinAPointOfPyTorchs(t *testing.T) {
	const (
		data    = "/usr/share/wordnet"
		pytorch = 0.7265 // the mean of the three seeds of reference.py
	)
	if testing.Short() {
		t.Skip("trains on all of WordNet")
	}
	if _, err := os.Stat(data); err != nil && os.Getenv("GRADFOLD_REQUIRE_ALL") != "1" {
		t.Skip("needs Debian's wordnet-base")
	}
	out := output(t, options{data: data, devices: 2, epochs: 3, seed: 1})
	assert.Contains(t, out, "105894 glosses to train on, 11765 held out")
	assert.Contains(t, out, "table 51834 × 64")
	words := strings.Fields(out)
	accuracy, err := strconv.ParseFloat(words[len(words)-1], 64)
	require.NoError(t, err)
	assert.InDelta(t, pytorch, accuracy, 0.01)
}
