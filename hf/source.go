package hf

import (
	"fmt"
	"strings"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/hf/internal/folder"
	"github.com/gradfold/gradfold/hf/internal/peft"
	"github.com/gradfold/gradfold/hf/internal/weights"
)

// source is the open files of a model, and of its adapter if it has one.
type source struct {
	folder  folder.Folder
	config  *config.Config
	tensors *weights.Set
	adapter *storedAdapter
}

func (s *source) open(folderOrName, adapter string) (err error) {
	s.folder, err = folder.Find(folderOrName)
	if err != nil {
		return err
	}
	if s.folder.Has(peft.ConfigFile) && adapter == "" {
		return fmt.Errorf("%w: %s holds an adapter; load the model that its %s names, with this folder as Options.Adapter",
			grad.ErrConfig, s.folder.Dir, peft.ConfigFile)
	}
	s.config, err = config.Read(s.folder)
	if err != nil {
		return err
	}
	s.tensors = weights.NewSet(s.key)
	if err := s.tensors.OpenModel(s.folder); err != nil {
		return err
	}
	if stored := len(s.tensors.Left()); s.config.Layers > stored {
		return fmt.Errorf("%s: %w: num_hidden_layers is %d, and there are only %d tensors",
			s.folder.Dir, checkpoint.ErrMismatch, s.config.Layers, stored)
	}
	if adapter == "" {
		return nil
	}
	s.adapter = &storedAdapter{tensors: weights.NewSet(s.key)}
	return s.adapter.open(adapter)
}

func (s *source) close() {
	if s.tensors != nil {
		s.tensors.Close()
	}
	if s.adapter != nil {
		s.adapter.tensors.Close()
	}
}

// oldNames are those that BERT's layer norms have in early files.
var oldNames = strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias")

// key returns a tensor's name in a model that has no head.
func (s *source) key(name string) string {
	name = strings.TrimPrefix(name, peft.Prefix)
	return oldNames.Replace(strings.TrimPrefix(name, s.config.Family.Prefix()))
}

// poolingFolder returns the folder that says how to embed: the adapter's if it does, and otherwise the model's.
func (s *source) poolingFolder() folder.Folder {
	if s.adapter != nil && config.IsEmbedder(s.adapter.folder) {
		return s.adapter.folder
	}
	return s.folder
}
