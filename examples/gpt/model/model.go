// Package model is a small GPT that predicts the next byte of a text. It is part of
// an example: copy it rather than import it, as it may change in any release.
package model

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
)

const vocabulary, normEps = 256, 1e-5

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

type (
	param = grad.Param[float32, grad.Dyn]
	tape  = nn.Tape[float32]
	value = nn.Value[float32]
)

// GPT is the model and its weights. Any number of goroutines may use it, each with its own tape.
type GPT struct {
	_                 [0]func()
	Params            *grad.Params[float32]
	config            Config
	tokens, positions param
	blocks            []block
}

// block is one layer. Its matrices have a row for each input, as in y = x·W.
type block struct{ qkv, out, up, down param }

// New returns a model with random weights.
func New(c Config, seed uint64) (*GPT, error) {
	m := &GPT{Params: new(grad.Params[float32]), config: c}
	root := nn.NewBuilder(m.Params, seed)
	uniform := func(scale float64) nn.Distribution {
		bound := scale / math.Sqrt(float64(c.Width))
		return nn.Uniform(-bound, bound)
	}
	m.tokens = root.Param("tokens", uniform(1), vocabulary, c.Width)
	m.positions = root.Param("positions", uniform(1), c.Context, c.Width)
	for i := range c.Layers {
		b := root.Sub(fmt.Sprint("blocks.", i))
		m.blocks = append(m.blocks, block{
			qkv:  b.Param("qkv", uniform(1), c.Width, 3*c.Width),
			out:  b.Param("out", uniform(0.25), c.Width, c.Width),
			up:   b.Param("up", uniform(1), c.Width, 4*c.Width),
			down: b.Param("down", uniform(0.125), 4*c.Width, c.Width),
		})
	}
	return m, root.Err()
}

// logits scores the byte that follows each byte of the sequences, which lie one after another.
func (m *GPT) logits(t *tape, inputs []byte, lengths []int) value {
	places := make([]int, 0, len(inputs))
	for _, length := range lengths {
		for place := range length {
			places = append(places, place)
		}
	}
	width, embedding := m.config.Width, t.Param(m.tokens)
	// The positions' gradient is sparse, so AdamW leaves alone those that a step has not used.
	x := nn.Add(nn.Gather(embedding, inputs), nn.Lookup(t.Param(m.positions), places, nn.LookupOptions{Sparse: true}))
	for _, b := range m.blocks {
		qkv := nn.MatMul(nn.Standardize(x, normEps), t.Param(b.qkv))
		q, k, v := nn.Columns(qkv, 0, width), nn.Columns(qkv, width, 2*width), nn.Columns(qkv, 2*width, 3*width)
		attended := nn.Attention(q, k, v, lengths, nn.AttentionOptions{Heads: m.config.Heads, Causal: true})
		x = nn.Add(x, nn.MatMul(attended, t.Param(b.out)))

		hidden := nn.ReLU(nn.MatMul(nn.Standardize(x, normEps), t.Param(b.up)))
		x = nn.Add(x, nn.MatMul(nn.Mul(hidden, hidden), t.Param(b.down)))
	}
	return nn.MatMulT(nn.Standardize(x, normEps), embedding) // the embedding is the output layer too
}

// Loss is the cross-entropy of the batch's tokens. It also reports their accuracy.
func (m *GPT) Loss(t *tape, batch Batch) nn.Loss[float32] {
	var inputs, targets []byte
	var lengths []int
	for _, sequence := range batch {
		if len(sequence) < 2 || len(sequence) > m.config.Context+1 {
			t.Fail(fmt.Errorf("%w: a sequence has %d bytes, want 2 to %d", grad.ErrShape, len(sequence), m.config.Context+1))
			return nn.Loss[float32]{}
		}
		inputs = append(inputs, sequence[:len(sequence)-1]...)
		targets = append(targets, sequence[1:]...)
		lengths = append(lengths, len(sequence)-1)
	}
	logits := m.logits(t, inputs, lengths)
	accuracy, tokens := nn.Accuracy(logits, targets)
	t.Metric(Accuracy, accuracy, tokens)
	return nn.CrossEntropy(logits, targets)
}

// Sample returns n bytes that might follow the prompt. A temperature above 0 and
// below 1 favours the likelier ones.
func (m *GPT) Sample(prompt string, n int, temperature float64, rng *rand.Rand) ([]byte, error) {
	t := nn.NewTape[float32](nil)
	text := []byte("\n" + prompt) // the first prediction needs a byte to go by
	for range n {
		t.Reset(0)
		seen := text[max(0, len(text)-m.config.Context):]
		last := nn.Pool(m.logits(t, seen, []int{len(seen)}), []int{len(seen)}, nn.PoolLast)
		chances := nn.Softmax(nn.Scale(last, 1/temperature)).Data()
		if err := t.Err(); err != nil {
			return nil, err
		}
		next := 0
		for left := rng.Float32(); next < vocabulary-1 && left >= chances[next]; next++ {
			left -= chances[next]
		}
		text = append(text, byte(next))
	}
	return text[len(text)-n:], nil
}
