package layer

import (
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/exact"
	"github.com/gradfold/gradfold/train"
)

// Accuracy names the metric that CrossEntropy reports.
const Accuracy = "accuracy"

// CrossEntropy scores a batch, whose row i should pick class label(i). It
// returns the mean loss, the accuracy and the weight, and overwrites the logits
// with the gradient that an accumulator expects in the given mode: softmax −
// one-hot, divided by the rows only under grad.Mean.
func CrossEntropy(logits Matrix, label func(i int) int, mode grad.Mode) train.Output[float32] {
	var loss, right float64
	n, scale := float64(logits.Rows), 1.0
	if mode == grad.Mean {
		scale = 1 / n
	}
	for i := range logits.Rows {
		row, class := Row(logits, i), label(i)
		top := slices.Max(row) // subtracted, so that no exponential overflows
		if slices.Index(row, top) == class {
			right++
		}
		loss -= float64(row[class] - top)
		var sum float64
		for j, z := range row {
			row[j] = expOrZero(z - top)
			sum += float64(row[j])
		}
		loss += exact.Log(sum)
		for j := range row {
			row[j] = float32(row[j] * float32(scale/sum))
		}
		row[class] -= float32(scale)
	}
	return train.Output[float32]{Weight: n, Loss: loss / n, Metrics: map[string]float64{Accuracy: right / n}}
}

// expOrZero drops probabilities below 1e-17. They change no sum, and would fill
// the backward pass with subnormal numbers, which many CPUs are slow at.
func expOrZero(z float32) float32 {
	if z < -40 {
		return 0
	}
	return exact.Exp32(z)
}
