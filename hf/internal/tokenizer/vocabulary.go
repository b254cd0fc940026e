package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// modelFile is the model of a tokenizer.json.
type modelFile struct {
	Type    string          `json:"type"`
	Vocab   json.RawMessage `json:"vocab"` // Its form depends on the type.
	Unknown *string         `json:"unk_token"`
	Prefix  string          `json:"continuing_subword_prefix"`

	// WordPiece.
	MaxWordLength *int `json:"max_input_chars_per_word"`

	// BPE.
	Merges       []mergeFile `json:"merges"`
	Suffix       string      `json:"end_of_word_suffix"`
	Dropout      float64     `json:"dropout"`
	FuseUnknown  bool        `json:"fuse_unk"`
	ByteFallback bool        `json:"byte_fallback"`
	IgnoreMerges bool        `json:"ignore_merges"`
}

// kind returns the model's type, which the oldest files leave to be told from its fields.
func (f *modelFile) kind() string {
	switch {
	case f.Type != "":
		return f.Type
	case f.Merges != nil:
		return "BPE"
	case f.MaxWordLength != nil:
		return "WordPiece"
	}
	return "Unigram or WordLevel"
}

func newModel(f *modelFile) (*vocabulary, model, error) {
	build := newBPE
	switch f.kind() {
	case "BPE":
	case "WordPiece":
		build = newWordPiece
	default:
		return nil, nil, unsupported.Errorf("the model %q", f.kind())
	}
	v, err := newVocabulary(f.Vocab)
	if err != nil {
		return nil, nil, fmt.Errorf("vocab: %w", err)
	}
	m, err := build(f, v.ids)
	return v, m, err
}

// A vocabulary names the tokens.
type vocabulary struct {
	ids        map[string]tokenID // the model's own tokens
	added      map[string]int     // the added tokens that the model lacks
	tokens     map[int]string     // all of them
	special    map[int]bool
	specialSet *addedSet
}

func newVocabulary(stored json.RawMessage) (*vocabulary, error) {
	v := &vocabulary{added: map[string]int{}, special: map[int]bool{}}
	err := json.Unmarshal(stored, &v.ids)
	if err != nil {
		return nil, err
	}
	if len(v.ids) == 0 {
		return nil, errors.New("it is empty")
	}
	v.tokens = make(map[int]string, len(v.ids))
	for token, id := range v.ids {
		if id < 0 {
			return nil, fmt.Errorf("%.40q has the id %d", token, id)
		}
		// If tokens share an id, the choice among them must not depend on the map's order.
		v.tokens[int(id)] = max(v.tokens[int(id)], token)
	}
	return v, nil
}

func (v *vocabulary) id(token string) (int, bool) {
	if id, known := v.ids[token]; known {
		return int(id), true
	}
	id, known := v.added[token]
	return id, known
}

// add returns the id of token, which is the next free one if the token is new.
func (v *vocabulary) add(token string) int {
	id, known := v.id(token)
	if !known {
		id = len(v.ids) + len(v.added)
		v.added[token] = id
	}
	v.tokens[id] = token
	return id
}

// unknownID returns the id of the model's token for what it cannot spell, or none if it has no such token.
func (f *modelFile) unknownID(ids map[string]tokenID) (tokenID, error) {
	if f.Unknown == nil {
		return none, nil
	}
	id, known := ids[*f.Unknown]
	if !known {
		return none, fmt.Errorf("the unk_token %.40q is not in the vocabulary", *f.Unknown)
	}
	return id, nil
}

// none stands in the place of an id or an index that does not exist.
const none = -1
