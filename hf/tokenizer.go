package hf

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/chat"
	"github.com/gradfold/gradfold/hf/internal/tokenizer"
	"github.com/gradfold/gradfold/nn"
)

// ErrNoLabels means that a text gives a language model nothing to learn. Mostly the cut at MaxLength has dropped the
// answer; or else a chat has no turn of the assistant.
var ErrNoLabels = errors.New("no token has a label")

// A Tokenizer turns text into a model's tokens and back. [LoadTokenizer] makes one; any other knows no tokens.
// It is safe for any number of goroutines, as long as none of them changes its fields.
type Tokenizer struct {
	_ [0]func()

	// MaxLength is the number of tokens at which a Sequence is cut, or 0 for none. It begins as the limit in
	// sentence_bert_config.json, or else as model_max_length.
	MaxLength int

	// Date is the day that a chat template takes for today. Some, such as Llama 3.2's, write it into every chat.
	// It begins as the time of loading. Set it to get the same tokens on another day.
	Date time.Time

	steps       *tokenizer.Tokenizer
	end         int  // the end token, or noEnd
	trim, lower bool // what sentence-transformers does to a text first
	template    *chat.Template
	templateErr error // why there is no template
}

const noEnd = -1

var errNotLoaded = fmt.Errorf("%w: a Tokenizer must come from LoadTokenizer", grad.ErrConfig)

func (t *Tokenizer) loaded() bool { return t != nil && t.steps != nil }

// A Message is one turn of a chat. Its Role is "system", "user", "assistant", or another that the model's template knows.
type Message struct {
	_ [0]func()

	Role    string `json:"role"`
	Content string `json:"content"`
}

// Encode returns the ids of text, with the special tokens that the model expects around it, as tokenizer(text).input_ids
// does in Python. They are never cut or padded. Each byte that is not UTF-8 counts as U+FFFD.
func (t *Tokenizer) Encode(text string) []int {
	if !t.loaded() {
		return nil
	}
	tokens, _ := t.steps.Single(t.steps.Encode(text), 0)
	return tokenIDs(tokens)
}

// Decode returns the text of ids, without special tokens. It skips an id that is not in the vocabulary.
func (t *Tokenizer) Decode(ids []int) string {
	if !t.loaded() {
		return ""
	}
	return t.steps.Decode(ids)
}

// Text returns a text as a Sequence to classify or to embed. If it is cut, it keeps its separators. It loses its end,
// or its beginning if the tokenizer's truncation_side is left.
// For a model of sentence-transformers, the text is first trimmed, and put in lower case if the model says so.
func (t *Tokenizer) Text(text string) Sequence {
	if !t.loaded() {
		return Sequence{}
	}
	tokens, types := t.steps.Single(t.sentence(text), t.MaxLength)
	s := Sequence{IDs: tokenIDs(tokens)}
	if slices.ContainsFunc(types, func(kind int) bool { return kind != 0 }) {
		s.Types = types
	}
	return s
}

// TextPair is [Tokenizer.Text] for two texts in one Sequence, with Types. If they do not fit, the shorter one
// (a, on a tie) keeps at most half the room, rounded down, and the other gets the rest.
func (t *Tokenizer) TextPair(a, b string) Sequence {
	if !t.loaded() {
		return Sequence{}
	}
	tokens, types := t.steps.Pair(t.sentence(a), t.sentence(b), t.MaxLength)
	return Sequence{IDs: tokenIDs(tokens), Types: types}
}

func (t *Tokenizer) sentence(text string) []tokenizer.Token {
	if t.trim {
		text = strings.TrimFunc(text, unicode.IsSpace)
	}
	if t.lower {
		text = cases.Lower(language.Und).String(text)
	}
	return t.steps.Encode(text)
}

// Completion returns a Sequence that teaches a language model to continue prompt with completion, and then to stop.
// With an empty prompt, it teaches plain text.
//
// The IDs are those of Encode(prompt+completion), and then the end token unless it is already last. The end token has a
// label, as has each token with any of the completion in it. A cut drops the end, and if that leaves nothing to predict,
// the error is [ErrNoLabels].
func (t *Tokenizer) Completion(prompt, completion string) (Sequence, error) {
	if !t.loaded() {
		return Sequence{}, errNotLoaded
	}
	if t.end == noEnd {
		return Sequence{}, errors.New("the tokenizer has no end token: tokenizer_config.json must name an eos_token")
	}
	text := prompt + completion
	tokens, _ := t.steps.Single(t.steps.Encode(text, tokenizer.Span{Start: len(prompt), End: len(text)}), 0)
	if len(tokens) == 0 || tokens[len(tokens)-1].ID != t.end {
		tokens = append(tokens, tokenizer.Token{ID: t.end})
	}
	// If the completion has its own end token, one that the post-processor puts after it gets no label.
	if last := len(tokens) - 1; last == 0 || tokens[last-1] != (tokenizer.Token{ID: t.end, InSpan: true}) {
		tokens[last].InSpan = true
	}
	return t.labelled(tokens)
}

// Chat returns a Sequence that teaches a language model the assistant's part in a conversation.
//
// The IDs are those of apply_chat_template in Python. The assistant's replies have labels, as have the tokens that end
// them. A cut drops the end, and if that leaves nothing to predict, the error is [ErrNoLabels].
func (t *Tokenizer) Chat(messages []Message) (Sequence, error) {
	if !t.loaded() {
		return Sequence{}, errNotLoaded
	}
	if t.templateErr != nil {
		return Sequence{}, t.templateErr
	}
	text, replies, err := t.template.Replies(chatMessages(messages), t.Date, t.steps.SpecialEnd)
	if err != nil {
		return Sequence{}, fmt.Errorf("chat template: %w", err)
	}
	spans := make([]tokenizer.Span, len(replies))
	for i, reply := range replies {
		spans[i] = tokenizer.Span(reply)
	}
	return t.labelled(t.steps.Encode(text, spans...))
}

// Prompt returns the ids from which a model generates the assistant's next reply, as apply_chat_template does with
// add_generation_prompt. They are never cut.
func (t *Tokenizer) Prompt(messages []Message) ([]int, error) {
	if !t.loaded() {
		return nil, errNotLoaded
	}
	if t.templateErr != nil {
		return nil, t.templateErr
	}
	text, err := t.template.Render(chatMessages(messages), true, t.Date)
	if err != nil {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	return tokenIDs(t.steps.Encode(text)), nil
}

// labelled cuts tokens to MaxLength, and gives labels to those that lay in a span.
func (t *Tokenizer) labelled(tokens []tokenizer.Token) (Sequence, error) {
	kept := tokens
	if t.MaxLength > 0 {
		kept = tokens[:min(len(tokens), t.MaxLength)]
	}
	s := Sequence{IDs: tokenIDs(kept), Labels: make([]int, len(kept))}
	predicted := false
	for i, token := range kept {
		s.Labels[i] = nn.Ignore
		if token.InSpan {
			s.Labels[i] = token.ID
			predicted = i > 0 // Nothing comes before the first token to predict it from.
		}
	}
	switch {
	case predicted:
		return s, nil
	case len(kept) < len(tokens):
		return Sequence{}, fmt.Errorf("%w among the first %d of %d", ErrNoLabels, len(kept), len(tokens))
	}
	return Sequence{}, ErrNoLabels
}

func tokenIDs(tokens []tokenizer.Token) []int {
	ids := make([]int, len(tokens))
	for i, token := range tokens {
		ids[i] = token.ID
	}
	return ids
}

func chatMessages(messages []Message) []chat.Message {
	plain := make([]chat.Message, len(messages))
	for i, m := range messages {
		plain[i] = chat.Message{Role: m.Role, Content: m.Content}
	}
	return plain
}
