package hf_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
)

var tokKinds = []string{"bert", "gpt2", "qwen", "llama3", "llama2"}

func tokOf(t testing.TB, kind string) *hf.Tokenizer { return tokLoad(t, filepath.Join(tokData, kind)) }

// tokChanged returns a folder with a test tokenizer, and with the given JSON keys set in its file and its config.
func tokChanged(t *testing.T, base, file, config string) string {
	return tokFolder(t, base, tokParse(t, "{"+file+"}"), tokParse(t, "{"+config+"}"))
}

// tokLabelled returns the ids that have labels.
func tokLabelled(t *testing.T, s hf.Sequence) (ids []int) {
	require.Len(t, s.Labels, len(s.IDs))
	for i, label := range s.Labels {
		if label != nn.Ignore {
			require.Equal(t, s.IDs[i], label)
			ids = append(ids, label)
		}
	}
	return ids
}

func TestATokenThatReachesIntoTheCompletionHasALabel(t *testing.T) {
	for kind, end := range map[string]int{"gpt2": 0, "qwen": 2, "llama3": 1, "llama2": 2} { // Qwen's end token is its padding too.
		tokenizer := tokOf(t, kind)
		whole := tokenizer.Encode("what is the")
		before := len(tokenizer.Encode("what is"))
		require.Len(t, whole, before+1, "the last word and its space are one token")
		for _, cut := range []int{7, 8, 10} {
			s, err := tokenizer.Completion("what is the"[:cut], "what is the"[cut:])
			require.NoError(t, err)
			assert.Equal(t, append(whole, end), s.IDs, kind)
			assert.Equal(t, append(slices.Repeat([]int{nn.Ignore}, before), whole[before], end), s.Labels, "%s cut at %d", kind, cut)
		}
	}
}

func TestLabelsFollowTheTextThroughItsNormalizer(t *testing.T) {
	tokenizer := tokOf(t, "qwen")
	s, err := tokenizer.Completion(strings.Repeat("e\u0301", 20)+"\n", "the end")
	require.NoError(t, err)
	assert.Equal(t, tokenizer.Encode("the end<|im_end|>"), tokLabelled(t, s))
}

func TestACompletionHasOneEndToken(t *testing.T) {
	tokenizer := tokOf(t, "llama2")
	plain, err := tokenizer.Completion("", "the")
	require.NoError(t, err)
	the := tokenizer.Encode("the")[1]
	assert.Equal(t, hf.Sequence{IDs: []int{1, the, 2}, Labels: []int{nn.Ignore, the, 2}}, plain)
	ended, err := tokenizer.Completion("", "the</s>")
	require.NoError(t, err)
	assert.Equal(t, plain, ended)

	closing := tokLoad(t, tokChanged(t, "llama2", `"post_processor": {"type": "BertProcessing", "cls": ["<s>", 1], "sep": ["</s>", 2]}`, ""))
	ended, err = closing.Completion("", "the")
	require.NoError(t, err)
	assert.Equal(t, plain, ended)
	ended, err = closing.Completion("", "the</s>")
	require.NoError(t, err)
	assert.Equal(t, []int{the, 2}, tokLabelled(t, ended))
}

func TestTheEndTokenMayComeFromOlderFiles(t *testing.T) {
	for name, content := range map[string]string{
		"special_tokens_map.json": `{"eos_token": {"content": "<|endoftext|>"}}`,
		"config.json":             `{"eos_token_id": [0, 7]}`,
	} {
		dir := tokChanged(t, "gpt2", "", `"eos_token": null`)
		_, err := tokLoad(t, dir).Completion("a", "b")
		require.ErrorContains(t, err, "no end token")
		tokWrite(t, dir, name, content)
		s, err := tokLoad(t, dir).Completion("a", "")
		require.NoError(t, err)
		assert.Equal(t, []int{nn.Ignore, 0}, s.Labels, name)
	}
}

func TestACutThatLeavesNothingToPredictIsErrNoLabels(t *testing.T) {
	tokenizer := tokOf(t, "qwen")
	chat := []hf.Message{{Role: "user", Content: "why"}, {Role: "assistant", Content: "the river"}}
	prompt, err := tokenizer.Prompt(chat[:1])
	require.NoError(t, err)
	tokenizer.MaxLength = len(prompt) + 1
	s, err := tokenizer.Chat(chat)
	require.NoError(t, err)
	assert.Equal(t, tokenizer.Encode("the river")[:1], tokLabelled(t, s))
	assert.Equal(t, prompt, s.IDs[:len(s.IDs)-1])

	tokenizer.MaxLength--
	_, err = tokenizer.Chat(chat)
	assert.ErrorIs(t, err, hf.ErrNoLabels)
	_, err = tokenizer.Completion(strings.Repeat("why ", len(prompt)), "so")
	assert.ErrorIs(t, err, hf.ErrNoLabels)

	tokenizer.MaxLength = 0
	_, err = tokenizer.Chat(chat[:1])
	assert.ErrorIs(t, err, hf.ErrNoLabels, "the assistant never speaks")
	_, err = tokenizer.Completion("", "")
	assert.ErrorIs(t, err, hf.ErrNoLabels, "the first token is never predicted")
	_, err = tokenizer.Chat(nil)
	assert.ErrorContains(t, err, "no messages")
}

func TestMaxLengthComesFromTheConfigsAndNotFromTokenizerJSON(t *testing.T) {
	assert.Zero(t, tokOf(t, "gpt2").MaxLength, "1e30")
	assert.Zero(t, tokOf(t, "qwen").MaxLength, "none")
	dir := tokChanged(t, "bert", "", "")
	assert.Equal(t, 512, tokLoad(t, dir).MaxLength)

	tokWrite(t, dir, "sentence_bert_config.json", `{"max_seq_length": 256}`)
	tokenizer := tokLoad(t, dir)
	long := strings.Repeat("the ", 600)
	assert.Len(t, tokenizer.Encode(long), 602)
	assert.Equal(t, hf.Sequence{IDs: tokenizer.Encode(long[:4*254])}, tokenizer.Text(long))
	assert.Len(t, tokenizer.Text("the").IDs, 3, "no padding")
	tokenizer.MaxLength = 1
	assert.Equal(t, []int{2, 3}, tokenizer.Text(long).IDs)
	assert.Equal(t, hf.Sequence{IDs: []int{2, 3, 3}, Types: []int{0, 0, 1}}, tokenizer.TextPair(long, long))
}

func TestASentenceModelWithoutALimitStopsAtItsLastPosition(t *testing.T) {
	for length, want := range map[string]int{"1e30": 64, "null": 64, "512": 64, "32": 32} {
		dir := tokChanged(t, "bert", "", `"model_max_length": `+length)
		tokWrite(t, dir, "sentence_bert_config.json", `{"max_seq_length": null}`)
		tokWrite(t, dir, "config.json", `{"max_position_embeddings": 64}`)
		assert.Equal(t, want, tokLoad(t, dir).MaxLength, length)
	}
}

func TestTheOlderFileOfSpecialTokensCountsUnlessTheConfigListsAddedTokens(t *testing.T) {
	for config, end := range map[string]int{``: 0, `"added_tokens_decoder": {}`: 2} {
		dir := tokChanged(t, "qwen", "", config)
		tokWrite(t, dir, "special_tokens_map.json", `{"eos_token": "<|endoftext|>"}`)
		s, err := tokLoad(t, dir).Completion("a", "")
		require.NoError(t, err)
		assert.Equal(t, []int{end}, tokLabelled(t, s), config)
	}
}

func TestTextIsPreparedAsSentenceTransformersDoes(t *testing.T) {
	dir := tokChanged(t, "gpt2", "", "")
	tokWrite(t, dir, "sentence_bert_config.json", `{"max_seq_length": null, "do_lower_case": true}`)
	tokenizer := tokLoad(t, dir)
	assert.Equal(t, "the οδος", tokenizer.Decode(tokenizer.Text(" The ΟΔΟΣ\n").IDs))
	assert.Equal(t, " The\n", tokenizer.Decode(tokenizer.Encode(" The\n")))
}

func TestTheTemplatesFileComesFirstAndMayBeSavedOnWindows(t *testing.T) {
	dir := tokChanged(t, "qwen", "", "")
	tokWrite(t, dir, "chat_template.jinja", "\ufeff{% for m in messages %}\r\n{{ m.content }}\r\n{% endfor %}{{ strftime_now('%Y') }}\r\n")
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json"} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		tokWrite(t, dir, name, "\ufeff"+string(data)+"\r\n")
	}
	tokenizer := tokLoad(t, dir)
	tokenizer.Date = time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)
	ids, err := tokenizer.Prompt([]hf.Message{{Role: "user", Content: "{{ 1 + 1 }}{% if %}"}})
	require.NoError(t, err)
	assert.Equal(t, "{{ 1 + 1 }}{% if %}\n1999", tokenizer.Decode(ids))
}

func TestWithoutAUsableTemplateOnlyChatsFail(t *testing.T) {
	for template, want := range map[string]string{
		`null`:       "no chat template",
		`"{% if %}"`: "tokenizer_config.json: line 1",
		`"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"`: "recurses",
	} {
		tokenizer := tokLoad(t, tokChanged(t, "gpt2", "", `"chat_template": `+template))
		assert.NotEmpty(t, tokenizer.Encode("the"))
		_, err := tokenizer.Chat([]hf.Message{{Role: "assistant"}})
		assert.ErrorContains(t, err, want)
		_, err = tokenizer.Prompt([]hf.Message{{Role: "user"}})
		assert.ErrorContains(t, err, want)
	}
}

func TestAnUnknownTokenizerStepIsUnsupportedByName(t *testing.T) {
	for file, name := range map[string]string{
		`"normalizer": {"type": "Sequence", "normalizers": [{"type": "Precompiled"}]}`: "Precompiled",
		`"pre_tokenizer": {"type": "UnicodeScripts"}`:                                  "UnicodeScripts",
		`"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a+)+$"}}`:           "(a+)+$",
		`"pre_tokenizer": {"type": "Punctuation", "behavior": "Doubled"}`:              "Doubled",
		`"post_processor": {"type": "Sequence", "processors": [{"type": "Novel"}]}`:    "Novel",
		`"decoder": {"type": "CTC"}`:                                                   "CTC",
		`"model": {"type": "Unigram", "vocab": [["a", -1.5]]}`:                         "Unigram",
		`"model": {"dropout": 0.1}`:                                                    "dropout",
		`"model": {"end_of_word_suffix": "</w>"}`:                                      "end_of_word_suffix",
		`"model": {"continuing_subword_prefix": "##"}`:                                 "continuing_subword_prefix",
	} {
		_, err := hf.LoadTokenizer(tokChanged(t, "gpt2", file, ""))
		assert.ErrorIs(t, err, hf.ErrUnsupported, file)
		assert.ErrorContains(t, err, name)
	}
	_, err := hf.LoadTokenizer(tokChanged(t, "gpt2", "", `"split_special_tokens": true`))
	assert.ErrorIs(t, err, hf.ErrUnsupported)
}

func TestADamagedTokenizerIsAnErrorThatNamesTheCause(t *testing.T) {
	doubling := strings.Repeat(`{"type": "Replace", "pattern": {"String": "a"}, "content": "aa"},`, 40)
	for file, want := range map[string]string{
		`"model": {"merges": ["a b c"]}`:                                            "merge 1 is not two tokens",
		`"model": {"merges": [["q", "q"]]}`:                                         `merge 1 needs "qq"`,
		`"model": {"unk_token": "<?>"}`:                                             `"<?>" is not in the vocabulary`,
		`"model": {"vocab": {"a": -1}}`:                                             "has the id -1",
		`"model": {"vocab": {"a": 99999999999}}`:                                    "99999999999",
		`"added_tokens": 1`:                                                         "added_tokens",
		`"added_tokens": [{"content": "` + strings.Repeat("a", 2000) + `"}]`:        "limit of 1024 bytes",
		`"normalizer": {"type": "Sequence", "normalizers": [` + doubling + `null]}`: "1,024 times as long",
	} {
		_, err := hf.LoadTokenizer(tokChanged(t, "gpt2", file, ""))
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "tokenizer.json")
	}
	_, err := hf.LoadTokenizer(t.TempDir())
	assert.ErrorIs(t, err, fs.ErrNotExist)

	dir := tokChanged(t, "gpt2", "", "")
	tokWrite(t, dir, "config.json", "{")
	tokWrite(t, dir, "sentence_bert_config.json", "{")
	tokenizer, err := hf.LoadTokenizer(dir)
	assert.ErrorContains(t, err, "sentence_bert_config.json")
	assert.Nil(t, tokenizer)
}

func TestATokenizerThatWasNotLoadedKnowsNoTokens(t *testing.T) {
	for _, tokenizer := range []*hf.Tokenizer{nil, {}} {
		assert.Empty(t, tokenizer.Encode("a"))
		assert.Empty(t, tokenizer.Decode([]int{1}))
		assert.Zero(t, tokenizer.Text("a"))
		assert.Zero(t, tokenizer.TextPair("a", "b"))
		_, errCompletion := tokenizer.Completion("a", "b")
		_, errChat := tokenizer.Chat(nil)
		_, errPrompt := tokenizer.Prompt(nil)
		for _, err := range []error{errCompletion, errChat, errPrompt} {
			assert.ErrorContains(t, err, "must come from LoadTokenizer")
		}
	}
}

// With any step that takes quadratic time, this would run for hours.
func TestOneLongWordIsEncoded(t *testing.T) {
	if testing.Short() {
		t.Skip("encodes megabytes")
	}
	for _, kind := range tokKinds {
		tokenizer := tokOf(t, kind)
		for _, part := range []string{"the", " ", "\u0301\u0316", "<|"} {
			word := "x" + strings.Repeat(part, 300_000/len(part)) + "x"
			ids := tokenizer.Encode(word)
			require.NotEmpty(t, ids)
			if kind == "gpt2" || kind == "llama2" {
				assert.True(t, word == tokenizer.Decode(ids), "%s on %q", kind, part)
			}
		}
	}
}

func TestATokenizerServesSeveralGoroutines(t *testing.T) {
	tokenizer := tokOf(t, "llama3")
	chat := []hf.Message{{Role: "user", Content: "What is the café's price?"}, {Role: "assistant", Content: "It's $12.50."}}
	want, err := tokenizer.Chat(chat)
	require.NoError(t, err)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 20 {
				got, err := tokenizer.Chat(chat)
				assert.NoError(t, err)
				assert.Equal(t, want, got)
			}
		})
	}
	group.Wait()
}

func FuzzTokenizers(f *testing.F) {
	tokenizers := map[string]*hf.Tokenizer{}
	for _, kind := range tokKinds {
		tokenizers[kind] = tokOf(f, kind)
	}
	f.Add("It's e\u0301\xff\xc3", "\xa9 </s><|im_end|>\xed\xa0\x80 今天\r\n")
	f.Fuzz(func(t *testing.T, prompt, completion string) {
		text := prompt + completion
		valid := string([]rune(text))
		for kind, tokenizer := range tokenizers {
			ids := tokenizer.Encode(text)
			require.Equal(t, tokenizer.Encode(valid), ids, kind)
			decoded := tokenizer.Decode(ids)
			require.True(t, utf8.ValidString(decoded))
			if kind == "gpt2" && !strings.Contains(text, "<|endoftext|>") {
				require.Equal(t, valid, decoded)
			}
			if s, err := tokenizer.Completion(prompt, completion); err == nil {
				require.Equal(t, ids, s.IDs[:len(ids)], kind)
			}
			if kind != "bert" && kind != "gpt2" {
				s, err := tokenizer.Chat([]hf.Message{{Role: "user", Content: prompt}, {Role: "assistant", Content: completion}})
				require.NoError(t, err, kind)
				require.NotEmpty(t, tokLabelled(t, s), kind)
			}
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	for _, kind := range tokKinds {
		tokenizer := tokOf(b, kind)
		for name, text := range map[string]string{
			"prose":         strings.Repeat("The baker opens the shop at six, and it's raining. ", 2000),
			"word of 0.3MB": strings.Repeat("the", 100_000),
			"word of 3MB":   strings.Repeat("the", 1_000_000),
		} {
			b.Run(kind+"/"+name, func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					tokenizer.Encode(text)
				}
			})
		}
	}
}

func BenchmarkChat(b *testing.B) {
	tokenizer := tokOf(b, "llama3")
	chat := []hf.Message{{Role: "user", Content: "What is the capital?"}, {Role: "assistant", Content: "A small town on the river."}}
	for b.Loop() {
		_, err := tokenizer.Chat(chat)
		require.NoError(b, err)
	}
}
