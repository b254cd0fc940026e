// Package mlp is a multilayer perceptron that classifies images: linear layers
// with ReLUs between them, and a backward pass written by hand.
package mlp

import (
	"context"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/gradfold/gradfold/examples/internal/dataset"
	"github.com/gradfold/gradfold/examples/internal/layer"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train"
)

// Batch is the samples of one micro-batch.
type Batch = []dataset.Sample

// Network describes an MLP. The weights live in a grad.Params.
type Network struct {
	_        [0]func()
	sizes    []int // of the input, and of each layer's output
	maxPixel float32
}

// For returns a network that suits the data: one hidden layer for the small
// digits, and for Fashion-MNIST the three that its authors list a result for.
func For(set *dataset.Set) Network {
	sizes := []int{set.Pixels, 256, 128, 100, dataset.Classes}
	if set.Pixels <= 64 {
		sizes = []int{set.Pixels, 64, dataset.Classes}
	}
	return Network{sizes: sizes, maxPixel: float32(set.MaxPixel)}
}

// String gives the sizes, such as "64-64-10".
func (n Network) String() string {
	sizes := make([]string, len(n.sizes))
	for i, size := range n.sizes {
		sizes[i] = strconv.Itoa(size)
	}
	return strings.Join(sizes, "-")
}

// Init returns random weights.
func (n Network) Init(seed uint64) (*grad.Params[float32], error) {
	ps := new(grad.Params[float32])
	rng := rand.New(rand.NewPCG(seed, 0))
	for i := 1; i < len(n.sizes); i++ {
		if err := layer.DefineLinear(ps, layerName(i), n.sizes[i-1], n.sizes[i], rng); err != nil {
			return nil, err
		}
	}
	return ps, nil
}

func layerName(i int) string { return "fc" + strconv.Itoa(i) }

// Replica runs the network for one goroutine. It is a train.Model and a
// train.Evaluator.
type Replica struct {
	_       [0]func()
	network Network
	mode    grad.Mode
	shades  [256]float32 // the input for each value of a pixel
	layers  []*layer.Linear
	inputs  []layer.Matrix // what each layer was last given
	grads   []grad.Grad[float32]
}

// Replica returns a replica that reads its weights from ps, which came from
// Init or is a copy of a set that did. Its gradients suit the mode: they are of
// the mean loss under grad.Mean, and of the summed loss otherwise.
func (n Network) Replica(ps *grad.Params[float32], mode grad.Mode) (*Replica, error) {
	r := &Replica{network: n, mode: mode}
	for pixel := range r.shades {
		r.shades[pixel] = float32(pixel) / n.maxPixel
	}
	for i := 1; i < len(n.sizes); i++ {
		l, err := layer.NewLinear(ps, layerName(i))
		if err != nil {
			return nil, err
		}
		r.layers = append(r.layers, l)
	}
	r.inputs = make([]layer.Matrix, len(r.layers))
	return r, nil
}

// Accuracy returns the share of samples that the weights in ps get right.
func (n Network) Accuracy(ps *grad.Params[float32], samples []dataset.Sample) (float64, error) {
	r, err := n.Replica(ps, grad.Mean)
	if err != nil {
		return 0, err
	}
	out, _, err := r.forward(samples)
	return out.Metrics[layer.Accuracy], err
}

// ValidStep returns the batch's mean loss and accuracy.
func (r *Replica) ValidStep(_ context.Context, batch Batch) (train.Output[float32], error) {
	out, _, err := r.forward(batch)
	return out, err
}

// TrainStep also returns the gradients, valid until the next call.
func (r *Replica) TrainStep(_ context.Context, batch Batch) (train.Output[float32], error) {
	out, dy, err := r.forward(batch)
	if err != nil {
		return out, err
	}
	r.grads = r.grads[:0]
	for i := len(r.layers) - 1; i > 0; i-- {
		r.grads = r.layers[i].Backward(r.grads, dy)
		if dy, err = r.layers[i].InputGrad(dy); err != nil {
			return out, err
		}
		layer.ReLUBackward(dy, r.inputs[i])
	}
	r.grads = r.layers[0].Backward(r.grads, dy)
	out.Grads = r.grads
	return out, nil
}

// forward returns the batch's scores, and the gradient of the logits.
func (r *Replica) forward(batch Batch) (out train.Output[float32], y layer.Matrix, err error) {
	layer.Resize(&r.inputs[0], len(batch), r.network.sizes[0])
	for i, sample := range batch {
		r.shade(layer.Row(r.inputs[0], i), sample.Pixels)
	}
	for i, l := range r.layers {
		if i > 0 {
			layer.ReLU(y)
			r.inputs[i] = y
		}
		if y, err = l.Forward(r.inputs[i]); err != nil {
			return out, y, err
		}
	}
	return layer.CrossEntropy(y, func(i int) int { return batch[i].Label }, r.mode), y, nil
}

// shade turns pixels into inputs, four at a time while there are as many.
func (r *Replica) shade(row []float32, pixels []byte) {
	i := 0
	for ; i+4 <= len(pixels); i += 4 {
		to, from := row[i:i+4:i+4], pixels[i:i+4:i+4]
		to[0], to[1], to[2], to[3] = r.shades[from[0]], r.shades[from[1]], r.shades[from[2]], r.shades[from[3]]
	}
	for ; i < len(pixels); i++ {
		row[i] = r.shades[pixels[i]]
	}
}
