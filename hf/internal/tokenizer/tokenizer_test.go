package tokenizer

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzFile(f *testing.F) {
	f.Add(`{"added_tokens":[{"content":"<s>","lstrip":true,"rstrip":true,"special":true},{"content":" ","normalized":true}],
		"normalizer":{"type":"Sequence","normalizers":[{"type":"NFKC"},{"type":"Prepend","prepend":"_"},{"type":"Strip","strip_left":true},
			{"type":"Replace","pattern":{"String":"b"},"content":""}]},
		"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Metaspace","replacement":"_","prepend_scheme":"first"},{"type":"ByteLevel"}]},
		"post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"s"}},{"Sequence":{"id":"A"}}],
			"pair":[{"Sequence":{"id":"B"}},{"Sequence":{"id":"A"}}],"special_tokens":{"s":{"ids":[4]}}},
		"decoder":{"type":"Sequence","decoders":[{"type":"ByteFallback"},{"type":"Strip","content":"a","start":1,"stop":2},{"type":"ByteLevel"}]},
		"model":{"vocab":{"a":0,"_":1,"_a":2,"<0x63>":3},"merges":["_ a"],"byte_fallback":true,"unk_token":"a"}}`, `{"eos_token":"c"}`, "a <s> bca\xff")
	f.Add(`{"normalizer":{"type":"BertNormalizer","lowercase":true},"pre_tokenizer":{"type":"BertPreTokenizer"},
		"post_processor":{"type":"BertProcessing","cls":["a",0],"sep":["a",0]},"decoder":{"type":"WordPiece","prefix":"#"},
		"model":{"vocab":{"a":0,"#b":1},"unk_token":"a","continuing_subword_prefix":"#","max_input_chars_per_word":9}}`,
		`{"added_tokens_decoder":{"2":{"content":"x"}},"bos_token":null,"chat_template":[{"name":"default"}]}`, "Ab, é")
	f.Fuzz(func(t *testing.T, fileText, configText, text string) {
		var file File
		var config Config
		if json.Unmarshal([]byte(fileText), &file) != nil || json.Unmarshal([]byte(configText), &config) != nil {
			return
		}
		tokenizer, err := New(&file, &config)
		if err != nil {
			return
		}
		tokens := tokenizer.Encode(text, Span{0, len(text)})
		var ids []int
		for _, token := range tokens {
			require.True(t, token.InSpan && tokenizer.Known(token.ID))
			ids = append(ids, token.ID)
		}
		require.True(t, utf8.ValidString(tokenizer.Decode(ids)))
		pair, types := tokenizer.Pair(tokens, tokens[len(tokens)/2:], 5)
		require.Len(t, types, len(pair))
	})
}
