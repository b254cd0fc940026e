// Package layer holds the forward and backward passes that the examples' models
// share, on package matrix. A batch is a matrix with a row per sample, and no
// row's result depends on the other rows or on the processor.
package layer

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/matrix"
)

// Linear is one replica of y = xW + b. Replicas share W and b. Each owns the
// matrices that it returns, and reuses them for the next batch.
type Linear struct {
	_            [0]func()
	weight, bias grad.Param[float32, grad.Dyn]
	in, out      int
	x, y, dx     Matrix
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
	return &Linear{weight: weight, bias: bias, in: weight.Shape()[0], out: len(bias.Data())}, nil
}

// Forward returns xW + b. x must stay as it is until the gradients have been added.
func (l *Linear) Forward(x Matrix) (Matrix, error) {
	l.x = x
	Resize(&l.y, x.Rows, l.out)
	for row := range slices.Chunk(l.y.Data, l.out) {
		copy(row, l.bias.Data())
	}
	return l.y, matrix.MulAdd(l.y.View(), x.View(), l.w())
}

// Backward appends to grads the gradients of W and b: xᵀ·dy, and the sum of dy's
// rows. It computes nothing. The accumulator does that, straight into its sums,
// so dy too must stay as it is until then.
func (l *Linear) Backward(grads []grad.Grad[float32], dy Matrix) []grad.Grad[float32] {
	return append(grads, l.weight.Product(l.x.View().T(), dy.View()), l.bias.ColumnSums(dy.View()))
}

// InputGrad returns the gradient of x, dy·Wᵀ. It is apart from Backward because
// a first layer has no use for it.
func (l *Linear) InputGrad(dy Matrix) (Matrix, error) {
	Resize(&l.dx, dy.Rows, l.in)
	return l.dx, matrix.Mul(l.dx.View(), dy.View(), l.w().T())
}

func (l *Linear) w() matrix.View[float32] { return matrix.Of(l.weight.Data(), l.in, l.out) }
