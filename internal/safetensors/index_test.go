package safetensors

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const soundIndex = ` {"metadata": {"total_size": 8, "tied": "a", "more": {"x": []}}, "other": [1], "weight_map": {"a": "1.st", "b": "./2.st"}}` + "\r\n"

var faultyIndexes = map[string]string{
	``:                                    "should begin with a brace",
	`[]`:                                  "should begin with a brace",
	`{"architectures": []}`:               `it has no "weight_map"`,
	`{"weight_map": []}`:                  "expected an object",
	`{"weight_map": {"a": 1}}`:            "expected a string",
	`{"weight_map": {"a": "1", "a": ""}}`: `"a" occurs twice`,
	`{"weight_map": {"a": "1"}`:           "malformed",
	`{"weight_map": {}} {}`:               "more follows",
	`{"weight_map": {"a": "C:x"}}`:        "not a file in the index's own folder",
	`{"weight_map": {"a": "./"}}`:         "not a file in the index's own folder",
	"version https://git-lfs.github.com/": "a Git LFS pointer",
}

func readIndex(text string) (Index, error) {
	return ReadIndex(strings.NewReader(text), int64(len(text)))
}

func TestAnIndexIsReadOrItsFaultIsNamed(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split(soundIndex, ""), "\x00") + "\x00"
	for _, text := range []string{soundIndex, "\ufeff" + soundIndex, utf16} {
		index, err := readIndex(text)
		require.NoError(t, err)
		assert.Equal(t, Index{Shards: map[string]string{"a": "1.st", "b": "2.st"}, Metadata: map[string]string{"tied": "a"}}, index)
	}

	for text, want := range faultyIndexes {
		_, err := readIndex(text)
		assert.ErrorAs(t, err, new(FormatError), text)
		assert.ErrorContains(t, err, want)
	}
	_, err := ReadIndex(strings.NewReader(""), 1<<40)
	assert.ErrorContains(t, err, "at most 100000000 bytes")
}

func FuzzReadIndex(f *testing.F) {
	f.Add(soundIndex)
	for text := range faultyIndexes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		index, err := readIndex(text)
		if err != nil {
			require.ErrorAs(t, err, new(FormatError))
			return
		}
		require.True(t, json.Valid([]byte(strings.TrimPrefix(text, "\ufeff"))) || text[0] >= 0xfe, "it is JSON, or UTF-16")
		for _, shard := range index.Shards {
			require.Equal(t, "folder", filepath.Dir(filepath.Join("folder", shard)), shard)
		}
	})
}
