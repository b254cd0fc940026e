package model

import (
	"math"

	"github.com/gradfold/gradfold/examples/internal/layer"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/matrix"
)

type (
	param     = grad.Param[float32, grad.Dyn]
	gradients = []grad.Grad[float32]
)

// must panics on an error from a product. The model makes all the shapes itself,
// so only a bug or another model's weights can cause one.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// block is one layer of the transformer:
//
//	x += attention(norm(x)·qkv)·out
//	x += relu(norm(x)·up)²·down
//
// Each part keeps what its backward pass needs, and reuses its memory for the next batch.
type block struct {
	norm1, norm2       layerNorm
	qkv, out, up, down linear
	attention          attention
	activation         squaredReLU
}

// forward updates x in place.
func (b *block) forward(x layer.Matrix, lengths []int) {
	qkv := b.qkv.forward(b.norm1.forward(x))
	b.out.addTo(x, b.attention.forward(qkv, lengths))
	hidden := b.up.forward(b.norm2.forward(x))
	b.down.addTo(x, b.activation.forward(hidden))
}

// backward turns the gradient of the block's output into that of its input. It
// changes neither dy nor dMiddle, as the products in grads have yet to read them.
func (b *block) backward(grads *gradients, dy layer.Matrix, lengths []int) layer.Matrix {
	dHidden := b.activation.backward(b.down.backward(grads, dy))
	dMiddle := b.norm2.backward(b.up.backward(grads, dHidden), dy)

	dQKV := b.attention.backward(b.out.backward(grads, dMiddle), lengths)
	return b.norm1.backward(b.qkv.backward(grads, dQKV), dMiddle)
}

// linear is y = x·W, with no bias.
type linear struct {
	weight   param
	x, y, dx layer.Matrix
}

func (l *linear) forward(x layer.Matrix) layer.Matrix {
	l.x = x
	layer.Resize(&l.y, x.Rows, l.outputs())
	must(matrix.Mul(l.y.View(), x.View(), l.w()))
	return l.y
}

// addTo is forward for a layer that ends a residual branch: y += x·W.
func (l *linear) addTo(y, x layer.Matrix) {
	l.x = x
	must(matrix.MulAdd(y.View(), x.View(), l.w()))
}

// backward returns the gradient of x. That of W, xᵀ·dy, is only described here:
// the accumulator computes it later, straight into the window's sum.
func (l *linear) backward(grads *gradients, dy layer.Matrix) layer.Matrix {
	*grads = append(*grads, l.weight.Product(l.x.View().T(), dy.View()))
	layer.Resize(&l.dx, dy.Rows, l.x.Cols)
	must(matrix.Mul(l.dx.View(), dy.View(), l.w().T()))
	return l.dx
}

func (l *linear) outputs() int            { return len(l.weight.Data()) / l.x.Cols }
func (l *linear) w() matrix.View[float32] { return matrix.Of(l.weight.Data(), l.x.Cols, l.outputs()) }

// squaredReLU is y = max(x, 0)², which needs no exponential and has a continuous slope.
type squaredReLU struct{ x, y layer.Matrix }

func (s *squaredReLU) forward(x layer.Matrix) layer.Matrix {
	s.x = x
	layer.Resize(&s.y, x.Rows, x.Cols)
	y := s.y.Data[:len(x.Data)]
	for i, v := range x.Data {
		y[i] = v * positive(v)
	}
	return s.y
}

// backward overwrites dy with the gradient of x, and returns it.
func (s *squaredReLU) backward(dy layer.Matrix) layer.Matrix {
	d := dy.Data[:len(s.x.Data)]
	for i, v := range s.x.Data {
		d[i] *= 2 * positive(v)
	}
	return dy
}

// positive is max(v, 0) without a branch, which would be mispredicted half of the time.
func positive(v float32) float32 {
	bits := int32(math.Float32bits(v))
	return math.Float32frombits(uint32(bits &^ (bits >> 31)))
}

// layerNorm gives each row a mean of 0 and a variance of 1. It has no gain, as
// the matrix that follows it can learn one.
type layerNorm struct {
	y      layer.Matrix
	scales []float32 // 1/σ of each row
}

func (l *layerNorm) forward(x layer.Matrix) layer.Matrix {
	const eps = 1e-5
	layer.Resize(&l.y, x.Rows, x.Cols)
	l.scales = l.scales[:0]
	n := float32(x.Cols)
	for i := range x.Rows {
		row := layer.Row(x, i)
		mean := sum(row) / n
		variance := max(0, dot(row, row)/n-float32(mean*mean))
		scale := 1 / float32(math.Sqrt(float64(variance+eps)))
		y := layer.Row(l.y, i)[:len(row)]
		for j, v := range row {
			y[j] = (v - mean) * scale
		}
		l.scales = append(l.scales, scale)
	}
	return l.y
}

// backward overwrites dy with the gradient of x, and returns it. To that it adds
// the gradient that reaches x around the norm, on the residual path.
func (l *layerNorm) backward(dy, residual layer.Matrix) layer.Matrix {
	n := float32(dy.Cols)
	for i, scale := range l.scales {
		row := layer.Row(dy, i)
		y, around := layer.Row(l.y, i)[:len(row)], layer.Row(residual, i)[:len(row)]
		mean, along := sum(row)/n, dot(row, y)/n // the parts that normalizing takes out
		for j, d := range row {
			row[j] = around[j] + float32((d-mean-float32(along*y[j]))*scale)
		}
	}
	return dy
}

// sum adds four elements at a time, so that most additions need not wait for the one before.
func sum(x []float32) (total float32) {
	for ; len(x) >= 4; x = x[4:] {
		total += (x[0] + x[1]) + (x[2] + x[3])
	}
	for _, v := range x {
		total += v
	}
	return total
}

// dot is the sum of x[i]·y[i].
func dot(x, y []float32) (total float32) {
	i := 0
	for ; i+4 <= len(x); i += 4 {
		a, b := x[i:i+4:i+4], y[i:i+4:i+4]
		total += (float32(a[0]*b[0]) + float32(a[1]*b[1])) + (float32(a[2]*b[2]) + float32(a[3]*b[3]))
	}
	for ; i < len(x); i++ {
		total += float32(x[i] * y[i])
	}
	return total
}
