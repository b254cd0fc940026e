// Package chat renders a model's chat template as transformers does, and finds the assistant's replies in the result.
//
// A template is a program from a stranger, and the Jinja engine sets it no limits. So the template is first rewritten to
// do all that takes time or memory through a sandbox, which charges each step to a budget. The rewriting also settles
// white space, string literals, precedence and the scope of loops, where the engine differs from Python's.
package chat

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/ardanlabs/jinja"
)

// MaxBytes is the largest size of a template. Published ones have up to about 20,000 bytes.
const MaxBytes = 256 << 10

// A Message is one turn of a conversation.
type Message struct{ Role, Content string }

// A Template is a compiled chat template. It is safe for any number of goroutines.
type Template struct {
	program   *jinja.Template
	variables map[string]jinja.Value
	size      int // of the source and the variables, in bytes
}

// Compile prepares a template. The tokens are those that it may use by name, such as bos_token.
func Compile(source string, tokens map[string]string) (*Template, error) {
	if len(source) > MaxBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(source), MaxBytes)
	}
	rewritten, constants, err := rewrite(source)
	if err != nil {
		return nil, err
	}
	program, err := jinja.Compile(rewritten)
	if err != nil {
		return nil, err
	}
	t := &Template{program: program, size: len(source), variables: map[string]jinja.Value{
		"__constants": jinja.NewList(constants), "tools": jinja.None(), "documents": jinja.None(),
	}}
	for name, token := range tokens {
		t.variables[name] = jinja.NewString(token)
		t.size += len(token)
	}
	return t, nil
}

// Render returns the text of a conversation. With prompt, it ends where the assistant's next reply would begin.
// To the template it is now date.
func (t *Template) Render(messages []Message, prompt bool, date time.Time) (text string, err error) {
	if len(messages) == 0 {
		return "", errors.New("there are no messages")
	}
	list, size := make([]jinja.Value, len(messages)), t.size
	for i, m := range messages {
		list[i] = jinja.NewDict()
		list[i].AsDict().Set("role", jinja.NewString(m.Role))
		list[i].AsDict().Set("content", jinja.NewString(m.Content))
		size += messageCost + len(m.Role) + len(m.Content)
	}
	s := newSandbox(size, date)
	variables := s.functions()
	maps.Copy(variables, t.variables)
	variables["messages"] = jinja.NewList(list)
	variables["add_generation_prompt"] = jinja.NewBool(prompt)

	defer func() {
		if cause := recover(); cause != nil {
			text, err = "", fmt.Errorf("the template failed: %v", cause)
		}
	}()
	text, err = t.program.RenderValues(variables)
	switch {
	case s.err != nil: // The engine drops an error in the bounds of a slice.
		return "", s.err
	case int64(len(text)) > s.maxValue:
		return "", errTooLarge
	}
	return text, err
}
