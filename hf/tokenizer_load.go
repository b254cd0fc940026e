package hf

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/gradfold/gradfold/hf/internal/chat"
	"github.com/gradfold/gradfold/hf/internal/folder"
	"github.com/gradfold/gradfold/hf/internal/tokenizer"
)

// maxTokenizerBytes limits tokenizer.json. The largest published ones have about 35 million bytes.
const maxTokenizerBytes = 128 << 20

// LoadTokenizer reads the tokenizer in a model's folder, or that of the model of this name in Hugging Face's cache.
// It never uses the network.
//
// It follows tokenizer.json, as PreTrainedTokenizerFast does, whatever class tokenizer_config.json names. It knows
// WordPiece, and BPE on bytes or with byte fallback. A step that it does not know is [ErrUnsupported].
// The chat template is chat_template.jinja, or else that of tokenizer_config.json. If that is missing or cannot be used,
// only [Tokenizer.Chat] and [Tokenizer.Prompt] fail.
func LoadTokenizer(folderOrName string) (*Tokenizer, error) {
	f, err := folder.Find(folderOrName)
	if err != nil {
		return nil, err
	}
	var file tokenizer.File
	err = f.ReadJSON("tokenizer.json", maxTokenizerBytes, &file)
	if err != nil {
		return nil, err
	}
	var config tokenizer.Config
	err = readIfThere(f, "tokenizer_config.json", &config)
	if err == nil && config.AddedTokens == nil {
		var older tokenizer.SpecialTokens
		err = readIfThere(f, "special_tokens_map.json", &older)
		config.Override(older)
	}
	if err != nil {
		return nil, err
	}
	steps, err := tokenizer.New(&file, &config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path("tokenizer.json"), err)
	}
	t := &Tokenizer{Date: time.Now(), steps: steps}
	err = cmp.Or(t.readLength(f, &config), t.readEnd(f, &config), t.readTemplate(f, &config))
	if err != nil {
		return nil, err
	}
	return t, nil
}

func readIfThere[T any](f folder.Folder, name string, into *T) error {
	if !f.Has(name) {
		return nil
	}
	return f.ReadJSON(name, folder.ConfigLimit, into)
}

// readLength sets MaxLength, and what else sentence-transformers keeps beside it.
func (t *Tokenizer) readLength(f folder.Folder, config *tokenizer.Config) error {
	const name = "sentence_bert_config.json"
	var sentences struct {
		MaxLength float64 `json:"max_seq_length"`
		Lower     bool    `json:"do_lower_case"`
	}
	err := readIfThere(f, name, &sentences)
	t.trim, t.lower = f.Has(name), sentences.Lower
	length := cmp.Or(sentences.MaxLength, config.MaxLength)
	if err == nil && f.Has(name) && sentences.MaxLength == 0 {
		// Without a limit of its own, sentence-transformers stops at the model's last position.
		var model struct {
			Positions float64 `json:"max_position_embeddings"`
		}
		err = readIfThere(f, "config.json", &model)
		if model.Positions > 0 && (length <= 0 || length > model.Positions) {
			length = model.Positions
		}
	}
	if length > 0 && length < math.MaxInt32 { // Transformers writes 1e30 for no limit.
		t.MaxLength = int(length)
	}
	return err
}

// readEnd finds the end token. Where only the tokenizer's Python class names it, as with GPT-2, the model's config has its id.
func (t *Tokenizer) readEnd(f folder.Folder, config *tokenizer.Config) error {
	t.end = noEnd
	if id, known := t.steps.ID(config.Names()["eos_token"]); known {
		t.end = id
		return nil
	}
	var model struct {
		End tokenizer.IDs `json:"eos_token_id"`
	}
	err := readIfThere(f, "config.json", &model)
	if len(model.End) > 0 && t.steps.Known(model.End[0]) {
		t.end = model.End[0]
	}
	return err
}

func (t *Tokenizer) readTemplate(f folder.Folder, config *tokenizer.Config) error {
	name, source := "tokenizer_config.json", string(config.Template)
	if f.Has("chat_template.jinja") {
		name = "chat_template.jinja"
		text, err := f.ReadText(name, chat.MaxBytes)
		if err != nil {
			return err
		}
		source = string(text)
	}
	if source == "" {
		t.templateErr = errors.New("the tokenizer has no chat template: use Completion, or a model that was tuned for chats")
		return nil
	}
	var err error
	t.template, err = chat.Compile(source, config.Names())
	if err != nil {
		t.templateErr = fmt.Errorf("the chat template in %s: %w", f.Path(name), err)
	}
	return nil
}
