package main

import (
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
)

const tableName = "embedding.weight"

// bag is the model: the mean of a gloss's word vectors, and a linear layer from that to the categories.
type bag struct {
	params              *grad.Params[float32]
	table, weight, bias grad.Param[float32, grad.Dyn] // the weight has a row for each input
	lookup              nn.LookupOptions
}

// newBag returns a model with random weights. With dense set, an optimizer gets a gradient for the whole table.
func newBag(vocabulary, width int, dense bool, seed uint64) (*bag, error) {
	m := &bag{params: new(grad.Params[float32]), lookup: nn.LookupOptions{Sparse: !dense}}
	b := nn.NewBuilder(m.params, seed)
	within := func(bound float64) nn.Distribution { return nn.Uniform(-bound, bound) }
	m.table = b.Param(tableName, within(1/float64(width)), vocabulary, width)
	m.weight = b.Param("head.weight", within(math.Sqrt(6/float64(width))), width, categories)
	m.bias = b.Param("head.bias", nn.Constant(0), categories)
	return m, b.Err()
}

// loss is the batch's cross-entropy. It also reports the metric "accuracy".
func (m *bag) loss(t *nn.Tape[float32], batch []sample) nn.Loss[float32] {
	var words, lengths, labels []int
	for _, s := range batch {
		words = append(words, s.rows...)
		lengths = append(lengths, len(s.rows))
		labels = append(labels, s.category)
	}
	means := nn.Bag(t.Param(m.table), words, lengths, nn.PoolMean, m.lookup)
	logits := nn.Add(nn.MatMul(means, t.Param(m.weight)), t.Param(m.bias))
	accuracy, weight := nn.Accuracy(logits, labels)
	t.Metric("accuracy", accuracy, weight)
	return nn.CrossEntropy(logits, labels)
}
