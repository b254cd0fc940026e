package hf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/hf/internal/folder"
	"github.com/gradfold/gradfold/hf/internal/weights"
)

// A file may hold these without the model having a place for them: the heads of transformers'
// classes, and the buffers that it computes from the config.
var (
	heads   = []string{"pooler", "cls", "classifier", "score", languageHead, "qa_outputs"}
	buffers = []string{".position_ids", ".token_type_ids", "rotary_emb.inv_freq"}
)

// bind finds the stored tensor of each weight of the base, and checks that none is left over. It reads no values into memory.
func (m *Model[A]) bind(s *source) error {
	if m.Generates() && m.config.Tied {
		if err := m.bindTied(s); err != nil {
			return err
		}
	}
	var usedHead string
	for _, w := range m.weights {
		if w.isNew || w.source != nil {
			s.tensors.Take(w.name) // Other values replace those that are stored.
			continue
		}
		if err := w.bind(s.tensors, w.name, s.folder); err != nil {
			return err
		}
		if m.head != nil && w == m.head.weight {
			usedHead = m.head.name
		}
	}
	return refuseLeft(s.tensors, func(name string) bool {
		module, _, _ := strings.Cut(s.key(name), ".")
		return slices.Contains(heads, module) && module != usedHead ||
			slices.ContainsFunc(buffers, func(buffer string) bool { return strings.HasSuffix(name, buffer) })
	})
}

// bindTied handles a tied weight that is stored under the head's name, instead of the embedding's or as well.
func (m *Model[A]) bindTied(s *source) error {
	const name = languageHead + ".weight"
	w := m.head.weight
	head, words := s.tensors.Find(name), s.tensors.Find(w.name)
	if head == nil {
		return nil
	}
	if words == nil && w.source == nil {
		return w.bind(s.tensors, name, s.folder)
	}
	s.tensors.Take(name)
	if words == nil {
		return nil
	}
	equal, err := head.Equal(words)
	if err == nil && !equal {
		err = fmt.Errorf("%s: %w: tie_word_embeddings is true, but %s differs from %s",
			s.folder.Path(config.File), checkpoint.ErrMismatch, head.Name, words.Name)
	}
	return err
}

// bind makes the tensor of this name the weight's source.
func (w *weight[A]) bind(tensors *weights.Set, name string, f folder.Folder) error {
	w.source = tensors.Take(name)
	if w.source == nil {
		return fmt.Errorf("%s: %w: the config calls for the tensor %q, which is not there", f.Dir, checkpoint.ErrMismatch, name)
	}
	return w.source.Check(w.shape)
}

// refuseLeft names the first tensor that no weight has taken, unless it is harmless.
func refuseLeft(tensors *weights.Set, harmless func(name string) bool) error {
	for _, t := range tensors.Left() {
		if !harmless(t.Name) {
			return fmt.Errorf("%s: %w: the config has no place for the tensor %.200q", t.Path, checkpoint.ErrMismatch, t.Name)
		}
	}
	return nil
}
