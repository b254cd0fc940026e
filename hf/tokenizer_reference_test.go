package hf_test

import (
	"compress/gzip"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
)

const tokData = "testdata/tokenizers"

// tokObject is a JSON object whose values are left as they are written.
type tokObject map[string]json.RawMessage

// tokReference is what testdata/tokenizers/reference.py writes.
type tokReference struct {
	Lines []string
	Chats [][]hf.Message
	Cases []tokCase
}

// A tokCase is a tokenizer with Python's results. It is a published one, or else Base with changes to its two files.
type tokCase struct {
	Name, Base   string
	File, Config tokObject

	IDs, Cut, Prompts [][]int
	Decoded, Reversed []string
	Pairs             []struct{ IDs, Types []int }
	Chats             []struct{ IDs, Mask []int }
}

func tokParse(t testing.TB, text string) (object tokObject) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &object), text)
	return object
}

// tokFolder copies a test tokenizer, and sets keys of its two files. The model's keys are set one by one.
func tokFolder(t testing.TB, base string, file, config tokObject) string {
	t.Helper()
	dir := t.TempDir()
	for name, changes := range map[string]tokObject{"tokenizer.json": file, "tokenizer_config.json": config} {
		data, err := os.ReadFile(filepath.Join(tokData, base, name))
		require.NoError(t, err)
		object := tokParse(t, string(data))
		storedModel := object["model"]
		maps.Copy(object, changes)
		if changes["model"] != nil {
			model := tokParse(t, string(storedModel))
			maps.Copy(model, tokParse(t, string(changes["model"])))
			object["model"], err = json.Marshal(model)
			require.NoError(t, err)
		}
		data, err = json.Marshal(object)
		require.NoError(t, err)
		tokWrite(t, dir, name, string(data))
	}
	return dir
}

func tokWrite(t testing.TB, dir, name, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

func tokLoad(t testing.TB, folderOrName string) *hf.Tokenizer {
	t.Helper()
	tokenizer, err := hf.LoadTokenizer(folderOrName)
	require.NoError(t, err)
	return tokenizer
}

func tokCompare(t *testing.T, dir string) {
	file, err := os.Open(filepath.Join(dir, "expected.json.gz"))
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	var want tokReference
	require.NoError(t, json.NewDecoder(unzipped).Decode(&want))
	require.Greater(t, len(want.Cases), 40)

	for _, c := range want.Cases {
		t.Run(c.Name, func(t *testing.T) {
			source := c.Name
			if c.Base != "" {
				source = tokFolder(t, c.Base, c.File, c.Config)
			}
			tokenizer := tokLoad(t, source)
			tokenizer.MaxLength = 0
			c.compareChats(t, tokenizer, want.Chats)
			tokenizer.MaxLength = 15
			c.compareLines(t, tokenizer, want.Lines)
		})
	}
}

func (c tokCase) compareLines(t *testing.T, tokenizer *hf.Tokenizer, lines []string) {
	require.NotEmpty(t, c.IDs)
	for i, ids := range c.IDs {
		require.Equal(t, ids, tokenizer.Encode(lines[i]), "%+q", lines[i])
		require.Equal(t, c.Decoded[i], tokenizer.Decode(ids), "%+q", lines[i])
		slices.Reverse(ids) // This breaks characters that are spelled in bytes.
		require.Equal(t, c.Reversed[i], tokenizer.Decode(ids), "%+q reversed", lines[i])
	}
	for i, pair := range c.Pairs {
		require.Equal(t, c.Cut[i], tokenizer.Text(lines[i]).IDs, "%+q", lines[i])
		got := tokenizer.TextPair(lines[i]+".", lines[i+1]+".")
		require.Equal(t, pair.IDs, got.IDs, "%+q", lines[i:i+2])
		require.Equal(t, pair.Types, got.Types, "%+q", lines[i:i+2])
	}
}

// compareChats takes the labels from Python's mask of the template's generation blocks, which gradfold does not look at.
func (c tokCase) compareChats(t *testing.T, tokenizer *hf.Tokenizer, chats [][]hf.Message) {
	for i, want := range c.Chats {
		prompt, err := tokenizer.Prompt(chats[i])
		require.NoError(t, err)
		require.Equal(t, c.Prompts[i], prompt, "%+v", chats[i])
		got, err := tokenizer.Chat(chats[i])
		require.NoError(t, err)
		require.Equal(t, want.IDs, got.IDs, "%+v", chats[i])
		for j, labelled := range want.Mask {
			require.Equal(t, []int{nn.Ignore, want.IDs[j]}[labelled], got.Labels[j], "token %d of %+v", j, chats[i])
		}
	}
}

func TestTokenizersGivePythonsResults(t *testing.T) { tokCompare(t, tokData) }

func TestPublishedTokenizersGivePythonsResultsOnThousandsOfLines(t *testing.T) {
	python := os.Getenv("GRADFOLD_PYTHON")
	if testing.Short() || python == "" && os.Getenv("GRADFOLD_REQUIRE_ALL") != "1" {
		t.Skip("needs GRADFOLD_PYTHON, a Python with transformers")
	}
	dir := t.TempDir()
	output, err := exec.Command(python, "-B", filepath.Join(tokData, "reference.py"), dir).CombinedOutput()
	require.NoError(t, err, string(output))
	tokCompare(t, dir)
}
