package tokenizer

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An AddedToken is found in a text as a whole, before the text is split into words.
type AddedToken struct {
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"` // It is not found inside a longer word.
	LStrip     bool   `json:"lstrip"`      // It takes in the white space before it.
	RStrip     bool   `json:"rstrip"`      // It takes in the white space after it.
	Normalized bool   `json:"normalized"`  // It is found in the normalized text.
	Special    bool   `json:"special"`     // Decoding leaves it out.

	id int
}

const (
	maxAddedBytes      = 1 << 10
	maxTotalAddedBytes = 4 << 20
)

// addTokens gives each token its id. As in the tokenizers library, the stored ids are ignored: a token that the
// vocabulary lacks gets the next free one. Of two tokens with the same content, the later one's flags count.
func (t *Tokenizer) addTokens(tokens []AddedToken) error {
	v := t.vocabulary
	t.raw, t.normal, v.specialSet = newAddedSet(), newAddedSet(), newAddedSet()
	latest := make(map[string]int, len(tokens))
	for i, token := range tokens {
		latest[token.Content] = i
	}
	total := 0
	for i, token := range tokens {
		if token.Content == "" {
			continue
		}
		set, text := t.raw, token.Content
		if token.Normalized && len(text) <= maxAddedBytes {
			set, text = t.normal, t.normalize(newPiece(text, nil)).text
		}
		total += len(text)
		if len(text) > maxAddedBytes || total > maxTotalAddedBytes {
			return fmt.Errorf("the added token %.20q is past the limit of %d bytes for one, or %d for all", text, maxAddedBytes, maxTotalAddedBytes)
		}
		token.id = v.add(token.Content)
		if token.Special {
			v.special[token.id] = true
			v.specialSet.insert(token.Content, &token)
		}
		if latest[token.Content] == i && text != "" {
			set.insert(text, &token)
		}
	}
	return nil
}

// An addedSet is a trie of added tokens. Its nodes are numbered, and the root is 0.
type addedSet struct {
	begins   [256]bool // whether any token begins with a byte
	children map[edge]int
	tokens   []*AddedToken // the token that ends at each node, or nil
}

type edge struct{ node, next int32 }

func newAddedSet() *addedSet {
	return &addedSet{children: map[edge]int{}, tokens: []*AddedToken{nil}}
}

func (s *addedSet) insert(text string, token *AddedToken) {
	s.begins[text[0]] = true
	node := 0
	for i := range len(text) {
		e := edge{int32(node), int32(text[i])}
		node = s.children[e]
		if node == 0 {
			node = len(s.tokens)
			s.children[e] = node
			s.tokens = append(s.tokens, nil)
		}
	}
	if s.tokens[node] == nil {
		s.tokens[node] = token
	}
}

// longest returns the longest token with which text begins, or nil. The text is not empty.
func (s *addedSet) longest(text string) (length int, token *AddedToken) {
	if !s.begins[text[0]] {
		return 0, nil
	}
	node := 0
	for i := range len(text) {
		node = s.children[edge{int32(node), int32(text[i])}]
		if node == 0 {
			break
		}
		if s.tokens[node] != nil {
			length, token = i+1, s.tokens[node]
		}
	}
	return length, token
}

// split calls added for each token in p, and between for each piece of other text, in their order.
func (s *addedSet) split(p piece, added func(id int, p piece), between func(piece)) {
	done := 0 // The text before this offset has been passed on, or taken in by a token.
	for at := 0; at < len(p.text); {
		length, token := s.longest(p.text[at:])
		start, end := at, at+length
		at += max(1, length)
		if token == nil || token.SingleWord && touchesWord(p.text, start, end) {
			continue
		}
		if done < start {
			before := p.text[done:start]
			if token.LStrip {
				before = strings.TrimRightFunc(before, unicode.IsSpace)
			}
			if before != "" {
				between(p.slice(done, done+len(before)))
			}
		}
		added(token.id, p.slice(start, end))
		if token.RStrip {
			end = max(end, done)
			end += leadingSpace(p.text[end:])
		}
		done = end
	}
	if done < len(p.text) {
		between(p.slice(done, len(p.text)))
	}
}

func touchesWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return isWord(before) || isWord(after)
}
