package tokenizer

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
)

// Config is what counts of a tokenizer_config.json.
type Config struct {
	SpecialTokens
	AddedTokens    map[int]configToken `json:"added_tokens_decoder"`
	MaxLength      float64             `json:"model_max_length"`
	TruncationSide string              `json:"truncation_side"`
	CleanUp        bool                `json:"clean_up_tokenization_spaces"`
	AddPrefixSpace *bool               `json:"add_prefix_space"`
	SplitSpecial   bool                `json:"split_special_tokens"`
	Template       defaultTemplate     `json:"chat_template"`
}

// SpecialTokens names the tokens that have a role. Older folders keep them in special_tokens_map.json.
type SpecialTokens struct {
	Begin      configToken   `json:"bos_token"`
	End        configToken   `json:"eos_token"`
	Unknown    configToken   `json:"unk_token"`
	Separator  configToken   `json:"sep_token"`
	Padding    configToken   `json:"pad_token"`
	Class      configToken   `json:"cls_token"`
	Mask       configToken   `json:"mask_token"`
	Additional []configToken `json:"additional_special_tokens"`
}

var roleNames = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// roles returns the tokens in the order of roleNames, which is the order in which transformers gives ids to new ones.
func (s *SpecialTokens) roles() []*configToken {
	return []*configToken{&s.Begin, &s.End, &s.Unknown, &s.Separator, &s.Padding, &s.Class, &s.Mask}
}

// Names returns the text of each token that has a role, by a name such as "eos_token".
func (s *SpecialTokens) Names() map[string]string {
	names := map[string]string{}
	for i, token := range s.roles() {
		if token.Content != "" {
			names[roleNames[i]] = token.Content
		}
	}
	return names
}

// Override takes each token that older has, as transformers does for a config without added_tokens_decoder.
func (s *SpecialTokens) Override(older SpecialTokens) {
	for i, token := range older.roles() {
		if token.Content != "" {
			*s.roles()[i] = *token
		}
	}
	s.Additional = append(s.Additional, older.Additional...)
}

// addedTokens returns the added tokens of tokenizer.json, followed by those that transformers adds from the config.
func (c *Config) addedTokens(stored []AddedToken) []AddedToken {
	tokens := slices.Clone(stored)
	for _, id := range slices.Sorted(maps.Keys(c.AddedTokens)) {
		tokens = append(tokens, AddedToken(c.AddedTokens[id]))
	}
	latest := make(map[string]int, len(tokens))
	for i, token := range tokens {
		latest[token.Content] = i
	}
	addSpecial := func(token configToken) {
		if _, known := latest[token.Content]; !known {
			latest[token.Content] = len(tokens)
			token.Special = true
			tokens = append(tokens, AddedToken(token))
		}
	}
	for _, token := range c.roles() {
		addSpecial(*token)
		tokens[latest[token.Content]].Special = true
	}
	for _, token := range c.Additional {
		addSpecial(token)
	}
	return tokens
}

// A configToken is stored as its text, or as an object with its flags.
type configToken AddedToken

func (t *configToken) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &t.Content)
	}
	return json.Unmarshal(data, (*AddedToken)(t))
}

// A defaultTemplate is stored as its text, or in a list of templates under the name "default".
type defaultTemplate string

func (t *defaultTemplate) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(t))
	}
	var list []struct{ Name, Template string }
	err := json.Unmarshal(data, &list)
	for _, entry := range list {
		if entry.Name == "default" {
			*t = defaultTemplate(entry.Template)
		}
	}
	return err
}

// IDs are stored as one id, or as a list.
type IDs []int

// UnmarshalJSON reads either form.
func (ids *IDs) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && !bytes.Equal(data, []byte("null")) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]int)(ids))
}
