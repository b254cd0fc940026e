package nn

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/gemm"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// MatMul returns a·b.
func MatMul[A Float](a, b Value[A]) Value[A] { return product(a, b, false, &AffineOptions[A]{}) }

// MatMulT returns a·bᵀ.
func MatMulT[A Float](a, b Value[A]) Value[A] { return product(a, b, true, &AffineOptions[A]{}) }

// AffineOptions is what [Affine] does beside its product. The zero value is nothing.
type AffineOptions[A Float] struct {
	_ [0]func()

	// Bias is one row, which is added to each.
	Bias Value[A]

	// Down·Upᵀ is added, as a low-rank adapter needs. Down has a row for each of
	// x, and Up one for each of the weight. Set both or neither.
	Down, Up Value[A]

	Activation Activation

	// Dropout is the rate of a [Dropout] after the activation.
	Dropout float64

	// Residual has the shape of the result, and is added last.
	Residual Value[A]
}

// Affine returns Dropout(activation(x·weightᵀ + Down·Upᵀ + Bias)) + Residual. It
// needs less time and memory than the separate operations, because it finishes
// each part of the product while that is in the cache. Without Down and Up, it has their bits.
func Affine[A Float](x, weight Value[A], o AffineOptions[A]) Value[A] {
	if o.Activation == NoActivation || o.Dropout == 0 && o.Residual.node == nil {
		return product(x, weight, true, &o)
	}
	// An activation's derivative may need its result, so that gets a value of its own.
	rate, residual := o.Dropout, o.Residual
	o.Dropout, o.Residual = 0, Value[A]{}
	y := Dropout(product(x, weight, true, &o), rate)
	if residual.node == nil {
		return y
	}
	t, sum, r := operands(y, residual)
	if sum != nil {
		checkResidual(t, r, sum.rows, sum.cols)
	}
	return Add(y, residual)
}

// The places of a product's inputs.
const (
	inputX = iota
	inputWeight
	inputBias
	inputDown
	inputUp
	inputResidual
)

func product[A Float](left, right Value[A], transposed bool, o *AffineOptions[A]) Value[A] {
	t, ok := begin(left, right)
	if !ok {
		return t.nothing()
	}
	x, w := t.unpacked(left.node), right.node
	depth, cols, side := w.rows, w.cols, "row"
	if transposed {
		depth, cols, side = w.cols, w.rows, "column"
	}
	if x.cols != depth {
		return t.fail(grad.ErrShape, "%s does not fit %s: the first needs a column for each %s of the second", x.shape(), w.shape(), side)
	}
	bias, down, up, residual := optionalOperand(t, o.Bias), optionalOperand(t, o.Down), optionalOperand(t, o.Up), optionalOperand(t, o.Residual)
	checkRow(t, "bias", bias, cols)
	checkLowRank(t, down, up, x.rows, cols)
	checkResidual(t, residual, x.rows, cols)
	checkRate(t, o.Dropout)
	if o.Activation > ActivationTanh {
		t.fail(grad.ErrConfig, "there is no Activation %d", o.Activation)
	}
	if t.err != nil || !t.reserve(x.rows, cols) {
		return t.nothing()
	}

	n := t.result(affine[A]{}, x.rows, cols, x, w, bias, down, up, residual)
	n.transposed, n.function, n.saved = transposed, o.Activation, n.buffer
	n.number, n.mask = drawMask(t, o.Dropout)
	if n.needsGrad && n.function.needsInput() {
		n.saved = t.hold(n.rows, n.cols)
	}
	var last gemm.Options
	if bias != nil || residual != nil || n.function != NoActivation || n.number > 0 {
		last.Finish = (*epilogue[A])(n)
	}
	if down == nil {
		multiplyBy(t, n.saved.view(), x.view(), w, transposed, last)
	} else {
		last.Add = true
		multiplyBy(t, n.saved.view(), x.view(), w, transposed, gemm.Options{})
		multiplyBy(t, n.saved.view(), down.view(), up, true, last)
	}
	return n.value()
}

func checkLowRank[A Float](t *Tape[A], down, up *node[A], rows, cols int) {
	switch {
	case down == nil && up == nil:
	case down == nil || up == nil:
		t.fail(grad.ErrConfig, "Down and Up must be set together")
	case down.rows != rows || up.rows != cols || down.cols != up.cols:
		t.fail(grad.ErrShape, "Down·Upᵀ must be %d × %d, but Down is %s and Up is %s", rows, cols, down.shape(), up.shape())
	}
}

func checkResidual[A Float](t *Tape[A], residual *node[A], rows, cols int) {
	if residual != nil && (residual.rows != rows || residual.cols != cols) {
		t.fail(grad.ErrShape, "the residual must be %d × %d, got %s", rows, cols, residual.shape())
	}
}

// epilogue is the node of a product, as what finishes its parts. The product
// is in saved, which is the node's own data unless the activation's derivative needs it.
type epilogue[A Float] node[A]

// Finish applies the bias, the activation, dropout and the residual to a part of the product.
func (n *epilogue[A]) Finish(row, rows, col, cols int) {
	bias, residual := n.in[inputBias], n.in[inputResidual]
	for i := row; i < row+rows; i++ {
		start := i*n.cols + col
		x, y := n.saved.data[start:start+cols], n.data[start:start+cols]
		if bias != nil {
			rowmath.Add(x, x, bias.data[col:col+cols])
		}
		activate(n.function, y, x)
		if n.number > 0 {
			rowmath.Dropout(y, y, n.number, n.mask, uint32(start))
		}
		if residual != nil {
			rowmath.Add(y, y, residual.data[start:start+cols])
		}
	}
}

type affine[A Float] struct{}

func (op affine[A]) Backward(t *Tape[A], n *node[A]) {
	t.send(n.in[inputResidual], n.grad)
	g := n.grad
	if n.function != NoActivation || n.number > 0 {
		g = t.overwritable(n.grad)
		defer t.release(g)
		n.differentiate(op, derivatives[A]{g}, n.rows, n.cols)
	}
	t.send(n.in[inputBias], g)
	deriveProduct(t, n.in[inputX], n.in[inputWeight], n.transposed, g)
	if down := n.in[inputDown]; down != nil {
		deriveProduct(t, down, n.in[inputUp], true, g)
	}
}

// Derive takes the gradient back through the activation or through dropout. A node has only one of them.
func (affine[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	if n.number > 0 {
		dropout[A]{}.Derive(n, d, first, end)
	} else {
		deriveActivation(n.function, d[0].span(first, end), n.grad.span(first, end), n.saved.span(first, end), n.span(first, end))
	}
}

// deriveProduct passes on g, the gradient of x·w or of x·wᵀ.
func deriveProduct[A Float](t *Tape[A], x, w *node[A], transposed bool, g buffer[A]) {
	if w.frozen == nil {
		sendProduct(t, x, factor[A]{g, false}, factor[A]{w.buffer, !transposed})
	} else if x.wanted() {
		dx, add := t.writableGrad(x)
		multiplyBy(t, dx.view(), g.view(), w, !transposed, gemm.Options{Add: add})
	}
	if transposed {
		sendProduct(t, w, factor[A]{g, true}, factor[A]{x.buffer, false})
	} else {
		sendProduct(t, w, factor[A]{x.buffer, true}, factor[A]{g, false})
	}
}
