package chat

import (
	"crypto/sha256"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"
)

// A Span is the bytes of a text from Start up to End.
type Span struct{ Start, End int }

// maxRewritten limits the replies of one conversation that the template changes by more than trimming.
// Each takes a rendering of its own to find.
const maxRewritten = 256

// Replies renders a conversation, and returns where the assistant's replies lie in the text, each with the token that
// ends its turn. specialEnd gives the offset at which the first special token in a text ends, or -1.
//
// A rendered prompt need not be a prefix of the rendered conversation, and a reply's words may stand elsewhere too.
// So the replies are found by rendering again, with a marker in their place.
func (t *Template) Replies(messages []Message, date time.Time, specialEnd func(string) int) (string, []Span, error) {
	text, err := t.Render(messages, false, date)
	var turns []int
	for i, m := range messages {
		if m.Role == "assistant" {
			turns = append(turns, i)
		}
	}
	if err != nil || len(turns) == 0 {
		return text, nil, err
	}
	// No text holds its own hash, and digits come through a change of case or an escaping as they are.
	hash := sha256.Sum256([]byte(text))
	f := finder{template: t, messages: messages, date: date, text: text, marker: new(big.Int).SetBytes(hash[:16]).String()}
	spans, err := f.find(turns)
	if err != nil {
		return "", nil, err
	}
	closing, err := f.closing(turns[len(turns)-1], specialEnd)
	for i, span := range spans {
		if strings.HasPrefix(text[span.End:], closing) {
			spans[i].End += len(closing)
		}
	}
	return text, spans, err
}

// A finder finds the replies in the text of a conversation.
type finder struct {
	template *Template
	messages []Message
	date     time.Time
	text     string
	marker   string
}

// around renders the first count messages with the marker as the content of some turns, and returns the text around the markers.
func (f *finder) around(count int, turns ...int) ([]string, error) {
	marked := slices.Clone(f.messages[:count])
	for _, turn := range turns {
		marked[turn].Content = f.marker
	}
	text, err := f.template.Render(marked, false, f.date)
	return strings.Split(text, f.marker), err
}

func (f *finder) find(turns []int) ([]Span, error) {
	between, err := f.around(len(f.messages), turns...)
	if err != nil {
		return nil, err
	}
	var spans []Span
	done, rewritten := 0, 0
	for i, turn := range turns {
		span, found := Span{}, false
		if len(between) == len(turns)+1 {
			span, found = f.verbatim(done, between[i], f.messages[turn].Content, between[i+1])
		}
		if !found {
			rewritten++
			if rewritten > maxRewritten {
				return nil, fmt.Errorf("the template rewrites more than %d replies of one conversation", maxRewritten)
			}
			span, found, err = f.rewritten(turn)
			if err != nil {
				return nil, err
			}
		}
		if found {
			spans, done = append(spans, span), span.End
		}
	}
	return spans, nil
}

// verbatim finds a reply that stands as it is, or trimmed, between before and after. The text before begins at the offset from.
func (f *finder) verbatim(from int, before, content, after string) (Span, bool) {
	start := from + len(before)
	for _, reply := range []string{content, strings.TrimFunc(content, isSpace)} {
		if strings.HasPrefix(f.text[from:], before+reply+after) {
			return Span{start, start + len(reply)}, true
		}
	}
	return Span{}, false
}

// maxLeadIn is the most bytes by which a reply can begin like the text that a template writes in front of other replies.
const maxLeadIn = 64

// rewritten finds a reply as the part of the text that changes when the marker takes its place.
// It reports false if the template leaves the turn out.
func (f *finder) rewritten(turn int) (Span, bool, error) {
	parts, err := f.around(len(f.messages), turn)
	if err != nil || len(parts) == 1 {
		return Span{}, false, err
	}
	before, after := parts[0], parts[len(parts)-1]
	start, end := commonPrefix(f.text, before), len(f.text)
	for i := len(after) - 1; i >= 0 && end > start && f.text[end-1] == after[i]; i-- {
		end--
	}
	if start < len(before) {
		// The reply stands in for some of the template's own text, and may begin like it: Qwen3 writes an empty <think>
		// block for a reply that has none. The reply then starts where the text agrees with it longest.
		content := strings.TrimFunc(f.messages[turn].Content, isSpace)
		longest := commonPrefix(f.text[start:], content)
		for at, earliest := start-1, max(0, start-maxLeadIn); at >= earliest; at-- {
			if agreed := commonPrefix(f.text[at:], content); agreed > longest {
				start, longest = at, agreed
			}
		}
	}
	return Span{start, end}, true, nil
}

func commonPrefix(a, b string) int {
	length := 0
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}

// closing returns the text with which the template ends a reply: what it writes after the one at the given turn, if the
// conversation stops there, up to the first special token. That need not be the tokenizer's end token, as with Llama 3.
func (f *finder) closing(turn int, specialEnd func(string) int) (string, error) {
	parts, err := f.around(turn+1, turn)
	if err != nil || len(parts) == 1 {
		return "", err
	}
	after := parts[len(parts)-1]
	if end := specialEnd(after); end >= 0 {
		return after[:end], nil
	}
	return strings.TrimRightFunc(after, isSpace), nil
}
