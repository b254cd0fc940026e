// Package mlp is a multilayer perceptron that classifies images: linear layers
// with ReLUs between them.
package mlp

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/gradfold/gradfold/examples/internal/dataset"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
)

// Batch is the samples of one micro-batch.
type Batch = []dataset.Sample

// Network is an MLP and its weights. Any number of goroutines may use it, each with its own tape.
type Network[A grad.Float] struct {
	_      [0]func()
	Params *grad.Params[A]
	layers []layer[A]
	pixels int
	shades [256]A // the input for each value of a pixel
}

// layer is x·weight + bias. Its weight has a row for each input, as in the
// checkpoints of these examples. That of an nn.Linear has one for each output.
type layer[A grad.Float] struct{ weight, bias grad.Param[A, grad.Dyn] }

// sizesFor returns the sizes of the input and of each layer's output: one hidden layer for
// the small digits, and for Fashion-MNIST the three that its authors list a result for.
func sizesFor(set *dataset.Set) []int {
	if set.Pixels <= 64 {
		return []int{set.Pixels, 64, dataset.Classes}
	}
	return []int{set.Pixels, 256, 128, 100, dataset.Classes}
}

// Describe gives the sizes of the network for that data, such as "64-64-10".
func Describe(set *dataset.Set) string {
	text := strconv.Itoa(set.Pixels)
	for _, size := range sizesFor(set)[1:] {
		text += "-" + strconv.Itoa(size)
	}
	return text
}

// New returns a network that suits the data, with He's initialization.
func New[A grad.Float](set *dataset.Set, seed uint64) (*Network[A], error) {
	n := &Network[A]{Params: new(grad.Params[A]), pixels: set.Pixels}
	for pixel := range n.shades {
		n.shades[pixel] = A(pixel) / A(set.MaxPixel)
	}
	root, sizes, rng := nn.NewBuilder(n.Params, seed), sizesFor(set), rand.New(rand.NewPCG(seed, 0))
	for i := 1; i < len(sizes); i++ {
		b, in, out := root.Sub("fc"+strconv.Itoa(i)), sizes[i-1], sizes[i]
		l := layer[A]{b.Param("weight", nn.Constant(0), in, out), b.Param("bias", nn.Constant(0), out)}
		weights, bound := l.weight.Data(), math.Sqrt(6/float64(in))
		for j := range weights {
			weights[j] = A((2*rng.Float64() - 1) * bound)
		}
		n.layers = append(n.layers, l)
	}
	return n, root.Err()
}

// On returns the same network on a copy of its weights.
func (n *Network[A]) On(ps *grad.Params[A]) (*Network[A], error) {
	copied := *n
	copied.Params, copied.layers = ps, slices.Clone(n.layers)
	for i, l := range n.layers {
		weight, hasWeight := ps.Lookup(l.weight.Name())
		bias, hasBias := ps.Lookup(l.bias.Name())
		if !hasWeight || !hasBias {
			return nil, fmt.Errorf("%w: the copy lacks %q or its bias", grad.ErrParam, l.weight.Name())
		}
		copied.layers[i] = layer[A]{weight, bias}
	}
	return &copied, nil
}

// Loss is the batch's cross-entropy. It also reports the metric "accuracy".
func (n *Network[A]) Loss(t *nn.Tape[A], batch Batch) nn.Loss[A] {
	logits, labels := n.forward(t, batch)
	accuracy, weight := nn.Accuracy(logits, labels)
	t.Metric("accuracy", accuracy, weight)
	return nn.CrossEntropy(logits, labels)
}

// Accuracy returns the share of samples that the network gets right.
func (n *Network[A]) Accuracy(samples []dataset.Sample) (float64, error) {
	t := nn.NewTape[A](nil)
	accuracy, _ := nn.Accuracy(n.forward(t, samples))
	return accuracy, t.Err()
}

func (n *Network[A]) forward(t *nn.Tape[A], batch Batch) (logits nn.Value[A], labels []int) {
	x, inputs := t.NewInput(len(batch), n.pixels)
	labels = make([]int, len(batch))
	for i, sample := range batch {
		n.shade(inputs[i*n.pixels:], sample.Pixels)
		labels[i] = sample.Label
	}
	for i, l := range n.layers {
		if i > 0 {
			x = nn.ReLU(x)
		}
		x = nn.Add(nn.MatMul(x, t.Param(l.weight)), t.Param(l.bias))
	}
	return x, labels
}

// shade turns pixels into inputs, four at a time while there are as many.
func (n *Network[A]) shade(row []A, pixels []byte) {
	i := 0
	for ; i+4 <= len(pixels); i += 4 {
		to, from := row[i:i+4:i+4], pixels[i:i+4:i+4]
		to[0], to[1], to[2], to[3] = n.shades[from[0]], n.shades[from[1]], n.shades[from[2]], n.shades[from[3]]
	}
	for ; i < len(pixels); i++ {
		row[i] = n.shades[pixels[i]]
	}
}
