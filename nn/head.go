package nn

import (
	"golang.org/x/exp/constraints"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/gemm"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rowmath"
)

const (
	// A head computes about bandBytes of logits at a time, but at least minBandRows
	// rows, since each band reads the whole weight.
	bandBytes   = 32 << 20
	minBandRows = 96
)

// LinearCrossEntropy is the [CrossEntropy] of x·weightᵀ + bias, where the bias may be
// the zero Value. It is for a head with many classes. It skips the rows whose
// target is [Ignore], and holds about 32 MiB of logits at a time.
//
// If the weight or the bias is trained, and the logits outgrow both that and half
// of the weight, the gradients of those two are added up on the tape, as under
// Recompute. Their last bits then depend on how a batch is split.
func LinearCrossEntropy[A Float, I constraints.Integer](x, weight, bias Value[A], targets []I) Loss[A] {
	t, ok := begin(x, weight)
	if !ok {
		return Loss[A]{Terms: t.nothing()}
	}
	var logits node[A]
	logits.rows, logits.cols = x.node.rows, weight.node.rows
	index, counted := holdTargets(t, targets, &logits)
	return Loss[A]{Terms: headLoss(t, x.node, weight.node, optionalOperand(t, bias), index, counted), Weight: float64(counted)}
}

func headLoss[A Float](t *Tape[A], x, w, bias *node[A], targets []int, counted int) Value[A] {
	if x.cols != w.cols {
		t.fail(grad.ErrShape, "%s does not fit the weight %s: the two need equally many columns", x.shape(), w.shape())
	}
	checkRow(t, "bias", bias, w.rows)
	if t.err != nil {
		return t.nothing()
	}
	// The head works on the rows that count. A row of zeros below their terms stands for the others.
	kept, places := holdInts(t, counted)[:0], holdInts(t, len(targets))
	for row, target := range targets {
		places[row] = counted
		if target != Ignore {
			places[row], targets[len(kept)] = len(kept), target
			kept = append(kept, row)
		}
	}
	rows := Gather(x.value(), kept)
	if t.err != nil {
		return t.nothing()
	}
	terms, zero := headTerms(t, rows.node, w, bias, targets[:counted]), t.result(nil, 1, 1)
	zero.data[0] = 0
	return Gather(Stack(terms, zero.value()), places)
}

// headTerms returns the cross-entropy of each row of x, none of which is ignored.
func headTerms[A Float](t *Tape[A], x, w, bias *node[A], targets []int) Value[A] {
	most := max(minBandRows, bandBytes/kernels.Size[A]()/max(1, w.rows))
	if x.rows <= max(most, w.cols/2) && (w.wanted() || bias.wanted()) {
		var b Value[A]
		if bias != nil {
			b = bias.value()
		}
		return CrossEntropy(Affine(x.value(), w.value(), AffineOptions[A]{Bias: b}), targets).Terms
	}
	n := t.result(head[A]{}, x.rows, 1, x, w, bias)
	n.index, n.offset = targets, kernels.CeilDiv(x.rows, max(1, kernels.CeilDiv(x.rows, most)))
	if x.needsGrad && !w.wanted() && !bias.wanted() {
		n.saved = t.hold(x.rows, x.cols)
	}
	head[A]{}.bands(t, n, false)
	return n.value()
}

// head is a linear layer and its cross-entropy, in bands of offset rows.
//
// If only x needs a gradient, the forward pass keeps in saved that of each row's
// term, which the backward pass only scales. Otherwise that computes the logits again.
type head[A Float] struct{}

// bands goes through the logits, for the forward or the backward pass.
func (op head[A]) bands(t *Tape[A], n *node[A], backward bool) {
	x, w, bias := n.in[0], n.in[1], n.in[2]
	whole := t.allocate(n.offset, w.rows)
	defer t.release(whole)
	for first := 0; first < n.rows; first += n.offset {
		end := min(first+n.offset, n.rows)
		logits, rows := whole.part(0, end-first), x.part(first, end)
		multiplyBy(t, logits.view(), rows.view(), w, true, gemm.Options{})
		n.band = headBand{first, backward}
		n.differentiate(op, derivatives[A]{logits}, logits.rows, logits.cols)
		if n.saved.data != nil {
			dx := n.saved.part(first, end)
			multiplyBy(t, dx.view(), logits.view(), w, false, gemm.Options{})
		}
		if !backward {
			continue
		}
		if x.needsGrad {
			all := t.addableGrad(x)
			dx := all.part(first, end)
			multiplyBy(t, dx.view(), logits.view(), w, false, gemm.Options{Add: true})
		}
		if w.wanted() {
			addProduct(t, w, factor[A]{logits, true}, factor[A]{rows, false})
		}
		if bias.wanted() {
			t.addColumnSums(bias, logits)
		}
	}
}

// headBand is the first row of the band that a head is at, and the pass that it is in.
type headBand struct {
	first    int
	backward bool
}

// Derive finds the terms of a band, and replaces its logits in d[0] by their gradient if that is needed.
func (head[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	for i := first; i < end; i++ {
		logits, row := d[0].row(i), n.band.first+i
		if bias := n.in[2]; bias != nil {
			rowmath.Add(logits, logits, bias.data)
		}
		term, by := rowLoss(logits, n.index[row], 0)
		if n.band.backward {
			deriveRowLoss(logits, logits, n.index[row], 0, by, n.grad.data[row])
			continue
		}
		n.data[row] = term
		if n.saved.data != nil {
			deriveRowLoss(logits, logits, n.index[row], 0, by, 1)
		}
	}
}

func (op head[A]) Backward(t *Tape[A], n *node[A]) {
	if n.saved.data == nil {
		op.bands(t, n, true)
		return
	}
	dx := t.allocate(n.saved.rows, n.saved.cols)
	for i, dy := range n.grad.data {
		rowmath.Scale(dx.row(i), n.saved.row(i), dy)
	}
	t.give(n.in[0], dx)
}
