package release

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var repository = os.DirFS("../..")

// files returns the text of every file with that extension, by path.
func files(t *testing.T, extension string) map[string]string {
	all := map[string]string{}
	require.NoError(t, fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		if err != nil || path.Ext(name) != extension {
			return err
		}
		text, err := fs.ReadFile(repository, name)
		all[name] = string(text)
		return err
	}))
	require.NotEmpty(t, all)
	return all
}

func unindented(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString("\n" + strings.TrimSpace(line))
	}
	return out.String() + "\n"
}

// A snippet that is part of a Go file is compiled whenever the tests are.
func TestEveryGoSnippetInTheDocsIsPartOfACompiledFile(t *testing.T) {
	var sources []string
	for _, text := range files(t, ".go") {
		sources = append(sources, unindented(text))
	}
	snippet, found := regexp.MustCompile("(?s)```go\r?\n(.*?)```"), 0
	for name, text := range files(t, ".md") {
		for _, match := range snippet.FindAllStringSubmatch(text, -1) {
			want := unindented(match[1])
			assert.True(t, slices.ContainsFunc(sources, func(s string) bool { return strings.Contains(s, want) }), "%s:\n%s", name, match[1])
			found++
		}
	}
	assert.NotZero(t, found)
}

func TestEveryLinkInTheDocsLeadsToAFile(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	for name, text := range files(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			_, err := fs.Stat(repository, path.Join(path.Dir(name), match[1]))
			assert.NoError(t, err, name)
		}
	}
}
