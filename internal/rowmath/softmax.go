package rowmath

import (
	"math"

	"github.com/gradfold/gradfold/internal/exact"
)

// peakOf returns the largest element, passing over NaN. If that is -Inf it
// returns 0, so that subtracting it makes no NaN. It never returns −0, since the
// instruction sets may differ in which zero they find.
func peakOf(x vector) float64 {
	peak := runPeak(x)
	if peak == 0 || math.IsInf(peak, -1) {
		return 0
	}
	return peak
}

// Softmax sets dst to the softmax of scale·x, for a scale above 0. An element of
// -Inf gives exactly 0, also in a row that has nothing else. NaN or +Inf makes the whole row NaN.
func Softmax[A Float](dst, x []A, scale A) { softmax(vec(dst), vec(x), float64(scale)) }

func softmax(dst, x vector, scale float64) {
	sum := runExponentials(dst, x, peakOf(x), scale*math.Log2E)
	if sum != 0 {
		runScaleFlushed(dst, 1/sum, sum*x.minNormal())
	}
}

// SoftmaxBackward sets dx = scale·y·(dy − Σ dy·y), from the output y of Softmax.
func SoftmaxBackward[A Float](dx, dy, y []A, scale A) {
	runSoftmaxBackward(vec(dx), vec(dy), vec(y), runSoftmaxDot(vec(dx), vec(dy), vec(y)), float64(scale))
}

// LogSumExp returns the largest element, and ln Σ exp(x − peak). For a row that
// is empty or all -Inf it returns 0 and -Inf.
func LogSumExp[A Float](x []A) (peak A, logSum float64) {
	widePeak, logSum := logSumExp(vec(x))
	return A(widePeak), logSum
}

func logSumExp(x vector) (peak, logSum float64) {
	peak = peakOf(x)
	return peak, exact.Log(runSumOfExponentials(x, peak))
}

// LogSoftmax sets dst = x − ln Σ eˣ. A row that is all -Inf stays so.
func LogSoftmax[A Float](dst, x []A) { logSoftmax(vec(dst), vec(x)) }

func logSoftmax(dst, x vector) {
	peak, logSum := logSumExp(x)
	if math.IsInf(logSum, -1) {
		logSum = 0
	}
	runLogSoftmax(dst, x, peak, logSum)
}

// LogSoftmaxBackward sets dx = dy − exp(y)·Σ dy, from the output y of LogSoftmax.
func LogSoftmaxBackward[A Float](dx, dy, y []A) {
	runLogSoftmaxBackward(vec(dx), vec(dy), vec(y), runSum(vec(dy)))
}

// ScaledExp sets dst = factor·exp(x − peak) + offset, which is the gradient of a
// cross-entropy. No x may be more than 80 above peak.
func ScaledExp[A Float](dst, x []A, peak, factor, offset A) {
	scaledExp(vec(dst), vec(x), float64(peak), float64(factor), float64(offset))
}

func scaledExp(dst, x vector, peak, factor, offset float64) {
	// The floor is at most 1, so that it stays finite and an infinite x is not hidden.
	floor := min(1, x.minNormal()/math.Abs(factor))
	runScaledExp(dst, x, peak, factor, offset, floor)
}

// BinaryCrossEntropy sets dst = −t·ln σ(x) − (1 − t)·ln(1 − σ(x)), for logits x
// and targets t. It is 0 for an infinite logit that agrees with its target.
func BinaryCrossEntropy[A Float](dst, logits, targets []A) {
	runBinaryCrossEntropy(vec(dst), vec(logits), vec(targets))
}

// BinaryCrossEntropyBackward sets dLogits = dy·(σ(logits) − targets).
func BinaryCrossEntropyBackward[A Float](dLogits, dy, logits, targets []A) {
	runBinaryCrossEntropyBackward(vec(dLogits), vec(dy), vec(logits), vec(targets))
}
