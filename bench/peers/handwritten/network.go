package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/exact"
	"github.com/gradfold/gradfold/matrix"
	"github.com/gradfold/gradfold/train"
)

var sizes = []int{784, 256, 128, 100, 10}

// linear is y = x·W + b, and the memory of its passes.
type linear struct {
	weight, bias grad.Param[float32, grad.Dyn]
	in, out      int
	x, y, dx     []float32
}

func (l *linear) w() matrix.View[float32] { return matrix.Of(l.weight.Data(), l.in, l.out) }

// network is linear layers with ReLUs between them.
type network struct {
	params grad.Params[float32]
	layers []linear
	shades [256]float32 // the input for each value of a pixel
	input  []float32
	grads  []grad.Grad[float32]
}

func newNetwork(seed uint64) (*network, error) {
	n, rng := new(network), rand.New(rand.NewPCG(seed, 0))
	for pixel := range n.shades {
		n.shades[pixel] = float32(pixel) / 255
	}
	for i, out := range sizes[1:] {
		in := sizes[i]
		values := make([]float32, in*out)
		for j := range values {
			values[j] = float32((2*rng.Float64() - 1) * math.Sqrt(6/float64(in)))
		}
		weight, weightErr := n.params.Add(fmt.Sprint("weight", i), values, in, out)
		bias, biasErr := n.params.Add(fmt.Sprint("bias", i), make([]float32, out))
		if err := errors.Join(weightErr, biasErr); err != nil {
			return nil, err
		}
		n.layers = append(n.layers, linear{weight: weight, bias: bias, in: in, out: out})
	}
	return n, nil
}

func resized(s []float32, n int) []float32 { return slices.Grow(s[:0], n)[:n] }

// ValidStep leaves the gradient of the summed loss in place of the logits.
func (n *network) ValidStep(_ context.Context, batch []sample) (train.Output[float32], error) {
	rows := len(batch)
	n.input = resized(n.input, rows*sizes[0])
	for i, s := range batch {
		n.shade(n.input[i*sizes[0]:], s.pixels)
	}
	x := n.input
	for i := range n.layers {
		if i > 0 {
			relu(x)
		}
		l := &n.layers[i]
		l.x, l.y = x, resized(l.y, rows*l.out)
		for row := range slices.Chunk(l.y, l.out) {
			copy(row, l.bias.Data())
		}
		if err := matrix.MulAdd(matrix.Of(l.y, rows, l.out), matrix.Of(x, rows, l.in), l.w()); err != nil {
			return train.Output[float32]{}, err
		}
		x = l.y
	}
	return crossEntropy(x, batch), nil
}

// TrainStep describes the weights' gradients, which the accumulator then computes.
func (n *network) TrainStep(ctx context.Context, batch []sample) (train.Output[float32], error) {
	out, err := n.ValidStep(ctx, batch)
	rows, upstream := len(batch), n.layers[len(n.layers)-1].y
	n.grads = n.grads[:0]
	for i := len(n.layers) - 1; i >= 0 && err == nil; i-- {
		l := &n.layers[i]
		dy := matrix.Of(upstream, rows, l.out)
		n.grads = append(n.grads, l.weight.Product(matrix.Of(l.x, rows, l.in).T(), dy), l.bias.ColumnSums(dy))
		if i > 0 {
			l.dx = resized(l.dx, rows*l.in)
			err = matrix.Mul(matrix.Of(l.dx, rows, l.in), dy, l.w().T())
			reluBackward(l.dx, l.x)
			upstream = l.dx
		}
	}
	out.Grads = n.grads
	return out, err
}

// shade turns pixels into inputs, four at a time.
func (n *network) shade(row []float32, pixels []byte) {
	for i := 0; i+4 <= len(pixels); i += 4 {
		to, from := row[i:i+4:i+4], pixels[i:i+4:i+4]
		to[0], to[1], to[2], to[3] = n.shades[from[0]], n.shades[from[1]], n.shades[from[2]], n.shades[from[3]]
	}
}

// About half of the units are off, at random. So both passes choose between
// integers, which compiles without a branch to mispredict. They are not inlined,
// as their loops would then keep the caller's variables in memory.

//go:noinline
func relu(y []float32) {
	for i, v := range y {
		bits := math.Float32bits(v)
		if bits-(1<<31) <= 0x7f800000 { // from −0 to −Inf
			bits = 0
		}
		y[i] = math.Float32frombits(bits)
	}
}

//go:noinline
func reluBackward(dy, y []float32) {
	dy = dy[:len(y)]
	for i, v := range y {
		bits := math.Float32bits(dy[i])
		if math.Float32bits(v) == 0 {
			bits = 0
		}
		dy[i] = math.Float32frombits(bits)
	}
}

// crossEntropy scores a batch, and overwrites the logits with softmax − one-hot.
func crossEntropy(logits []float32, batch []sample) train.Output[float32] {
	var loss, right float64
	classes := sizes[len(sizes)-1]
	for i, s := range batch {
		row := logits[i*classes:][:classes]
		top := slices.Max(row)
		if slices.Index(row, top) == s.label {
			right++
		}
		loss -= float64(row[s.label] - top)
		var sum float64
		for j, z := range row {
			row[j] = 0
			if z-top >= -40 { // anything less would fill the backward pass with subnormal numbers
				row[j] = exact.Exp32(z - top)
			}
			sum += float64(row[j])
		}
		loss += exact.Log(sum)
		for j := range row {
			row[j] = float32(row[j] * float32(1/sum))
		}
		row[s.label]--
	}
	n := float64(len(batch))
	return train.Output[float32]{Weight: n, Loss: loss / n, Metrics: map[string]float64{"accuracy": right / n}}
}
