package nn_test

import (
	"flag"
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
)

func TestMain(m *testing.M) {
	check(flag.Set("rapid.seed", "1"))
	os.Exit(m.Run())
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// random returns n numbers from −2 to 2 that follow from the name.
func random[A nn.Float](name string, n int) []A {
	data := make([]A, n)
	check(nn.Fill(data, nn.Uniform(-2, 2), 1, name))
	return data
}

// trainingTape returns a tape that trains no parameter, for the gradients of variables.
func trainingTape[A nn.Float]() *nn.Tape[A] { return nn.NewTape(new(grad.Params[A])) }

func sumOf[A nn.Float](terms nn.Value[A]) nn.Loss[A] { return nn.Loss[A]{Terms: terms, Weight: 1} }

// summed returns the whole gradient of each parameter that has one.
func summed[A nn.Float](ps *grad.Params[A], g *grad.Gradients[A]) map[string][]A {
	all := map[string][]A{}
	for p := range ps.All() {
		if values, ok := g.Values(p.Name()); ok {
			all[p.Name()] = values
		}
	}
	return all
}

// gradients runs Backward, and returns the gradient of each parameter.
func gradients[A nn.Float](ps *grad.Params[A], t *nn.Tape[A], loss nn.Loss[A]) map[string][]A {
	acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 1, Mode: grad.Sum}))
	check(acc.Add(1, must(t.Backward(loss))...))
	return summed(ps, must(acc.Take()))
}

// requireClose compares elements, relative to the largest that is wanted.
func requireClose[A, B nn.Float](t require.TestingT, want []B, got []A, tolerance float64, what string) {
	require.Len(t, got, len(want), what)
	size := 0.0
	for _, w := range want {
		size = max(size, math.Abs(float64(w)))
	}
	for i, w := range want {
		if !(math.Abs(float64(got[i])-float64(w)) <= tolerance*size) {
			require.Fail(t, fmt.Sprintf("%s[%d] is %v, want %v", what, i, got[i], w))
		}
	}
}

// transformer is a small model that uses each of its parameters once.
type transformer[A nn.Float] struct {
	ps          grad.Params[A]
	embedding   *nn.Embedding[A]
	blocks      []block[A]
	head        *nn.Linear[A]
	frequencies []float64

	dropout   float64
	recompute bool
}

type block[A nn.Float] struct {
	first                      *nn.LayerNorm[A]
	second                     *nn.RMSNorm[A]
	q, k, v, o, gate, up, down *nn.Linear[A]
}

const vocabulary = 23

func newTransformer[A nn.Float](width int) *transformer[A] {
	m := &transformer[A]{frequencies: random[float64]("frequencies", width/8)}
	b := nn.NewBuilder(&m.ps, 7)
	m.embedding, m.head = b.Embedding("embedding", vocabulary, width), b.Linear("head", width, vocabulary)
	for i := range 2 {
		b := b.Sub(fmt.Sprint("block", i))
		m.blocks = append(m.blocks, block[A]{
			b.LayerNorm("first", width, 1e-5), b.RMSNorm("second", width, 1e-5),
			b.Linear("q", width, width), b.LinearNoBias("k", width, width/2), b.Linear("v", width, width/2), b.Linear("o", width, width),
			b.Linear("gate", width, 3*width), b.Linear("up", width, 3*width), b.Linear("down", 3*width, width),
		})
	}
	check(b.Err())
	return m
}

// batch is sequences of tokens, end to end.
type batch struct{ ids, targets, positions, lengths []int }

// sequences returns a batch. A sequence's tokens follow from its length alone.
func sequences(lengths ...int) *batch {
	b := &batch{lengths: lengths}
	for _, length := range lengths {
		for i := range length {
			target := (i*i + length) % vocabulary
			if i%5 == 3 {
				target = nn.Ignore
			}
			b.ids, b.targets, b.positions = append(b.ids, (7*i+length)%vocabulary), append(b.targets, target), append(b.positions, i)
		}
	}
	return b
}

func (m *transformer[A]) hidden(t *nn.Tape[A], b *batch) nn.Value[A] {
	x := nn.Dropout(m.embedding.Forward(t, b.ids), m.dropout)
	for i := range m.blocks {
		if m.recompute {
			in := x
			x = t.Recompute(func() nn.Value[A] { return m.block(&m.blocks[i], in, b) })
		} else {
			x = m.block(&m.blocks[i], x, b)
		}
	}
	return nn.Dropout(x, m.dropout)
}

func (m *transformer[A]) block(l *block[A], x nn.Value[A], b *batch) nn.Value[A] {
	h := l.first.Forward(x)
	q, k := nn.Rotary(l.q.Forward(h), b.positions, m.frequencies), nn.Rotary(l.k.Forward(h), b.positions, m.frequencies)
	h = nn.Attention(q, k, l.v.Forward(h), b.lengths, nn.AttentionOptions{Heads: 4, KeyHeads: 2, Causal: true, Dropout: m.dropout})
	x = l.o.ForwardWith(h, nn.AffineOptions[A]{Dropout: m.dropout, Residual: x})
	h = l.second.Forward(x)
	h = nn.SwiGLU(l.gate.Forward(h), l.up.ForwardWith(h, nn.AffineOptions[A]{Activation: nn.ActivationGELU}))
	return nn.Add(x, l.down.Forward(h))
}

func (m *transformer[A]) loss(t *nn.Tape[A], b *batch) nn.Loss[A] {
	return nn.LinearCrossEntropy(m.hidden(t, b), t.Param(m.head.Weight), t.Param(m.head.Bias), b.targets)
}
