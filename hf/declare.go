package hf

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/hf/internal/folder"
	"github.com/gradfold/gradfold/nn"
)

// The names of a language model's head and of BERT's pooler.
const (
	languageHead = "lm_head"
	poolerName   = "pooler.dense"
)

// storedTask returns the task of the model as it is stored. If the config names no class, the tensors tell.
func (s *source) storedTask() config.Task {
	c := s.config
	task, named := c.Task()
	// Sentence-transformers runs a decoder without its head, whatever class the config names.
	generates := c.Family != config.BERT && !config.IsEmbedder(s.poolingFolder())
	switch {
	case task == config.LanguageModel && !generates:
		return config.NoHead
	case named:
		return task
	case s.tensors.Find(c.Family.ClassifierName()+".weight") != nil:
		return config.Classification
	case generates && (c.Tied || s.tensors.Find(languageHead+".weight") != nil):
		return config.LanguageModel
	}
	return config.NoHead
}

// chooseHead returns the model's task, the names of a classifier's classes, and whether its head is new.
func (s *source) chooseHead(o *Options) (task config.Task, labels []string, isNew bool, err error) {
	classifier := &s.config.Classifier
	classes, adapted := max(o.Classes, len(o.Labels)), 0
	if s.adapter != nil {
		adapted = s.adapter.classes(s.config.Family)
	}
	switch {
	case adapted > 0 && classes > 0 && adapted != classes:
		return "", nil, false, fmt.Errorf("%w: the head in %s has %d classes, not %d", checkpoint.ErrMismatch, s.adapter.folder.Dir, adapted, classes)
	case adapted > 0:
		classes = adapted
		described := s.adapter.folder.Has(config.File)
		if described || classes != classifier.Classes() {
			*classifier = config.Classifier{} // The base's settings are those of another head.
		}
		if described {
			err = s.adapter.folder.ReadJSON(config.File, folder.ConfigLimit, classifier)
		}
	case classes > 0:
		isNew, *classifier = true, config.Classifier{}
	case s.storedTask() != config.Classification:
		return s.storedTask(), nil, false, nil
	default:
		classes = classifier.Classes()
		if classes > maxClasses {
			return "", nil, false, fmt.Errorf("%s: %w: there are %d labels", s.folder.Path(config.File), grad.ErrConfig, classes)
		}
	}
	if len(o.Labels) > 0 {
		return config.Classification, slices.Clone(o.Labels), isNew, err
	}
	return config.Classification, classifier.Names(classes), isNew, err
}

// declare lays out the model: its body, its head and its adapters.
func (m *Model[A]) declare(s *source, o *Options) error {
	task, labels, isNew, err := s.chooseHead(o)
	if err != nil {
		return err
	}
	m.task, m.labels = task, labels
	c := m.config
	var prefix string
	if task != config.NoHead {
		prefix = c.Family.Prefix()
	}

	if c.Family == config.BERT {
		m.body = newBERT(&m.parts, c, prefix)
		stored := s.tensors.Find(poolerName+".weight") != nil
		if stored || task == config.Classification {
			m.pooler = m.linear(prefix+poolerName, c.Width, c.Width, true)
		}
		if isNew && !stored {
			m.pooler.startAnew(c.InitStd)
		}
	} else {
		m.body = newDecoder(&m.parts, c, prefix)
	}

	switch {
	case task == config.Classification:
		m.head = m.linear(c.Family.ClassifierName(), c.Width, len(labels), c.Family == config.BERT)
	case task == config.LanguageModel && c.Tied:
		m.head = m.tiedLinear(languageHead, m.embeddings[0].table)
	case task == config.LanguageModel:
		m.head = m.linear(languageHead, c.Width, c.Vocabulary, false)
	}
	if isNew {
		m.head.startAnew(c.InitStd)
	}

	switch {
	case s.adapter != nil:
		return m.addStored(s.adapter)
	case o.LoRA.Rank != 0:
		return m.addLoRA(o.LoRA)
	}
	for _, w := range m.weights {
		w.trained = true
	}
	return nil
}

// startAnew gives a layer the first values that transformers gives it.
func (l *linear[A]) startAnew(std float64) {
	l.weight.startFrom(nn.Normal(0, std))
	if l.bias != nil {
		l.bias.startFrom(nn.Constant(0))
	}
}
