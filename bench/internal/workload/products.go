package workload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/matrix"
	"github.com/gradfold/gradfold/opt"
)

// Product is the shape of C = A·B, where A is M × K and B is K × N. A transposed
// factor is stored the other way round.
type Product struct {
	M, K, N                int
	TransposeA, TransposeB bool
}

func (p Product) String() string {
	return fmt.Sprintf("%d × %d × %d", p.M, p.K, p.N) + map[bool]string{true: ", Aᵀ"}[p.TransposeA] + map[bool]string{true: ", Bᵀ"}[p.TransposeB]
}

// Factor returns n multiples of 1/64 between -1 and 1. Sums of up to 4,096 of
// their products are exact in float32, in any order.
func Factor[A grad.Float](n int, seed uint64) []A {
	values := mem.Aligned[A](n)
	fill(values, rand.NewPCG(seed, uint64(n)))
	for i, v := range values {
		values[i] = A(math.Round(float64(v)*64) / 64)
	}
	return values
}

// Mul returns the call that computes the product into c.
func Mul[A grad.Float](p Product, c, a, b []A) func() error {
	view := func(data []A, rows, cols int, transposed bool) matrix.View[A] {
		if transposed {
			return matrix.Of(data, cols, rows).T()
		}
		return matrix.Of(data, rows, cols)
	}
	dst, left, right := matrix.Of(c, p.M, p.N), view(a, p.M, p.K, p.TransposeA), view(b, p.K, p.N, p.TransposeB)
	return func() error { return matrix.Mul(dst, left, right) }
}

// LayerSamples is the samples in each micro-batch of [Layers].
const LayerSamples = 8

// Layers holds what a backward pass through square linear layers knows: for each
// micro-batch and layer, the input x and the gradient dy of the output.
type Layers struct {
	Set   Set
	X, DY Batches[float32] // LayerSamples × width
}

// LayerSet returns the weights of count layers.
func LayerSet(count, width int) Set {
	return Set{"layers", slices.Repeat([][]int{{width, width}}, count)}
}

// NewLayers draws the inputs for a set from [LayerSet].
func NewLayers(s Set) *Layers {
	l := &Layers{Set: s}
	for k := range MicroBatches {
		for i, shape := range s.Shapes {
			seed := uint64(2 * (i*MicroBatches + k))
			l.X[k] = append(l.X[k], Factor[float32](LayerSamples*shape[0], seed))
			l.DY[k] = append(l.DY[k], Factor[float32](LayerSamples*shape[1], seed+1))
		}
	}
	return l
}

// NewWindow returns the job that computes a window's weight gradients, xᵀ·dy,
// averages them over its samples, clips and steps.
func (l *Layers) NewWindow(cfg opt.AdamWConfig) (*Job[float32], error) {
	ps, err := NewParams(l.Set, Weights[float32](l.Set))
	if err != nil {
		return nil, err
	}
	var w window[float32]
	for k := range w {
		for p := range ps.All() {
			i, shape := p.Index(), p.Shape()
			x, dy := matrix.Of(l.X[k][i], LayerSamples, shape[0]), matrix.Of(l.DY[k][i], LayerSamples, shape[1])
			w[k] = append(w[k], p.Product(x.T(), dy))
		}
	}
	return windowJob(ps, grad.Config{Mode: grad.MeanOfSums, MaxNorm: MaxNorm}, cfg, inTurn(LayerSamples, w))
}
