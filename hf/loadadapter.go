package hf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/hf/internal/folder"
	"github.com/gradfold/gradfold/hf/internal/peft"
	"github.com/gradfold/gradfold/hf/internal/unsupported"
	"github.com/gradfold/gradfold/hf/internal/weights"
)

// storedAdapter is an open PEFT folder.
type storedAdapter struct {
	*peft.Config
	folder  folder.Folder
	tensors *weights.Set
}

// open reads the adapter's config and opens its tensors, which the caller closes.
func (a *storedAdapter) open(folderOrName string) (err error) {
	a.folder, err = folder.Find(folderOrName)
	if err != nil {
		return fmt.Errorf("the adapter: %w", err)
	}
	a.Config, err = peft.Read(a.folder)
	if err != nil {
		return err
	}
	if !a.folder.Has(peft.WeightsFile) && a.folder.Has("adapter_model.bin") {
		return fmt.Errorf("%s: %w; convert it in Python: load it with PeftModel.from_pretrained, and call "+
			"save_pretrained(folder), which writes safetensors", a.folder.Dir, unsupported.Errorf("the pickle adapter_model.bin"))
	}
	return a.tensors.Open(a.folder, peft.WeightsFile)
}

// classes returns the number of classes of the head that the adapter holds, or 0.
func (a *storedAdapter) classes(family config.Family) int {
	head := a.tensors.Find(family.ClassifierName() + ".weight")
	if head == nil || len(head.Shape) != 2 || head.Shape[0] > maxClasses {
		return 0
	}
	return int(head.Shape[0])
}

// renamer returns the function that turns the name of one of our modules into the adapter's. The adapter
// may have been trained on a model with a head and ours have none, or the other way round.
func (a *storedAdapter) renamer(family config.Family) func(module string) string {
	var prefix string
	if slices.ContainsFunc(a.tensors.Left(), func(t *weights.Tensor) bool { return strings.HasPrefix(t.Name, peft.Prefix+family.Prefix()) }) {
		prefix = family.Prefix()
	}
	return func(module string) string {
		if module == languageHead || module == family.ClassifierName() {
			return module
		}
		return prefix + strings.TrimPrefix(module, family.Prefix())
	}
}

// addStored declares the adapters of a PEFT folder, and finds a place for each tensor of its file.
func (m *Model[A]) addStored(a *storedAdapter) error {
	rename := a.renamer(m.config.Family)
	for _, e := range m.embeddings {
		if a.tensors.Find(e.table.module+".lora_embedding_A") != nil {
			return unsupported.Errorf("%s: LoRA on the embedding %s", a.folder.Dir, e.table.module)
		}
	}
	if m.Generates() && m.config.Tied && (a.Saves(languageHead) || a.Saves(rename(m.head.weight.module))) {
		return unsupported.Errorf("%s: modules_to_save with a tied embedding or head", a.folder.Dir)
	}
	for _, w := range m.weights {
		if a.Saves(rename(w.module)) {
			w.belongToAdapter()
		}
	}
	for _, l := range m.linears {
		if !a.Adapts(rename(l.name)) || m.trainsInFull(l.weight) {
			continue
		}
		if err := m.adapt(l, a.Settings(rename(l.name))); err != nil {
			return fmt.Errorf("%s: %w", a.folder.Path(peft.ConfigFile), err)
		}
		// PEFT also stores the frozen weight of a language model's head, if that has an adapter.
		if name := l.name + ".base_layer.weight"; a.tensors.Find(name) != nil {
			l.weight.inAdapter = name
		}
	}
	if !m.hasAdapters() {
		return fmt.Errorf("%s: %w: target_modules matches no linear layer of the model, whose first is %s",
			a.folder.Path(peft.ConfigFile), checkpoint.ErrMismatch, m.linears[0].name)
	}
	for _, w := range m.weights {
		if w.inAdapter == "" || w.isNew {
			continue
		}
		if err := w.bind(a.tensors, w.inAdapter, a.folder); err != nil {
			return err
		}
	}
	m.trainHeadInFull()
	return refuseLeft(a.tensors, func(string) bool { return false })
}
