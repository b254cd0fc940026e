package main

import (
	"context"
	"math/rand/v2"

	"github.com/gradfold/gradfold/examples/internal/layer"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train"
)

const (
	tableName = "embedding.weight"
	headName  = "head"
)

// bag is one replica of the model: the mean of a gloss's word vectors, and a
// linear layer from that to the categories.
type bag struct {
	table grad.Param[float32, grad.Dyn]
	width int
	head  *layer.Linear
	means layer.Matrix
	grads []grad.Grad[float32]

	// The table's gradient: a row of values for each word of the batch.
	index  []int
	values layer.Matrix

	// With -dense, the same gradient spread over the table's shape.
	dense layer.Matrix
}

// newBags returns random weights and replicas that share them.
func newBags(replicas, vocabulary, width int, dense bool, seed uint64) (*grad.Params[float32], []*bag, error) {
	ps := new(grad.Params[float32])
	rng := rand.New(rand.NewPCG(seed, 0))
	table, err := ps.Add(tableName, layer.Uniform(vocabulary*width, 1/float64(width), rng), vocabulary, width)
	if err != nil {
		return nil, nil, err
	}
	if err := layer.DefineLinear(ps, headName, width, categories, rng); err != nil {
		return nil, nil, err
	}
	bags := make([]*bag, replicas)
	for i := range bags {
		head, err := layer.NewLinear(ps, headName)
		if err != nil {
			return nil, nil, err
		}
		bags[i] = &bag{table: table, width: width, head: head}
		if dense {
			layer.Resize(&bags[i].dense, vocabulary, width)
			clear(bags[i].dense.Data)
		}
	}
	return ps, bags, nil
}

// forward returns the batch's scores, and the gradient of the logits.
func (b *bag) forward(batch []sample) (out train.Output[float32], logits layer.Matrix, err error) {
	layer.Resize(&b.means, len(batch), b.width)
	clear(b.means.Data)
	table := b.table.Data()
	for i, s := range batch {
		for _, row := range s.rows {
			layer.Axpy(1/float32(len(s.rows)), table[row*b.width:][:b.width], layer.Row(b.means, i))
		}
	}
	if logits, err = b.head.Forward(b.means); err != nil {
		return out, logits, err
	}
	return layer.CrossEntropy(logits, func(i int) int { return batch[i].category }, grad.Mean), logits, nil
}

func (b *bag) ValidStep(_ context.Context, batch []sample) (train.Output[float32], error) {
	out, _, err := b.forward(batch)
	return out, err
}

func (b *bag) TrainStep(_ context.Context, batch []sample) (train.Output[float32], error) {
	out, dy, err := b.forward(batch)
	if err != nil {
		return out, err
	}
	dMeans, err := b.head.InputGrad(dy)
	if err != nil {
		return out, err
	}
	b.grads = b.head.Backward(b.grads[:0], dy)
	if b.dense.Data == nil {
		b.grads = append(b.grads, b.rowsGrad(batch, dMeans))
	} else {
		b.grads = append(b.grads, b.denseGrad(batch, dMeans))
	}
	out.Grads = b.grads
	return out, nil
}

// rowsGrad gives each word its share of its gloss's gradient. A word that comes
// twice is listed twice: gradfold adds up repeats.
func (b *bag) rowsGrad(batch []sample, dMeans layer.Matrix) grad.Grad[float32] {
	b.listRows(batch)
	layer.Resize(&b.values, len(b.index), b.width)
	clear(b.values.Data)
	word := 0
	for i, s := range batch {
		for range s.rows {
			layer.Axpy(1/float32(len(s.rows)), layer.Row(dMeans, i), layer.Row(b.values, word))
			word++
		}
	}
	return b.table.Rows(b.index, b.values.Data)
}

// denseGrad is the same gradient as a framework without sparse ones gives it.
// Only the last batch's rows are cleared, so what -dense costs is gradfold's time.
func (b *bag) denseGrad(batch []sample, dMeans layer.Matrix) grad.Grad[float32] {
	for _, row := range b.index {
		clear(layer.Row(b.dense, row))
	}
	b.listRows(batch)
	for i, s := range batch {
		for _, row := range s.rows {
			layer.Axpy(1/float32(len(s.rows)), layer.Row(dMeans, i), layer.Row(b.dense, row))
		}
	}
	return b.table.Dense(b.dense.Data)
}

func (b *bag) listRows(batch []sample) {
	b.index = b.index[:0]
	for _, s := range batch {
		b.index = append(b.index, s.rows...)
	}
}
