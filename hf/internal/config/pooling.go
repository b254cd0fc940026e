package config

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/hf/internal/folder"
	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// The files of sentence-transformers that have fixed names.
const (
	modulesFile     = "modules.json"
	sentenceFile    = "config_sentence_transformers.json"
	transformerFile = "sentence_bert_config.json"
)

// Mode is a way to make one row of a sequence's rows, as sentence-transformers names it.
type Mode string

// The modes of pooling.
const (
	First        Mode = "cls"
	Max          Mode = "max"
	Mean         Mode = "mean"
	MeanSqrt     Mode = "mean_sqrt_len_tokens"
	WeightedMean Mode = "weightedmean"
	Last         Mode = "lasttoken"
)

// modes is in the order in which sentence-transformers puts their results side by side.
var modes = []Mode{First, Max, Mean, MeanSqrt, WeightedMean, Last}

// Pooling says how a folder makes an embedding of the last hidden state.
type Pooling struct {
	Modes     []Mode
	Normalize bool
	Files     []string // the files that may say so
}

// IsEmbedder reports whether sentence-transformers saved a folder.
func IsEmbedder(f folder.Folder) bool { return f.Has(modulesFile) }

// ReadPooling reads the modules of a sentence-transformers folder. Any other folder pools by the mean.
func ReadPooling(f folder.Folder) (Pooling, error) {
	if !IsEmbedder(f) {
		return Pooling{Modes: []Mode{Mean}}, nil
	}
	var modules []struct{ Path, Type string }
	if err := f.ReadJSON(modulesFile, folder.ConfigLimit, &modules); err != nil {
		return Pooling{}, err
	}
	p := Pooling{Files: []string{modulesFile, sentenceFile, transformerFile}}
	for i, module := range modules {
		var kind string
		if strings.HasPrefix(module.Type, "sentence_transformers.") {
			kind = path.Ext(module.Type)
		}
		var err error
		switch {
		case i == 0 && kind == ".Transformer" && path.Clean(module.Path) == ".":
		case i == 1 && kind == ".Pooling" && isSubfolder(module.Path):
			name := path.Join(module.Path, File)
			p.Files = append(p.Files, name)
			p.Modes, err = readModes(f, name)
		case i > 1 && kind == ".Normalize":
			p.Normalize = true
		default:
			err = unsupported.Errorf("%s: the module %.100q in %.60q", f.Path(modulesFile), module.Type, module.Path)
		}
		if err != nil {
			return Pooling{}, err
		}
	}
	if p.Modes == nil {
		return Pooling{}, unsupported.Errorf("%s: a model without a Pooling module", f.Path(modulesFile))
	}
	return p, refuseSentenceSettings(f)
}

func isSubfolder(name string) bool { return filepath.IsLocal(name) && path.Clean(name) != "." }

func readModes(f folder.Folder, name string) ([]Mode, error) {
	settings := struct {
		Modes         folder.List[string] `json:"pooling_mode"`
		First         bool                `json:"pooling_mode_cls_token"`
		Max           bool                `json:"pooling_mode_max_tokens"`
		Mean          bool                `json:"pooling_mode_mean_tokens"`
		MeanSqrt      bool                `json:"pooling_mode_mean_sqrt_len_tokens"`
		WeightedMean  bool                `json:"pooling_mode_weightedmean_tokens"`
		Last          bool                `json:"pooling_mode_lasttoken"`
		IncludePrompt bool                `json:"include_prompt"`
	}{Mean: true, IncludePrompt: true}
	if err := f.ReadJSON(name, folder.ConfigLimit, &settings); err != nil {
		return nil, err
	}
	if !settings.IncludePrompt {
		return nil, unsupported.Errorf("%s: include_prompt = false", f.Path(name))
	}
	var chosen []Mode
	for _, text := range settings.Modes {
		mode := Mode(strings.ToLower(text))
		if !slices.Contains(modes, mode) || slices.Contains(chosen, mode) {
			return nil, unsupported.Errorf("%s: the pooling_mode %.60q", f.Path(name), text)
		}
		chosen = append(chosen, mode)
	}
	if chosen != nil {
		return chosen, nil
	}
	for i, on := range []bool{settings.First, settings.Max, settings.Mean, settings.MeanSqrt, settings.WeightedMean, settings.Last} {
		if on {
			chosen = append(chosen, modes[i])
		}
	}
	if chosen == nil {
		return nil, fmt.Errorf("%s: %w", f.Path(name), invalid("no pooling_mode is on"))
	}
	return chosen, nil
}

// refuseSentenceSettings refuses what makes sentence-transformers change a text, the model or the embedding.
func refuseSentenceSettings(f folder.Folder) error {
	for _, file := range []struct {
		name    string
		allowed map[string][]string
	}{
		{sentenceFile, map[string][]string{"default_prompt_name": nil, "truncate_dim": nil}},
		{transformerFile, map[string][]string{"config_args": {"{}"}, "config_kwargs": {"{}"}, "model_args": {"{}"}, "tokenizer_args": {"{}"}}},
	} {
		if !f.Has(file.name) {
			continue
		}
		var fields folder.Fields
		if err := f.ReadJSON(file.name, folder.ConfigLimit, &fields); err != nil {
			return err
		}
		if err := fields.Allow(file.allowed); err != nil {
			return fmt.Errorf("%s: %w", f.Path(file.name), err)
		}
	}
	return nil
}
