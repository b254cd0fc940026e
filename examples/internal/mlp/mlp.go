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
	layers  []*layer.Linear
	inputs  []layer.Matrix // what each layer was last given
	grads   []grad.Grad[float32]
}

// Replica returns a replica that reads its weights from ps, which came from
// Init or is a copy of a set that did.
func (n Network) Replica(ps *grad.Params[float32]) (*Replica, error) {
	r := &Replica{network: n}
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
	r, err := n.Replica(ps)
	if err != nil {
		return 0, err
	}
	out, _ := r.forward(samples)
	return out.Metrics[layer.Accuracy], nil
}

// ValidStep returns the batch's mean loss and accuracy.
func (r *Replica) ValidStep(_ context.Context, batch Batch) (train.Output[float32], error) {
	out, _ := r.forward(batch)
	return out, nil
}

// TrainStep also returns the gradients of that loss, valid until the next call.
func (r *Replica) TrainStep(_ context.Context, batch Batch) (train.Output[float32], error) {
	out, dy := r.forward(batch)
	r.grads = r.grads[:0]
	for i := len(r.layers) - 1; i > 0; i-- {
		r.grads = r.layers[i].Backward(r.grads, dy)
		dy = r.layers[i].InputGrad(dy)
		for j, x := range r.inputs[i].Data {
			if x == 0 { // the ReLU was off
				dy.Data[j] = 0
			}
		}
	}
	r.grads = r.layers[0].Backward(r.grads, dy)
	out.Grads = r.grads
	return out, nil
}

// forward returns the batch's scores, and the gradient of the logits.
func (r *Replica) forward(batch Batch) (train.Output[float32], layer.Matrix) {
	layer.Resize(&r.inputs[0], len(batch), r.network.sizes[0])
	for i, sample := range batch {
		row := layer.Row(r.inputs[0], i)
		for j, pixel := range sample.Pixels {
			row[j] = float32(pixel) / r.network.maxPixel
		}
	}
	y := r.layers[0].Forward(r.inputs[0])
	for i := 1; i < len(r.layers); i++ {
		for j, v := range y.Data {
			y.Data[j] = max(v, 0)
		}
		r.inputs[i] = y
		y = r.layers[i].Forward(y)
	}
	return layer.CrossEntropy(y, func(i int) int { return batch[i].Label }), y
}
