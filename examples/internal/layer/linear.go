// Package layer holds the forward and backward passes that the examples' models
// share, on gonum's matrix products. A batch is a matrix with a row per sample.
package layer

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/gradfold/gradfold/grad"
)

// Linear is one replica of y = xW + b. Replicas share W and b. Each owns the
// matrices that it returns, and reuses them for the next batch.
type Linear struct {
	_            [0]func()
	weight, bias grad.Param[float32, grad.Dyn]
	x, y, dx, dw Matrix
	db           []float32
}

// DefineLinear adds name.weight and name.bias to ps, with He's initialization.
func DefineLinear(ps *grad.Params[float32], name string, in, out int, rng *rand.Rand) error {
	if _, err := ps.Add(name+".weight", Uniform(in*out, math.Sqrt(6/float64(in)), rng), in, out); err != nil {
		return err
	}
	_, err := ps.Add(name+".bias", make([]float32, out))
	return err
}

// Uniform returns n random values between −bound and bound.
func Uniform(n int, bound float64, rng *rand.Rand) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32((2*rng.Float64() - 1) * bound)
	}
	return values
}

// NewLinear returns a replica of the layer that DefineLinear added to ps, or to
// the set that ps is a copy of.
func NewLinear(ps *grad.Params[float32], name string) (*Linear, error) {
	weight, hasWeight := ps.Lookup(name + ".weight")
	bias, hasBias := ps.Lookup(name + ".bias")
	if !hasWeight || !hasBias {
		return nil, fmt.Errorf("%w: there is no layer %q", grad.ErrParam, name)
	}
	l := &Linear{weight: weight, bias: bias, db: make([]float32, len(bias.Data()))}
	Resize(&l.dw, weight.Shape()[0], weight.Shape()[1])
	return l, nil
}

// Forward returns xW + b. x must stay as it is until Backward.
func (l *Linear) Forward(x Matrix) Matrix {
	l.x = x
	Resize(&l.y, x.Rows, len(l.db))
	for row := range slices.Chunk(l.y.Data, l.y.Cols) {
		copy(row, l.bias.Data())
	}
	blas32.Gemm(blas.NoTrans, blas.NoTrans, 1, x, l.w(), 1, l.y)
	return l.y
}

// Backward appends to grads the gradients of W and b: xᵀ·dy, and the sum of
// dy's rows.
func (l *Linear) Backward(grads []grad.Grad[float32], dy Matrix) []grad.Grad[float32] {
	blas32.Gemm(blas.Trans, blas.NoTrans, 1, l.x, dy, 0, l.dw)
	clear(l.db)
	for row := range slices.Chunk(dy.Data, dy.Cols) {
		Axpy(1, row, l.db)
	}
	return append(grads, l.weight.Dense(l.dw.Data), l.bias.Dense(l.db))
}

// InputGrad returns the gradient of x, dy·Wᵀ. It is apart from Backward because
// a first layer has no use for it.
func (l *Linear) InputGrad(dy Matrix) Matrix {
	Resize(&l.dx, dy.Rows, l.dw.Rows)
	blas32.Gemm(blas.NoTrans, blas.Trans, 1, dy, l.w(), 0, l.dx)
	return l.dx
}

// w views the weights as a matrix, which has the shape of their gradient.
func (l *Linear) w() Matrix {
	w := l.dw
	w.Data = l.weight.Data()
	return w
}
