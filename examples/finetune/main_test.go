package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
)

const (
	testdata = "../../hf/testdata"
	encoder  = testdata + "/models/bert-sentence"
)

// decoder returns a folder with a tiny language model and a tokenizer that has a chat template.
func decoder(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(testdata+"/models/llama")))
	require.NoError(t, os.CopyFS(dir, os.DirFS(testdata+"/tokenizers/qwen")))
	return dir
}

// rows returns 40 lines. In each, A is one of four letters, B another that follows from it, and L a name that does too.
func rows(pattern string) string {
	var text strings.Builder
	for i := range 40 {
		r := strings.NewReplacer("A", "abcd"[i%4:][:1], "B", "wxyz"[i%4:][:1], "L", []string{"odd", "even"}[i%2])
		text.WriteString(r.Replace(pattern) + "\n")
	}
	return text.String()
}

const (
	labelledRow   = `{"text": "A A", "label": "L"}`
	pairRow       = `{"anchor": "A", "positive": "B", "negative": "k"}`
	chatRow       = `{"messages": [{"role": "user", "content": "A"}, {"role": "assistant", "content": "the river"}]}`
	completionRow = `{"prompt": "A is", "completion": " the river"}`
	plainRow      = `{"text": "A is the river"}`
)

func optionsFor(t *testing.T, model, pattern string) options {
	return options{
		model: model, data: file(t, rows(pattern)), out: filepath.Join(t.TempDir(), "out"),
		settings: settings{Epochs: 4, Batch: 4, Rate: 0.003},
	}
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("trains for several epochs")
	}
}

func output(t *testing.T, o options) string {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, run(t.Context(), o, log.New(&out, "", 0)))
	return out.String()
}

func refusal(t *testing.T, o options) error {
	return run(t.Context(), o, log.New(new(bytes.Buffer), "", 0))
}

func losses(t *testing.T, out string) (before, after float64) {
	found := regexp.MustCompile(`before: validation loss ([\d.]+).*\nafter:  validation loss ([\d.]+)`).FindStringSubmatch(out)
	require.NotNil(t, found, out)
	before, _ = strconv.ParseFloat(found[1], 64)
	after, _ = strconv.ParseFloat(found[2], 64)
	return before, after
}

func TestAClassifierOpensFromTheFolderWithItsLabels(t *testing.T) {
	skipIfShort(t)
	o := optionsFor(t, encoder, labelledRow)
	o.Epochs = 8
	out := output(t, o)
	assert.Contains(t, out, "36 rows to train on and 4 to validate on")
	curves, err := filepath.Glob(filepath.Join(o.out, "tensorboard", "events.*"))
	require.NoError(t, err)
	assert.Len(t, curves, 1)

	model, err := hf.Load[float32](o.out, hf.Options{})
	require.NoError(t, err)
	tokenizer, err := hf.LoadTokenizer(o.out)
	require.NoError(t, err)
	assert.Equal(t, []string{"even", "odd"}, model.Labels())
	for text, want := range map[string]string{"a a": "odd", "b b": "even", "c c": "odd", "d d": "even"} {
		logits := model.Logits(nn.NewTape[float32](nil), []hf.Sequence{tokenizer.Text(text)})
		assert.Equal(t, want, model.Labels()[nn.Argmax(logits, 0)], out)
	}

	_, tuned := losses(t, out)
	o.model, o.out, o.Epochs = o.out, t.TempDir(), 1
	again, _ := losses(t, output(t, o))
	assert.Equal(t, tuned, again, "a classifier of the same classes keeps its head")
}

func TestTheFolderHoldsTheBestEpochAndNotTheLast(t *testing.T) {
	skipIfShort(t)
	o := optionsFor(t, encoder, pairRow)
	o.valid = file(t, rows(`{"anchor": "A", "positive": "k", "negative": "B"}`)) // Training makes this worse.
	out := output(t, o)
	epochs := regexp.MustCompile(`valid\w* loss ([\d.]+)`).FindAllStringSubmatch(out, -1)
	require.Len(t, epochs, 1+o.Epochs+2, out)
	var perEpoch []float64
	for _, found := range epochs[1 : 1+o.Epochs] {
		loss, err := strconv.ParseFloat(found[1], 64)
		require.NoError(t, err)
		perEpoch = append(perEpoch, loss)
	}
	best := min(perEpoch[0], perEpoch[1], perEpoch[2])
	require.Greater(t, perEpoch[3], best+0.02, out)

	o.model, o.out = o.out, t.TempDir()
	saved, _ := losses(t, output(t, o))
	assert.InDelta(t, best, saved, 0.006, out)
}

func TestAnEmbedderLearns(t *testing.T) {
	skipIfShort(t)
	before, after := losses(t, output(t, optionsFor(t, encoder, pairRow)))
	assert.Less(t, after, before/2)
}

func TestALanguageModelLearnsFromEachFormat(t *testing.T) {
	skipIfShort(t)
	for pattern, prompt := range map[string]string{chatRow: `assistant\n"`, completionRow: ` is"`, plainRow: ` is the"`} {
		o := optionsFor(t, decoder(t), pattern)
		o.Rate = 0.02
		out := output(t, o)
		before, after := losses(t, out)
		assert.Less(t, after, before-1, out)
		assert.Contains(t, out, prompt+"\nsample: \"")
		_, err := hf.Load[float32](o.model, hf.Options{Adapter: o.out})
		assert.NoError(t, err)
	}
}

// An interrupter acts as Ctrl-C once the program has printed its text.
type interrupter struct {
	text   string
	cancel func()
}

func (i interrupter) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(i.text)) {
		i.cancel()
	}
	return len(p), nil
}

func TestAnInterruptedRunGoesOnToTheSameBytes(t *testing.T) {
	for name, o := range map[string]options{
		"model.safetensors":         optionsFor(t, encoder, pairRow),
		"adapter_model.safetensors": optionsFor(t, decoder(t), chatRow),
	} {
		result := func() []byte {
			output(t, o)
			weights, err := os.ReadFile(filepath.Join(o.out, name))
			require.NoError(t, err)
			return weights
		}
		unbroken := result()
		o.out = t.TempDir()
		for _, text := range []string{"training a", "rows to train on", "before:", "epoch 1/", "epoch 3/"} {
			ctx, cancel := context.WithCancel(t.Context())
			err := run(ctx, o, log.New(interrupter{text, cancel}, "", 0))
			require.ErrorIs(t, err, context.Canceled, text)
		}
		require.FileExists(t, filepath.Join(o.out, name), "the best so far")
		text, err := os.ReadFile(o.data)
		require.NoError(t, err)
		o.data = file(t, strings.ReplaceAll(string(text), "\n", "\r\n"))
		assert.True(t, bytes.Equal(unbroken, result()), name)
		assert.True(t, bytes.Equal(unbroken, result()), "%s, once it has finished", name)
	}
}

// altered returns a copy of a model's folder with one bit of one weight changed.
func altered(t *testing.T, model string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(model)))
	path := filepath.Join(dir, "model.safetensors")
	weights, err := os.ReadFile(path)
	require.NoError(t, err)
	weights[len(weights)-4] ^= 1
	require.NoError(t, os.WriteFile(path, weights, 0o600))
	return dir
}

func TestAFolderIsRefusedToAnotherRun(t *testing.T) {
	for pattern, model := range map[string]string{labelledRow: encoder, completionRow: decoder(t)} {
		o := optionsFor(t, model, pattern)
		o.Epochs = 1
		output(t, o)
		for want, change := range map[string]func(*options){
			"other data":         func(o *options) { o.data = file(t, strings.Replace(rows(pattern), `"a `, `"b `, 1)) },
			"the settings":       func(o *options) { o.Rate *= 2 },
			"another model|base": func(o *options) { o.model = altered(t, model) },
			"already holds":      func(o *options) { o.out = altered(t, model) },
		} {
			other := o
			change(&other)
			assert.Regexp(t, want, fmt.Sprint(refusal(t, other)))
		}
	}
}

func TestRowsWithoutLabelsAreCounted(t *testing.T) {
	o := optionsFor(t, decoder(t), completionRow)
	long := `{"prompt": "` + strings.Repeat("the ", 20) + `", "completion": "end"}` + "\n"
	o.data, o.Length, o.Epochs = file(t, rows(completionRow)+long+long), 16, 1
	assert.Contains(t, output(t, o), "skipped 2 of 42 rows, the first on line 41")
	o.data, o.out = file(t, long+long), filepath.Join(t.TempDir(), "out")
	assert.ErrorContains(t, refusal(t, o), "all 2 rows have no labels")
	assert.NoDirExists(t, o.out)
}

func TestWhatCannotBeTrainedIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	for want, change := range map[string]func(*options){
		"a classifier needs two":      func(o *options) { o.data = file(t, rows(`{"text": "A", "label": 1}`)) },
		"line 2: no row of":           func(o *options) { o.valid = file(t, "\n"+`{"text": "a", "label": "Odd"}`) },
		`line 1: it has "text" alone`: func(o *options) { o.valid = file(t, plainRow) },
		"is not one":                  func(o *options) { o.data = file(t, rows(plainRow)) },
		"one usable row":              func(o *options) { o.data = file(t, pairRow) },
		"at least 2":                  func(o *options) { o.data, o.Batch = file(t, rows(pairRow)), 1 },
	} {
		o := optionsFor(t, encoder, labelledRow)
		change(&o)
		assert.ErrorContains(t, refusal(t, o), want)
		assert.NoDirExists(t, o.out)
	}
}

func TestAFolderThatCannotTakeTheResultIsRefusedBeforeTraining(t *testing.T) {
	o := optionsFor(t, encoder, labelledRow)
	o.out = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(o.out, "vocab.txt"), []byte("mine"), 0o600))
	assert.ErrorContains(t, refusal(t, o), "vocab.txt")
	left, err := os.ReadDir(o.out)
	require.NoError(t, err)
	assert.Len(t, left, 1)
}

func TestThreeFlagsAreEnough(t *testing.T) {
	skipIfShort(t)
	o := optionsFor(t, encoder, labelledRow)
	o.settings = settings{}
	require.NoError(t, o.check(nil))
	assert.Contains(t, output(t, o), "-epochs 10 -batch 16 -rate 5e-05")

	assert.ErrorContains(t, o.check([]string{"more.jsonl"}), "more.jsonl")
	o.Batch = -1
	assert.ErrorContains(t, o.check(nil), "-batch")
	assert.ErrorContains(t, options{}.check(nil), "are needed")
}

func TestAMicroBatchDividesTheBatchAndStaysSmall(t *testing.T) {
	j := job[int]{tokens: func(n int) int { return n }}
	assert.Equal(t, 16, j.microBatch(16, []int{0}))
	assert.Equal(t, 6, j.microBatch(18, []int{20, 44}))
	assert.Equal(t, 1, j.microBatch(16, []int{500}))
	assert.Equal(t, 64, job[int]{}.microBatch(64, []int{500}))
}
