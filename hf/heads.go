package hf

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/nn"
)

// Logits returns a language model's logits for each token, or a classifier's for each sequence.
// BERT classifies by its first token, and a decoder by its last one that is not padding.
func (m *Model[A]) Logits(t *nn.Tape[A], batch []Sequence) nn.Value[A] {
	if !m.ready(t) {
		return nn.Value[A]{}
	}
	switch m.task {
	case config.LanguageModel:
		if hidden := m.Hidden(t, batch); t.Err() == nil {
			return m.head.forward(hidden)
		}
	case config.Classification:
		return m.classify(t, batch)
	default:
		t.Fail(fmt.Errorf("%w: the model has no head that gradfold runs, so it has no logits; "+
			"set Options.Classes to classify, or use Embed and ContrastiveLoss", grad.ErrConfig))
	}
	return nn.Value[A]{}
}

func (m *Model[A]) classify(t *nn.Tape[A], batch []Sequence) nn.Value[A] {
	isBERT := m.config.Family == config.BERT
	if !isBERT && m.config.Padding != nil {
		batch = trimPadding(batch, *m.config.Padding)
	}
	in := m.tokens(t, batch)
	if in == nil {
		return nn.Value[A]{}
	}
	if i := slices.Index(in.lengths, 0); i >= 0 {
		t.Fail(fmt.Errorf("%w: sequence %d of the batch has no token to classify", grad.ErrShape, i))
		return nn.Value[A]{}
	}
	in.wantOne(isBERT)
	x := m.run(t, m.body, in)
	if isBERT {
		x = m.pooler.fused(x, nn.AffineOptions[A]{Activation: nn.ActivationTanh, Dropout: *m.config.ClassifierDropout})
	}
	return m.head.forward(x)
}

// trimPadding returns the batch without the padding at the end of each sequence, but never drops a first token.
func trimPadding(batch []Sequence, padding int) []Sequence {
	trimmed := make([]Sequence, len(batch))
	for i, s := range batch {
		ids := s.IDs
		for len(ids) > 1 && ids[len(ids)-1] == padding {
			ids = ids[:len(ids)-1]
		}
		trimmed[i].IDs = ids
	}
	return trimmed
}

// Loss returns the cross-entropy of the sequences' Labels: a mean over a language model's tokens that have a label,
// or over a classifier's sequences. A classifier also reports the metric "accuracy".
//
// A head that transformers trains by another loss, as it does one with a single output, is [ErrUnsupported] here.
// Give its [Model.Logits] to nn.SquaredError or nn.BinaryCrossEntropy.
func (m *Model[A]) Loss(t *nn.Tape[A], batch []Sequence) nn.Loss[A] {
	if !m.ready(t) {
		return nn.Loss[A]{}
	}
	if m.task == config.LanguageModel {
		return m.nextTokenLoss(t, batch)
	}
	logits := m.Logits(t, batch)
	if t.Err() != nil {
		return nn.Loss[A]{}
	}
	classes, err := m.classesOf(batch)
	if err != nil {
		t.Fail(err)
		return nn.Loss[A]{}
	}
	accuracy, weight := nn.Accuracy(logits, classes)
	t.Metric("accuracy", accuracy, weight)
	return nn.CrossEntropy(logits, classes)
}

func (m *Model[A]) classesOf(batch []Sequence) ([]int, error) {
	if err := m.config.CheckLoss(len(m.labels)); err != nil {
		return nil, fmt.Errorf("%w; give Logits to nn.SquaredError or nn.BinaryCrossEntropy", err)
	}
	classes := make([]int, len(batch))
	for i, s := range batch {
		if len(s.Labels) != 1 {
			return nil, fmt.Errorf("%w: sequence %d of the batch has %d Labels, and a classifier needs one", grad.ErrShape, i, len(s.Labels))
		}
		classes[i] = s.Labels[0]
	}
	return classes, nil
}

func (m *Model[A]) nextTokenLoss(t *nn.Tape[A], batch []Sequence) nn.Loss[A] {
	targets, err := nextTokens(batch)
	if err != nil {
		t.Fail(err)
	}
	hidden := m.Hidden(t, batch)
	if t.Err() != nil {
		return nn.Loss[A]{}
	}
	if m.head.adapter != nil {
		return nn.CrossEntropy(m.head.forward(hidden), targets)
	}
	return nn.LinearCrossEntropy(hidden, m.head.weight.on(t), nn.Value[A]{}, targets)
}

// nextTokens returns each token's target, which is the label of the token after it.
func nextTokens(batch []Sequence) ([]int, error) {
	var targets []int
	for i, s := range batch {
		labels := s.Labels
		if labels == nil {
			labels = s.IDs
		}
		if len(labels) != len(s.IDs) {
			return nil, fmt.Errorf("%w: sequence %d of the batch has %d Labels for %d IDs; to classify, set Options.Classes",
				grad.ErrShape, i, len(labels), len(s.IDs))
		}
		if len(labels) > 0 {
			targets = append(targets, labels[1:]...)
			targets = append(targets, nn.Ignore)
		}
	}
	return targets, nil
}
