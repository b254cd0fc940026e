package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/hf"
)

func file(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "data.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestTheFieldsChooseTheJob(t *testing.T) {
	type parsed struct {
		format
		row
	}
	for line, want := range map[string]parsed{
		`{"text": "a", "label": "x"}`:                            {labelled, row{first: "a", second: "x"}},
		`{"text": "a", "label": 1.0, "Label": [], "prompt": 3}`:  {labelled, row{first: "a", second: "1"}},
		`{"text": "", "label": false}`:                           {labelled, row{second: "false"}},
		`{"anchor": "a", "positive": "b", "negative": null}`:     {pairs, row{first: "a", second: "b"}},
		`{"anchor": "a", "positive": "b", "negative": "c"}`:      {pairs, row{first: "a", second: "b", negatives: []string{"c"}}},
		`{"anchor": "a", "positive": "b", "negative": ["c",""]}`: {pairs, row{first: "a", second: "b", negatives: []string{"c", ""}}},
		`{"anchor": "a", "positive": "b", "negative_2": "d", "negative_1": "c"}`: {
			pairs, row{first: "a", second: "b", negatives: []string{"c", "d"}},
		},
		`{"prompt": "a", "completion": "b", "text": "ab"}`: {completions, row{first: "a", second: "b"}},
		`{"text": "a\u00e9\n"}`:                            {plain, row{second: "aé\n"}},

		`{"prompt": "a", "messages": [{"role": "user", "content": "a", "tool_calls": []}]}`: {
			chats, row{messages: []hf.Message{{Role: "user", Content: "a"}}},
		},
	} {
		r, f, err := parse([]byte(line))
		assert.NoError(t, err, line)
		assert.Equal(t, want, parsed{f, r}, line)
	}
}

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	long := strings.Repeat("word ", 200_000)
	d, err := read(file(t, "\uFEFF"+`{"text": "a", "label": 0}`+"\r\n\r\n \t\n"+`{"id": {}, "label": 1, "text": "`+long+`"}`), "")
	require.NoError(t, err)
	assert.Equal(t, []row{{line: 1, first: "a", second: "0"}, {line: 4, first: long, second: "1"}}, d.rows)
}

func TestABrokenLineIsAnErrorWithItsNumber(t *testing.T) {
	for line, want := range map[string]string{
		`{"text": "a", "label": 1`:                     "one JSON object",
		`[{"text": "a", "label": 1}]`:                  "one JSON object",
		`{"text": "caf` + "\xe9" + `", "label": 1}`:    "not UTF-8",
		`{"sentence": "a", "label": 1}`:                "a row needs",
		`{"text": "a", "label": null}`:                 `it has "text" alone, but the first row of the data has "text" and "label"`,
		`{"text": 1, "label": 1}`:                      `"text" must be a string`,
		`{"text": "a", "label": 0.5}`:                  "a name or a whole number",
		`{"text": "a", "label": [1]}`:                  "a name or a whole number",
		`{"text": "a", "label": ""}`:                   "a name or a whole number",
		`{"anchor": "", "positive": "", "negative":1}`: `"negative" must be`,
		`{"messages": [], "tools": [{}]}`:              "not supported",
		`{"messages": [{"tool_calls": [{}]}]}`:         "not supported",
		`{"messages": []}`:                             "one or more objects",
		`{"messages": [{"role": "user"}]}`:             `message 1: "content" must be a string`,
	} {
		_, err := read(file(t, `{"text": "a", "label": 1}`+"\n\n"+line+"\n"), "")
		assert.ErrorContains(t, err, "data.jsonl, line 3: ", line)
		assert.ErrorContains(t, err, want, line)
	}
	_, err := read(file(t, "\uFEFF\n"), "")
	assert.ErrorContains(t, err, "has no rows")
}

func TestClassesAreInTheOrderOfTheirNumbersOrNames(t *testing.T) {
	for labels, want := range map[string]string{"10 2 -1 2 0": "-1 0 2 10", "spam ham spam": "ham spam"} {
		var d dataset
		for label := range strings.FieldsSeq(labels) {
			d.rows = append(d.rows, row{second: label})
		}
		assert.Equal(t, strings.Fields(want), d.classes())
	}
}

func manyRows(t testing.TB, count int) string {
	return file(t, strings.Repeat(`{"text": "a sentence of the usual length, more or less", "label": "good", "id": 12345}`+"\n", count))
}

func TestReadingAllocatesInProportionToTheRows(t *testing.T) {
	allocated := func(count int) float64 {
		path := manyRows(t, count)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		d, err := read(path, "")
		runtime.ReadMemStats(&after)
		require.NoError(t, err)
		require.Len(t, d.rows, count)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	assert.Less(t, allocated(20_000)/allocated(2_000), 13.0)
}

func BenchmarkRead(b *testing.B) {
	for _, count := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			path := manyRows(b, count)
			b.ReportAllocs()
			for b.Loop() {
				_, err := read(path, "")
				require.NoError(b, err)
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"messages": [{"role": "user", "content": "a"}, null]}`))
	f.Add([]byte(`{"anchor": "a", "positive": "b", "negative": ["c"], "text": "a", "label": 1e3}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		_, found, err := parse(line)
		require.True(t, err != nil || found != "")
	})
}
