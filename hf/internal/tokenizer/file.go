package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
)

// File is the content of a tokenizer.json. Its padding and its length of truncation are left out, as transformers turns them off too.
type File struct {
	AddedTokens   []AddedToken               `json:"added_tokens"`
	Normalizer    *step                      `json:"normalizer"`
	PreTokenizer  *step                      `json:"pre_tokenizer"`
	Model         *modelFile                 `json:"model"`
	PostProcessor *step                      `json:"post_processor"`
	Decoder       *step                      `json:"decoder"`
	Truncation    struct{ Direction string } `json:"truncation"`
}

// A step is a normalizer, pre-tokenizer, post-processor or decoder as it is stored. Its type decides which fields count.
type step struct {
	Type string `json:"type"`

	// Sequence.
	Normalizers   []*step `json:"normalizers"`
	PreTokenizers []*step `json:"pretokenizers"`
	Processors    []*step `json:"processors"`
	Decoders      []*step `json:"decoders"`

	// BertNormalizer.
	CleanText    bool  `json:"clean_text"`
	Chinese      bool  `json:"handle_chinese_chars"`
	StripAccents *bool `json:"strip_accents"`
	Lowercase    bool  `json:"lowercase"`

	// Replace, Split, Punctuation, Digits, Prepend and Strip.
	Pattern          patternFile `json:"pattern"`
	Content          string      `json:"content"`
	Behavior         behavior    `json:"behavior"`
	Invert           bool        `json:"invert"`
	IndividualDigits bool        `json:"individual_digits"`
	Prepend          string      `json:"prepend"`
	StripLeft        bool        `json:"strip_left"`
	StripRight       bool        `json:"strip_right"`
	Start            int         `json:"start"`
	Stop             int         `json:"stop"`

	// ByteLevel and Metaspace.
	AddPrefixSpace *bool  `json:"add_prefix_space"`
	UseRegex       *bool  `json:"use_regex"`
	Replacement    string `json:"replacement"`
	PrependScheme  string `json:"prepend_scheme"`
	Split          *bool  `json:"split"`

	// The WordPiece decoder.
	Prefix  string `json:"prefix"`
	Cleanup bool   `json:"cleanup"`

	// TemplateProcessing, BertProcessing and RobertaProcessing.
	Single        []slotFile `json:"single"`
	Pair          []slotFile `json:"pair"`
	SpecialTokens map[string]struct {
		IDs []tokenID `json:"ids"`
	} `json:"special_tokens"`
	Cls *namedID `json:"cls"`
	Sep *namedID `json:"sep"`
}

// orTrue reads a setting that is on unless the file turns it off.
func orTrue(setting *bool) bool { return setting == nil || *setting }

// A tokenID is an id as it is stored. It fits an int on every platform.
type tokenID = int32

// A namedID is stored as a token and its id, such as ["[SEP]", 102].
type namedID struct{ id tokenID }

func (n *namedID) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{new(string), &n.id})
}

// buildAll builds the steps of a Sequence.
func buildAll[T any](steps []*step, l *limits, build func(*step, *limits) (T, error)) ([]T, error) {
	built := make([]T, len(steps))
	for i, s := range steps {
		l.steps++
		if l.steps > maxSteps {
			return nil, fmt.Errorf("there are more than %d steps", maxSteps)
		}
		var err error
		built[i], err = build(s, l)
		if err != nil {
			return nil, err
		}
	}
	return built, nil
}

const (
	maxSteps  = 64
	maxGrowth = 1024
)

// limits counts a tokenizer's steps, and the most times longer that they can make a text.
// Without it, thirty steps that each double a letter would turn one byte into a gigabyte.
type limits struct {
	steps  int
	growth float64
}

func newLimits() *limits { return &limits{growth: 1} }

// grow records a step that can turn from bytes into to bytes.
func (l *limits) grow(from, to int) { l.growth *= max(1, float64(to)/float64(from)) }

var errGrowth = errors.New("its steps could make a text more than 1,024 times as long")

func (l *limits) check() error {
	if l.growth > maxGrowth {
		return errGrowth
	}
	return nil
}
