package hf

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/hf/internal/folder"
)

// origin is what a save needs of the folders that a model came from. It is read on loading,
// since they may be gone when a long run ends.
type origin struct {
	base  string   // the model's name or path, for an adapter's config
	paths []string // the files of weights, which no save may replace

	// These hold the files that a save copies, by their names.
	tokenizer, pooling, generation map[string][]byte
}

var tokenizerFiles = []string{
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "vocab.txt", "vocab.json",
	"merges.txt", "tokenizer.model", "chat_template.jinja", "chat_template.json", "sentence_bert_config.json",
}

// maxCopied is the most bytes of a file that is saved again. The largest published tokenizers have a few tens of millions.
const maxCopied = 256 << 20

// readSettings reads the files beside config.json and the weights.
func (m *Model[A]) readSettings(s *source) (err error) {
	m.pooling, err = config.ReadPooling(s.poolingFolder())
	if errors.Is(err, ErrUnsupported) && m.task == config.Classification {
		m.poolingErr, err = err, nil // A classifier does not pool.
	}
	if err != nil {
		return err
	}
	m.origin = origin{base: cmp.Or(s.folder.Name, s.folder.Dir), paths: s.tensors.Paths}
	m.origin.pooling, err = readFiles(s.poolingFolder(), m.pooling.Files)
	if err != nil {
		return err
	}
	if m.Generates() {
		m.endTokens, err = m.config.ReadEndTokens(s.folder)
		if err != nil {
			return err
		}
		m.origin.generation, err = readFiles(s.folder, []string{config.GenerationFile})
		if err != nil {
			return err
		}
	}
	// An adapter's own tokenizer comes first, as it may have been trained with another template.
	from := s.folder
	if s.adapter != nil {
		m.origin.paths = slices.Concat(s.tensors.Paths, s.adapter.tensors.Paths)
		if s.adapter.folder.Has("tokenizer.json") {
			from = s.adapter.folder
		}
	}
	templates, _ := fs.Glob(os.DirFS(from.Dir), "additional_chat_templates/*.jinja") // The pattern is valid.
	m.origin.tokenizer, err = readFiles(from, slices.Concat(tokenizerFiles, templates))
	return err
}

// readFiles reads those of the named files that the folder has.
func readFiles(f folder.Folder, names []string) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, name := range names {
		if !f.Has(name) {
			continue
		}
		text, err := f.ReadText(name, maxCopied)
		if err != nil {
			return nil, err
		}
		files[name] = text
	}
	return files, nil
}

// files returns a new map of the files that both a model and an adapter are saved with.
func (o *origin) files() map[string][]byte {
	files := maps.Clone(o.tokenizer)
	maps.Copy(files, o.pooling)
	return files
}
