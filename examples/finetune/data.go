package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/gradfold/gradfold/hf"
)

// A format is the fields of a row that choose the job.
type format string

const (
	labelled    format = `"text" and "label"`
	pairs       format = `"anchor" and "positive"`
	chats       format = `"messages"`
	completions format = `"prompt" and "completion"`
	plain       format = `"text" alone`
)

// A row is one line of a file. The first text is the text, anchor or prompt, and the second the label, positive or completion.
type row struct {
	line          int
	first, second string
	negatives     []string
	messages      []hf.Message
}

// A dataset is the rows of a JSON Lines file, which all have one format.
type dataset struct {
	path   string
	format format
	rows   []row
}

// read reads a file whose rows must have the format want, or with "" that of its first row.
func read(path string, want format) (*dataset, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	d := &dataset{path: path, format: want}
	number := 0
	for line := range bytes.Lines(bytes.TrimPrefix(text, []byte("\uFEFF"))) {
		number++
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		r, found, err := parse(line)
		r.line, d.format = number, cmp.Or(d.format, found)
		if err != nil {
			return nil, d.errorAt(r, err)
		}
		if found != d.format {
			return nil, d.errorAt(r, fmt.Errorf("it has %s, but the first row of the data has %s", found, d.format))
		}
		d.rows = append(d.rows, r)
	}
	if len(d.rows) == 0 {
		return nil, fmt.Errorf("%s has no rows", path)
	}
	return d, nil
}

func (d *dataset) errorAt(r row, err error) error {
	return fmt.Errorf("%s, line %d: %w", d.path, r.line, err)
}

// An object is a JSON object. Fields that nobody asks for may hold anything, and one that is null counts as absent.
type object map[string]*json.RawMessage

func (o object) text(name string, into *string) error {
	if o[name] == nil || json.Unmarshal(*o[name], into) != nil {
		return fmt.Errorf("%q must be a string", name)
	}
	return nil
}

// filled reports whether a field is there, and is more than an empty list or string.
func (o object) filled(name string) bool {
	return o[name] != nil && len(bytes.Trim(*o[name], `[]" `)) > 0
}

var errTools = errors.New(`chats with "tools" or "tool_calls" are not supported`)

func parse(line []byte) (r row, f format, err error) {
	if !utf8.Valid(line) {
		return r, f, errors.New("it is not UTF-8; save the file in that encoding")
	}
	var o object
	if err := json.Unmarshal(line, &o); err != nil {
		return r, f, fmt.Errorf("each line must be one JSON object: %w", err)
	}
	switch {
	case o["messages"] != nil && o.filled("tools"):
		err = errTools
	case o["messages"] != nil:
		f = chats
		r.messages, err = parseMessages(*o["messages"])
	case o["anchor"] != nil && o["positive"] != nil:
		f = pairs
		r.negatives, err = parseNegatives(o)
		err = cmp.Or(o.text("anchor", &r.first), o.text("positive", &r.second), err)
	case o["prompt"] != nil && o["completion"] != nil:
		f = completions
		err = cmp.Or(o.text("prompt", &r.first), o.text("completion", &r.second))
	case o["text"] != nil && o["label"] != nil:
		f = labelled
		r.second, err = parseLabel(o)
		err = cmp.Or(o.text("text", &r.first), err)
	case o["text"] != nil:
		f = plain
		err = o.text("text", &r.second)
	default:
		err = fmt.Errorf("a row needs %s; %s; %s; %s; or %s", labelled, pairs, chats, completions, plain)
	}
	return r, f, err
}

func parseMessages(field json.RawMessage) ([]hf.Message, error) {
	var list []object
	if json.Unmarshal(field, &list) != nil || len(list) == 0 {
		return nil, errors.New(`"messages" must be a list of one or more objects`)
	}
	messages := make([]hf.Message, len(list))
	for i, o := range list {
		if o.filled("tool_calls") {
			return nil, errTools
		}
		if err := cmp.Or(o.text("role", &messages[i].Role), o.text("content", &messages[i].Content)); err != nil {
			return nil, fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	return messages, nil
}

// parseNegatives reads "negative", which is one text or a list, and then "negative_1", "negative_2" and so on.
func parseNegatives(o object) (negatives []string, err error) {
	if o["negative"] != nil && json.Unmarshal(*o["negative"], &negatives) != nil {
		negatives = make([]string, 1)
		err = o.text("negative", &negatives[0])
	}
	for i := 1; i < len(o); i++ {
		name, text := fmt.Sprint("negative_", i), ""
		if o[name] != nil {
			err = cmp.Or(err, o.text(name, &text))
			negatives = append(negatives, text)
		}
	}
	return negatives, err
}

// parseLabel returns the name of a class. That of a number is its digits, so 1 and 1.0 are one class.
func parseLabel(o object) (name string, err error) {
	written := string(*o["label"])
	number, err := strconv.ParseFloat(written, 64)
	switch {
	case err == nil && number == math.Trunc(number) && math.Abs(number) < 1<<53:
		return strconv.FormatInt(int64(number), 10), nil
	case written == "true" || written == "false":
		return written, nil
	case o.text("label", &name) == nil && name != "":
		return name, nil
	}
	return "", errors.New(`"label" must be a name or a whole number`)
}

// classes returns the labels that occur, with numbers in their order and names in the alphabet's.
// So if they are the numbers from 0 up, each is its own class's index.
func (d *dataset) classes() []string {
	numbers := map[string]int64{}
	for _, r := range d.rows {
		numbers[r.second], _ = strconv.ParseInt(r.second, 10, 64) // A name gives 0.
	}
	return slices.SortedFunc(maps.Keys(numbers), func(a, b string) int {
		return cmp.Or(cmp.Compare(numbers[a], numbers[b]), cmp.Compare(a, b))
	})
}
