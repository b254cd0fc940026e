package nn

import (
	"math"

	"golang.org/x/exp/constraints"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/exact"
	"github.com/gradfold/gradfold/internal/rowmath"
)

// Ignore is a target that counts for nothing, whatever its row of logits holds.
const Ignore = -100

// CrossEntropy has a term for each row of logits: −log of the softmax at the
// row's target. Weight counts the targets that are not [Ignore]. A logit of −Inf
// rules its class out, and makes the term infinite only if that is the target.
func CrossEntropy[A Float, I constraints.Integer](logits Value[A], targets []I) Loss[A] {
	return SmoothedCrossEntropy(logits, targets, 0)
}

// SmoothedCrossEntropy is [CrossEntropy] with label smoothing. It spreads that
// share of each target, from 0 to 1, evenly over the classes that are not ruled out.
func SmoothedCrossEntropy[A Float, I constraints.Integer](logits Value[A], targets []I, smoothing float64) Loss[A] {
	t, x := operand(logits)
	if x == nil {
		return Loss[A]{Terms: t.nothing()}
	}
	if !(smoothing >= 0 && smoothing <= 1) {
		t.fail(grad.ErrConfig, "the smoothing must be from 0 to 1, got %v", smoothing)
	}
	index, counted := holdTargets(t, targets, x)
	if t.err != nil {
		return Loss[A]{Terms: t.nothing()}
	}
	n := t.result(crossEntropy[A]{}, x.rows, 1, x)
	n.index, n.number, n.saved = index, smoothing, t.hold(x.rows, len(normalizer[A]{}))
	return Loss[A]{Terms: n.compute(crossEntropy[A]{}, x.cols), Weight: float64(counted)}
}

// holdTargets copies a class for each row of logits to the tape, and counts those
// that are not ignored. It reads only the shape of logits.
func holdTargets[A Float, I constraints.Integer](t *Tape[A], targets []I, logits *node[A]) (held []int, counted int) {
	if len(targets) != logits.rows {
		t.fail(grad.ErrShape, "logits of %s need a target for each row, got %d", logits.shape(), len(targets))
	}
	held = holdIndex(t, targets, logits, true)
	for _, target := range held {
		if target != Ignore {
			counted++
		}
	}
	return held, counted
}

// normalizer is a peak and a factor that give a row's softmax: factor·exp(x − peak).
type normalizer[A Float] [2]A

// rowLoss returns the cross-entropy of one row.
func rowLoss[A Float](logits []A, target int, smoothing float64) (A, normalizer[A]) {
	peak, logSum := rowmath.LogSumExp(logits)
	if math.IsInf(logSum, -1) {
		return A(math.Inf(1)), normalizer[A]{} // Every class is ruled out.
	}
	expected := float64(logits[target]) // the mean logit under the smoothed target
	if smoothing > 0 {
		sum, classes := possible(logits)
		spread := float64(smoothing * sum / float64(classes))
		if smoothing < 1 {
			spread += float64((1 - smoothing) * expected)
		}
		expected = spread
	}
	return A(float64(peak) - expected + logSum), normalizer[A]{peak, A(exact.Exp(-logSum))}
}

// possible returns the sum and the number of the logits that are not −Inf.
func possible[A Float](logits []A) (sum float64, classes int) {
	if all := rowmath.Sum(logits); !math.IsInf(all, -1) {
		return all, len(logits)
	}
	for _, x := range logits {
		if !math.IsInf(float64(x), -1) {
			sum, classes = sum+float64(x), classes+1
		}
	}
	return sum, classes
}

// deriveRowLoss computes dy·(softmax − the smoothed target). Without smoothing, dx may be logits.
func deriveRowLoss[A Float](dx, logits []A, target int, smoothing float64, by normalizer[A], dy A) {
	classes, spread := len(logits), A(0)
	if smoothing > 0 {
		_, classes = possible(logits)
		spread = A(float64(dy) * smoothing / float64(max(1, classes)))
	}
	rowmath.ScaledExp(dx, logits, by[0], dy*by[1], -spread)
	for i := 0; classes < len(logits) && i < len(logits); i++ {
		if math.IsInf(float64(logits[i]), -1) {
			dx[i] = 0
		}
	}
	dx[target] -= A(float64(dy) * (1 - smoothing))
}

type crossEntropy[A Float] struct{}

func (crossEntropy[A]) Forward(n *node[A], first, end int) {
	for i := first; i < end; i++ {
		n.data[i] = 0
		if target := n.index[i]; target != Ignore {
			n.data[i], *(*normalizer[A])(n.saved.row(i)) = rowLoss(n.in[0].row(i), target, n.number)
		}
	}
}

func (op crossEntropy[A]) Backward(t *Tape[A], n *node[A]) { deriveRows(t, op, n, n.in[0].cols, false) }

func (crossEntropy[A]) Derive(n *node[A], d *derivatives[A], first, end int) {
	for i := first; i < end; i++ {
		if target := n.index[i]; target == Ignore {
			clear(d[0].row(i))
		} else {
			deriveRowLoss(d[0].row(i), n.in[0].row(i), target, n.number, normalizer[A](n.saved.row(i)), n.grad.data[i])
		}
	}
}

// Argmax returns the column of the first largest element in a row of x, or of
// the first NaN. After a mistake it returns -1.
func Argmax[A Float](x Value[A], row int) int {
	t, in := operand(x)
	if in == nil {
		return -1
	}
	if row < 0 || row >= in.rows || in.cols == 0 {
		t.fail(grad.ErrShape, "%s has no element in a row %d", in.shape(), row)
		return -1
	}
	return argmax(in.row(row))
}

func argmax[A Float](row []A) (best int) {
	for i, x := range row {
		if math.IsNaN(float64(x)) {
			return i
		}
		if x > row[best] {
			best = i
		}
	}
	return best
}

// Accuracy returns the share of the rows whose largest logit is their target's,
// and the number of targets that are not [Ignore]. A row with a NaN is wrong.
// The two results are what [Tape.Metric] takes.
func Accuracy[A Float, I constraints.Integer](logits Value[A], targets []I) (mean, weight float64) {
	t, x := operand(logits)
	if x == nil {
		return 0, 0
	}
	index, counted := holdTargets(t, targets, x)
	if t.err != nil || counted == 0 {
		return 0, 0
	}
	right := 0
	for i, target := range index {
		if target != Ignore && argmax(x.row(i)) == target && !math.IsNaN(float64(x.row(i)[target])) {
			right++
		}
	}
	return float64(right) / float64(counted), float64(counted)
}
