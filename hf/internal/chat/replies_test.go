package chat

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// endOfTag takes anything such as <|end|> for a special token.
func endOfTag(text string) int {
	before, _, found := strings.Cut(text, "|>")
	if !found {
		return -1
	}
	return len(before) + len("|>")
}

// replies returns the text that has labels in a conversation where the user and the assistant take turns.
func replies(t *testing.T, source string, contents ...string) (found []string) {
	t.Helper()
	template, err := Compile(source, nil)
	require.NoError(t, err)
	var messages []Message
	for i, content := range contents {
		messages = append(messages, Message{[]string{"user", "assistant"}[i%2], content})
	}
	text, spans, err := template.Replies(messages, date, endOfTag)
	require.NoError(t, err)
	for _, span := range spans {
		found = append(found, text[span.Start:span.End])
	}
	return found
}

func eachTurn(body string) string { return "{% for m in messages %}" + body + "{% endfor %}" }

func TestAReplyThatThinksIsFoundWhole(t *testing.T) {
	source, err := os.ReadFile("../../testdata/tokenizers/templates/thinking.jinja")
	require.NoError(t, err)
	const end, thought = "<|im_end|>", "<think>\nwhy\n</think>\n\nso"
	for reply, want := range map[string][]string{
		"so":                   {"so" + end, "so" + end},
		"":                     {end, end},
		thought:                {"so" + end, thought + end},
		"<think>why</think>so": {"so" + end, thought + end},
	} {
		assert.Equal(t, want, replies(t, string(source), "so", reply, "so", reply), reply)
	}
}

func TestRepliesAreFoundWhateverTheTemplateMakesOfThem(t *testing.T) {
	for body, want := range map[string][]string{
		"{{ m.role }}:{{ m.content }}<|end|>\n":                      {" a\"b <|end|>", "assistant<|end|>"},
		"{{ m.role }}:{{ m.content|trim }} <|end|><|next|>":          {"a\"b <|end|>", "assistant <|end|>"},
		"{{ m.role }}:{{ m.content|upper }}<|end|>":                  {" A\"B <|end|>", "ASSISTANT<|end|>"},
		"{{ m.content|tojson }}<|end|>":                              {` a\"b "<|end|>`, `assistant"<|end|>`},
		"<|{{ m.role }}|>{{ m.content }}\n":                          {" a\"b ", "assistant"},
		"{{ m.role }}:{{ m.content }}END\n":                          {" a\"b END", "assistantEND"},
		"{% if loop.index != 2 %}{{ m.content }}<|end|>{% endif %}":  {"assistant<|end|>"},
		"{% if m.role == 'user' %}{{ m.content }}<|end|>{% endif %}": nil,
	} {
		assert.Equal(t, want, replies(t, eachTurn(body), "assistant", " a\"b ", "a\"b", "assistant", "more"), body)
	}
}

func TestALongChatIsWithinTheLimits(t *testing.T) {
	contents := slices.Repeat([]string{"why", " because "}, 5*maxRewritten)
	assert.Equal(t, slices.Repeat([]string{"because<|end|>"}, 5*maxRewritten), replies(t, eachTurn("{{ m.content|trim }}<|end|>"), contents...))

	long := strings.Repeat("word ", 1<<20)
	assert.True(t, long+"<|end|>" == replies(t, eachTurn("{{ '<|a|>' + m.content + '<|end|>' }}"), long, long)[0])
}
