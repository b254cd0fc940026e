package tokenizer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// A layout is the post-processor's order of texts and special tokens, such as [CLS] A [SEP] B [SEP].
type layout []slot

// A slot holds one special token, or else the tokens of a text.
type slot struct {
	id     tokenID // none for a text
	text   int     // 0 for the first text, and 1 for the second
	typeID int
}

const maxSlots = 256

// slotFile is a part of a TemplateProcessing step, with one of its fields set.
type slotFile struct {
	SpecialToken, Sequence *struct {
		ID     string `json:"id"`
		TypeID uint16 `json:"type_id"`
	}
}

// Single returns a text's tokens with the special tokens around them, and the type of each.
// With a positive maxLength, the text is cut so that all of them fit.
func (t *Tokenizer) Single(text []Token, maxLength int) (tokens []Token, types []int) {
	if maxLength > 0 {
		room := max(0, maxLength-(len(t.single)-1))
		text = t.cut(text, room)
	}
	return t.single.fill(text)
}

// Pair is [Tokenizer.Single] for two texts. If they do not fit, the shorter keeps at most half the room, and the other the rest.
func (t *Tokenizer) Pair(a, b []Token, maxLength int) (tokens []Token, types []int) {
	room := max(0, maxLength-(len(t.pair)-2))
	if maxLength > 0 && len(a)+len(b) > room {
		shorter, longer := &a, &b
		if len(a) > len(b) {
			shorter, longer = &b, &a
		}
		*shorter = t.cut(*shorter, room/2)
		*longer = t.cut(*longer, room-len(*shorter))
	}
	return t.pair.fill(a, b)
}

func (t *Tokenizer) cut(text []Token, room int) []Token {
	if t.keepEnd {
		return text[max(0, len(text)-room):]
	}
	return text[:min(len(text), room)]
}

func (l layout) fill(texts ...[]Token) (tokens []Token, types []int) {
	size := len(l)
	for _, text := range texts {
		size += len(text)
	}
	tokens, types = make([]Token, 0, size), make([]int, 0, size)
	for _, s := range l {
		if s.id == none {
			tokens = append(tokens, texts[s.text]...)
		} else {
			tokens = append(tokens, Token{ID: int(s.id)})
		}
		for len(types) < len(tokens) {
			types = append(types, s.typeID)
		}
	}
	return tokens, types
}

// newLayouts returns the layouts of one text and of a pair.
func newLayouts(s *step) (single, pair layout, err error) {
	a, b := slot{id: none}, slot{id: none, text: 1, typeID: 1}
	steps := addingSteps(s)
	for _, s := range steps {
		if s.Type != "TemplateProcessing" && s.Type != "BertProcessing" && s.Type != "RobertaProcessing" {
			return nil, nil, unsupported.Errorf("the type %q", s.Type)
		}
	}
	if len(steps) == 0 {
		return layout{a}, layout{a, b}, nil
	}
	s = steps[0]
	switch {
	case len(steps) > 1:
		return nil, nil, unsupported.Errorf("more than one step that adds tokens")
	case s.Type == "TemplateProcessing":
		single, errSingle := templateLayout(s, s.Single, "A")
		pair, errPair := templateLayout(s, s.Pair, "A", "B")
		return single, pair, errors.Join(errSingle, errPair)
	case s.Cls == nil || s.Sep == nil || s.Cls.id < 0 || s.Sep.id < 0:
		return nil, nil, fmt.Errorf("%s needs the ids of cls and sep", s.Type)
	}
	cls, sep := slot{id: s.Cls.id}, slot{id: s.Sep.id}
	if s.Type == "RobertaProcessing" {
		return layout{cls, a, sep}, layout{cls, a, sep, sep, {id: none, text: 1}, sep}, nil
	}
	return layout{cls, a, sep}, layout{cls, a, sep, b, {id: sep.id, typeID: 1}}, nil
}

// addingSteps returns the steps of a post-processor, but for ByteLevel, which changes only offsets.
func addingSteps(s *step) (steps []*step) {
	switch {
	case s == nil || s.Type == "ByteLevel":
		return nil
	case s.Type != "Sequence":
		return []*step{s}
	}
	for _, inner := range s.Processors {
		steps = append(steps, addingSteps(inner)...)
	}
	return steps
}

// templateLayout reads a template, which must have a place for each of the named texts, once.
func templateLayout(s *step, template []slotFile, texts ...string) (layout, error) {
	var l layout
	var placed []string
	for _, part := range template {
		switch {
		case part.Sequence != nil:
			l = append(l, slot{none, slices.Index(texts, part.Sequence.ID), int(part.Sequence.TypeID)})
			placed = append(placed, part.Sequence.ID)
		case part.SpecialToken != nil:
			ids := s.SpecialTokens[part.SpecialToken.ID].IDs
			if len(ids) == 0 || slices.Min(ids) < 0 {
				return nil, fmt.Errorf("the special token %.40q has no valid ids", part.SpecialToken.ID)
			}
			for _, id := range ids {
				l = append(l, slot{id: id, typeID: int(part.SpecialToken.TypeID)})
			}
		default:
			return nil, errors.New("a part of a template is neither a SpecialToken nor a Sequence")
		}
		if len(l) > maxSlots {
			return nil, fmt.Errorf("a template has more than %d tokens", maxSlots)
		}
	}
	slices.Sort(placed)
	if !slices.Equal(placed, texts) {
		return nil, unsupported.Errorf("a template with the texts %.8q in the place of %q", placed, texts)
	}
	return l, nil
}
