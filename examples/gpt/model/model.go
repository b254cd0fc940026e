// Package model is a small GPT that predicts the next byte of a text, with its
// backward pass written by hand. It is part of an example: copy it rather than
// import it, as it may change in any release.
//
// A micro-batch is one matrix with a row for each token, sequence after sequence.
// A product that is added to something is written float32(a*b). That stops the
// compiler from fusing the two, which it would do on some processors only.
package model

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gradfold/gradfold/examples/internal/layer"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/exact"
	"github.com/gradfold/gradfold/matrix"
	"github.com/gradfold/gradfold/train"
)

const vocabulary = 256

// Accuracy names the metric that is the share of bytes predicted rightly.
const Accuracy = "accuracy"

// Config is the size of a model. Heads must divide Width.
type Config struct {
	_                    [0]func()
	Layers, Heads, Width int
	Context              int // the most bytes that a prediction can see
}

// Small returns the size that examples/gpt trains.
func Small() Config { return Config{Layers: 2, Heads: 4, Width: 128, Context: 64} }

// Batch is the sequences of a micro-batch, each of 2 to Context+1 bytes. Every
// byte but the first is a token to predict from those before it.
type Batch = [][]byte

// Init returns random weights. A matrix has a row for each input, as in y = x·W.
func (c Config) Init(seed uint64) (*grad.Params[float32], error) {
	ps, rng := new(grad.Params[float32]), rand.New(rand.NewPCG(seed, 0))
	var errs []error
	random := func(name string, rows, cols int, bound float64) {
		_, err := ps.Add(name, layer.Uniform(rows*cols, bound, rng), rows, cols)
		errs = append(errs, err)
	}

	bound := 1 / math.Sqrt(float64(c.Width))
	random("tokens", vocabulary, c.Width, bound)
	random("positions", c.Context, c.Width, bound)
	for i := range c.Layers {
		random(inBlock(i, "qkv"), c.Width, 3*c.Width, bound)
		random(inBlock(i, "out"), c.Width, c.Width, bound/4)
		random(inBlock(i, "up"), c.Width, 4*c.Width, bound)
		random(inBlock(i, "down"), 4*c.Width, c.Width, bound/8)
	}
	return ps, errors.Join(errs...)
}

func inBlock(i int, name string) string { return fmt.Sprintf("blocks.%d.%s", i, name) }

// Replica runs the model for one goroutine. Replicas share the weights, and each
// has its own activations. It is a train.Model and a train.Evaluator.
type Replica struct {
	_                 [0]func()
	config            Config
	tokens, positions param
	blocks            []block
	norm              layerNorm

	// For each row of the micro-batch: its byte, its place in its sequence, and the next byte.
	inputs, places, targets []int
	lengths                 []int // of each sequence, in rows

	x, logits, dNormed layer.Matrix
	zeros              layer.Matrix // the residual gradient of the last norm, which has no path around it
	grads              gradients
}

// Replica returns a replica on weights that came from Init.
func (c Config) Replica(ps *grad.Params[float32]) (*Replica, error) {
	if c.Heads < 1 || c.Width%c.Heads != 0 {
		return nil, fmt.Errorf("%w: a width of %d cannot be split into %d heads", grad.ErrConfig, c.Width, c.Heads)
	}
	var err error
	find := func(name string) param {
		p, ok := ps.Lookup(name)
		if !ok {
			err = fmt.Errorf("%w: the weights have no %q", grad.ErrParam, name)
		}
		return p
	}
	r := &Replica{config: c, tokens: find("tokens"), positions: find("positions")}
	for i := range c.Layers {
		r.blocks = append(r.blocks, block{
			qkv:       linear{weight: find(inBlock(i, "qkv"))},
			attention: attention{heads: c.Heads},
			out:       linear{weight: find(inBlock(i, "out"))},
			up:        linear{weight: find(inBlock(i, "up"))},
			down:      linear{weight: find(inBlock(i, "down"))},
		})
	}
	return r, err
}

// ValidStep returns the batch's mean loss and accuracy, weighted by its tokens.
// It leaves the gradient of the summed loss in place of the logits.
func (r *Replica) ValidStep(_ context.Context, batch Batch) (train.Output[float32], error) {
	r.inputs, r.places, r.targets, r.lengths = r.inputs[:0], r.places[:0], r.targets[:0], r.lengths[:0]
	for _, sequence := range batch {
		if len(sequence) < 2 || len(sequence) > r.config.Context+1 {
			return train.Output[float32]{}, fmt.Errorf("%w: a sequence has %d bytes, want 2 to %d", grad.ErrShape, len(sequence), r.config.Context+1)
		}
		for i, next := range sequence[1:] {
			r.inputs = append(r.inputs, int(sequence[i]))
			r.places = append(r.places, i)
			r.targets = append(r.targets, int(next))
		}
		r.lengths = append(r.lengths, len(sequence)-1)
	}
	r.forward()

	var loss, right float64
	for i, target := range r.targets {
		row := layer.Row(r.logits, i)
		logit := row[target]
		top, total := softmax(row, 1)
		loss += exact.Log(float64(total)) - float64(logit-top)
		if logit == top {
			right++
		}
		row[target]--
	}
	n := float64(len(r.targets))
	return train.Output[float32]{Weight: n, Loss: loss / n, Metrics: map[string]float64{Accuracy: right / n}}, nil
}

// TrainStep also returns the gradients of the summed loss, for grad.MeanOfSums.
// They refer to the replica's memory, and are valid until its next call.
func (r *Replica) TrainStep(ctx context.Context, batch Batch) (train.Output[float32], error) {
	out, err := r.ValidStep(ctx, batch)
	if err != nil {
		return out, err
	}
	r.backward(r.logits)
	out.Grads = r.grads
	return out, nil
}

// forward computes the logits of the next byte for each row.
func (r *Replica) forward() {
	rows, width := len(r.inputs), r.config.Width
	layer.Resize(&r.x, rows, width)
	for i := range rows {
		copy(layer.Row(r.x, i), r.tokens.Data()[r.inputs[i]*width:])
		layer.Axpy(1, r.positions.Data()[r.places[i]*width:][:width], layer.Row(r.x, i))
	}
	for i := range r.blocks {
		r.blocks[i].forward(r.x, r.lengths)
	}
	layer.Resize(&r.logits, rows, vocabulary)
	must(matrix.Mul(r.logits.View(), r.norm.forward(r.x).View(), r.embedding().T()))
}

// backward lists the gradients. The embedding is also the output layer, so it
// gets two, which the accumulator adds up: a product, and the rows of the inputs.
func (r *Replica) backward(dLogits layer.Matrix) {
	r.grads = append(r.grads[:0], r.tokens.Product(dLogits.View().T(), r.norm.y.View()))
	layer.Resize(&r.dNormed, dLogits.Rows, r.config.Width)
	must(matrix.Mul(r.dNormed.View(), dLogits.View(), r.embedding()))
	layer.Resize(&r.zeros, dLogits.Rows, r.config.Width)
	clear(r.zeros.Data)
	dx := r.norm.backward(r.dNormed, r.zeros)
	for i := len(r.blocks) - 1; i >= 0; i-- {
		dx = r.blocks[i].backward(&r.grads, dx, r.lengths)
	}
	r.grads = append(r.grads, r.tokens.Rows(r.inputs, dx.Data), r.positions.Rows(r.places, dx.Data))
}

func (r *Replica) embedding() matrix.View[float32] {
	return matrix.Of(r.tokens.Data(), vocabulary, r.config.Width)
}

// Sample returns n bytes that might follow the prompt. A temperature above 0 and
// below 1 favours the likelier ones.
func (r *Replica) Sample(prompt string, n int, temperature float32, rng *rand.Rand) []byte {
	text := []byte("\n" + prompt) // the first prediction needs a byte to go by
	for range n {
		r.inputs, r.places = r.inputs[:0], r.places[:0]
		for i, b := range text[max(0, len(text)-r.config.Context):] {
			r.inputs, r.places = append(r.inputs, int(b)), append(r.places, i)
		}
		r.lengths = append(r.lengths[:0], len(r.inputs))
		r.forward()

		chances := layer.Row(r.logits, r.logits.Rows-1)
		softmax(chances, 1/temperature)
		next := 0
		for left := rng.Float32(); next < vocabulary-1 && left >= chances[next]; next++ {
			left -= chances[next]
		}
		text = append(text, byte(next))
	}
	return text[len(text)-n:]
}
