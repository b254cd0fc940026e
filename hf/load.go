package hf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/hf/internal/folder"
	"github.com/gradfold/gradfold/hf/internal/peft"
	"github.com/gradfold/gradfold/hf/internal/weights"
	"github.com/gradfold/gradfold/nn"
)

// Options says what [Load] adds to a model. The zero value loads it as it is.
type Options struct {
	_ [0]func()

	// Classes puts a new head on the model, which classifies sequences. With 0 it keeps the head that it has.
	// If the Adapter holds a head, that one is used, and must have so many classes.
	Classes int

	// Labels is Classes with a name for each class. The names are saved with the model.
	Labels []string

	// LoRA adds new adapters, if its Rank is set.
	LoRA LoRA

	// Adapter loads the adapters of a PEFT folder, or of that name in Hugging Face's cache.
	Adapter string

	// Seed decides the first values of a new head and of new adapters.
	Seed uint64

	// Recompute keeps only each block's input for the backward pass, which takes less memory and more time.
	Recompute bool
}

const (
	maxClasses   = 1 << 20
	languageHead = "lm_head"
	poolerName   = "pooler.dense"
)

func (o *Options) check() error {
	switch {
	case o.Classes < 0 || max(o.Classes, len(o.Labels)) > maxClasses:
		return fmt.Errorf("%w: there are %d Classes, and the limit is %d", grad.ErrConfig, cmp.Or(o.Classes, len(o.Labels)), maxClasses)
	case o.Classes > 0 && len(o.Labels) > 0 && o.Classes != len(o.Labels):
		return fmt.Errorf("%w: there are %d Labels for %d Classes", grad.ErrConfig, len(o.Labels), o.Classes)
	case len(slices.Compact(slices.Sorted(slices.Values(o.Labels)))) != len(o.Labels):
		return fmt.Errorf("%w: two Labels are the same", grad.ErrConfig)
	case o.LoRA.Rank != 0 && o.Adapter != "":
		return fmt.Errorf("%w: LoRA and Adapter are both set; a loaded Adapter can be trained as it is", grad.ErrConfig)
	}
	return nil
}

// Load reads a folder that transformers or sentence-transformers saved, or the model of that name in Hugging Face's cache.
// It never uses the network: for a name that is not there, the error gives the command that downloads it.
//
// The families are BERT, Llama, Mistral, Qwen2 and Qwen3. The weights are safetensors, in one file or in shards, of any float type.
// Sizes are checked against the files before memory is allocated, and the files are not needed afterwards.
//
// A missing file matches fs.ErrNotExist, damaged weights checkpoint.ErrCorrupt, and a setting that is not built [ErrUnsupported].
// A tensor that is missing or has another shape is checkpoint.ErrMismatch. So is one that the config has no place for,
// but for an unused head or pooler, and buffers such as position_ids.
func Load[A grad.Float](folderOrName string, o Options) (*Model[A], error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	s := new(source)
	defer s.close()
	if err := s.open(folderOrName, o.Adapter); err != nil {
		return nil, err
	}
	m := &Model[A]{config: s.config, recompute: o.Recompute}
	if err := m.declare(s, &o); err != nil {
		return nil, err
	}
	if err := m.bind(s); err != nil {
		return nil, err
	}
	if err := m.readSettings(s); err != nil {
		return nil, err
	}
	for _, w := range m.weights {
		if err := w.load(o.Seed); err != nil {
			return nil, err
		}
	}
	if d, ok := m.body.(*decoder[A]); ok {
		d.frequencies = s.config.Frequencies()
	}
	return m, nil
}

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

// storedTask returns the task of the model as it is stored. If the config names no class, the tensors tell.
func (s *source) storedTask() config.Task {
	c := s.config
	task, named := c.Task()
	switch {
	case named:
		return task
	case s.tensors.Find(c.Family.ClassifierName()+".weight") != nil:
		return config.Classification
	case c.Family != config.BERT && (c.Tied || s.tensors.Find(languageHead+".weight") != nil):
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
		if s.adapter.folder.Has(config.File) {
			*classifier = config.Classifier{}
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
