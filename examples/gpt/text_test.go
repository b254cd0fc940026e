package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func writeText(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "text")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func TestEachByteButTheFirstIsPredictedOnce(t *testing.T) {
	c, err := readCorpus(writeText(t, "abcdefghijklmnopqrstuv"), 2)
	require.NoError(t, err)
	assert.Equal(t, "abc cde efg ghi ijk klm mno opq qrs uv", string(bytes.Join(c.train, []byte(" "))))
	assert.Equal(t, [][]byte{[]byte("stu")}, c.valid)
}

func TestATextFromWindowsGivesTheSameSequences(t *testing.T) {
	text := strings.Repeat("a line\n", 9)
	want, err := readCorpus(writeText(t, text), 4)
	require.NoError(t, err)
	got, err := readCorpus(writeText(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), 4)
	require.NoError(t, err)
	assert.Equal(t, want.train, got.train)
}

func TestALongTextHoldsOutNoMoreThanTheLimit(t *testing.T) {
	c, err := readCorpus(writeText(t, strings.Repeat("ab", 2800)+"c"), 2)
	require.NoError(t, err)
	assert.Len(t, c.valid, maxHeldOut)
	assert.Len(t, c.train, 2800-maxHeldOut)
}

func TestATextThatCannotBeUsedSaysWhy(t *testing.T) {
	for _, size := range []int{0, 1, 577} {
		file := writeText(t, strings.Repeat("a", size))
		_, err := readCorpus(file, 64)
		assert.EqualError(t, err, fmt.Sprintf("%s is too short: it has %d bytes of text, and training needs at least 578", file, size))
	}
	c, err := readCorpus(writeText(t, strings.Repeat("a", 578)), 64)
	require.NoError(t, err)
	assert.Len(t, c.valid, 1)

	_, err = readCorpus(filepath.Join(t.TempDir(), "absent"), 64)
	assert.ErrorIs(t, err, fs.ErrNotExist)
	t.Setenv("PATH", "")
	_, err = readCorpus("", 64)
	assert.ErrorContains(t, err, "name a text with -data FILE")
}

func TestTheDefaultTextIsGosSourceWithoutTests(t *testing.T) {
	texts, err := readGoSource()
	require.NoError(t, err)
	has := func(s string) bool {
		return slices.ContainsFunc(texts, func(text []byte) bool { return bytes.Contains(text, []byte(s)) })
	}
	assert.True(t, has("\nfunc Fprintf(w io.Writer"))
	assert.False(t, has("\npackage fmt_test\n"))
	assert.False(t, has("\npackage ssa\n"))
}
