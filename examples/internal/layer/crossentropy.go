package layer

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/train"
)

// Accuracy names the metric that CrossEntropy reports.
const Accuracy = "accuracy"

// CrossEntropy scores a batch, whose row i should pick class label(i). It
// returns the mean loss, the accuracy and the weight, and overwrites the logits
// with the gradient of that loss: (softmax − one-hot) / rows.
func CrossEntropy(logits Matrix, label func(i int) int) train.Output[float32] {
	var loss, right float64
	n := float64(logits.Rows)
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
		loss += math.Log(sum)
		for j := range row {
			row[j] *= float32(1 / (sum * n))
		}
		row[class] -= float32(1 / n)
	}
	return train.Output[float32]{Weight: n, Loss: loss / n, Metrics: map[string]float64{Accuracy: right / n}}
}

// expOrZero drops probabilities below 1e-17. They change no sum, and would fill
// the backward pass with subnormal numbers, which many CPUs are slow at.
func expOrZero(z float32) float32 {
	if z < -40 {
		return 0
	}
	return float32(math.Exp(float64(z)))
}
