package nn

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// Standardize gives each row the mean 0 and the variance 1. It is a layer norm without gain or bias.
func Standardize[A Float](x Value[A], eps float64) Value[A] {
	return LayerNormalize(x, Value[A]{}, Value[A]{}, eps)
}

// LayerNormalize returns (x − mean) / √(variance + eps) · gain + bias along each
// row. The gain and the bias are one row each, or the zero Value.
func LayerNormalize[A Float](x, gain, bias Value[A], eps float64) Value[A] {
	return applyNorm(layerNorm[A]{}, x, gain, bias, eps)
}

// RMSNormalize returns x / √(mean of x² + eps) · gain along each row. The gain is
// one row, or the zero Value.
func RMSNormalize[A Float](x, gain Value[A], eps float64) Value[A] {
	return applyNorm(rmsNorm[A]{}, x, gain, Value[A]{}, eps)
}

func applyNorm[A Float](op rowOperation[A], x, gain, bias Value[A], eps float64) Value[A] {
	t, in := operand(x)
	if in == nil {
		return t.nothing()
	}
	g, b := optionalOperand(t, gain), optionalOperand(t, bias)
	checkRow(t, "gain", g, in.cols)
	checkRow(t, "bias", b, in.cols)
	if !isAmount(eps) {
		t.fail(grad.ErrConfig, "eps must be finite and not negative, got %v", eps)
	}
	const moments = len(rowmath.Moments[float64]{})
	if t.err != nil || !t.reserve(in.rows, moments) {
		return t.nothing()
	}
	n := t.result(op, in.rows, in.cols, in, g, b)
	n.number, n.saved = eps, t.hold(in.rows, moments)
	return n.compute(op, n.cols)
}

// moments returns where a norm keeps what it has measured of a row.
func (n *node[A]) moments(i int) *rowmath.Moments[A] { return (*rowmath.Moments[A])(n.saved.row(i)) }

// deriveNorm is the backward pass of both norms. The gain's gradient is the sum of the rows of d[1].
func deriveNorm[A Float](t *Tape[A], op deriver[A], n *node[A]) {
	x, gain := n.in[0], n.in[1]
	t.send(n.in[2], n.grad)
	if !x.wanted() && !gain.wanted() {
		return
	}
	d := derivatives[A]{t.overwritable(n.grad)}
	if gain.wanted() {
		d[1] = t.allocate(n.rows, n.cols)
	}
	n.differentiate(op, d, n.rows, n.cols)
	t.give(x, d[0])
	t.give(gain, d[1])
}

type layerNorm[A Float] struct{}

func (layerNorm[A]) Forward(n *node[A], first, end int) {
	for i := first; i < end; i++ {
		*n.moments(i) = rowmath.LayerNorm(n.row(i), n.in[0].row(i), n.in[1].values(), n.in[2].values(), n.number)
	}
}

func (op layerNorm[A]) Backward(t *Tape[A], n *node[A]) { deriveNorm(t, op, n) }

func (layerNorm[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	for i := first; i < end; i++ {
		rowmath.LayerNormBackward(d[0].row(i), d[1].row(i), n.grad.row(i), n.in[0].row(i), n.in[1].values(), *n.moments(i))
	}
}

type rmsNorm[A Float] struct{}

func (rmsNorm[A]) Forward(n *node[A], first, end int) {
	for i := first; i < end; i++ {
		*n.moments(i) = rowmath.RMSNorm(n.row(i), n.in[0].row(i), n.in[1].values(), n.number)
	}
}

func (op rmsNorm[A]) Backward(t *Tape[A], n *node[A]) { deriveNorm(t, op, n) }

func (rmsNorm[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	for i := first; i < end; i++ {
		rowmath.RMSNormBackward(d[0].row(i), d[1].row(i), n.grad.row(i), n.in[0].row(i), n.in[1].values(), *n.moments(i))
	}
}
