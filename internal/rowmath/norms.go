package rowmath

import "math"

// Moments is what a norm's backward pass needs to know of a row: its mean, as
// the sum of a high and a low part, and 1/√(variance + eps). With two parts,
// x − mean keeps its digits in a row that is far from zero.
type Moments[A Float] = [3]A

// LayerNorm sets dst = x̂·gain + bias, where x̂ = (x − mean)/√(variance + eps). Gain and bias may each be nil.
func LayerNorm[A Float](dst, x, gain, bias []A, eps float64) Moments[A] {
	meanHigh, meanLow, inverseStd := layerNorm(vec(dst), vec(x), vec(gain), vec(bias), eps)
	return Moments[A]{A(meanHigh), A(meanLow), A(inverseStd)}
}

func layerNorm(dst, x, gain, bias vector, eps float64) (meanHigh, meanLow, inverseStd float64) {
	sum, squares := runMoments(dst, x)
	mean, variance := meanAndVariance(sum, squares, x.len)
	meanHigh = x.round(mean)
	meanLow = mean - meanHigh
	// A variance that is small beside the squared mean has lost digits, or has overflowed.
	if !(float64(mean*mean) <= variance) {
		sum, squares = runMomentsAbout(x, meanHigh)
		meanLow, variance = meanAndVariance(sum, squares, x.len)
	}
	inverseStd = 1 / math.Sqrt(max(variance, 0)+eps)
	runLayerNorm(dst, x, gain, bias, meanHigh, meanLow, inverseStd)
	return meanHigh, meanLow, inverseStd
}

func meanAndVariance(sum, squares float64, n int) (mean, variance float64) {
	mean = sum / float64(n)
	return mean, squares/float64(n) - float64(mean*mean)
}

// LayerNormBackward gives the gradient dx of the input x of LayerNorm. If dGain
// is not nil it gets dy·x̂, whose sum over the rows is the gradient of the gain.
func LayerNormBackward[A Float](dx, dGain, dy, x, gain []A, m Moments[A]) {
	layerNormBackward(vec(dx), vec(dGain), vec(dy), vec(x), vec(gain), float64(m[0]), float64(m[1]), float64(m[2]))
}

func layerNormBackward(dx, dGain, dy, x, gain vector, meanHigh, meanLow, inverseStd float64) {
	products, gradients := runLayerNormSums(dx, dGain, dy, x, gain, meanHigh, meanLow, inverseStd)
	n := float64(x.len)
	runLayerNormBackward(dx, dGain, dy, x, gain, meanHigh, meanLow, inverseStd, products/n, gradients/n)
}

// RMSNorm sets dst = x̂·gain, where x̂ = x/√(mean(x²) + eps). Gain may be nil.
func RMSNorm[A Float](dst, x, gain []A, eps float64) Moments[A] {
	return Moments[A]{2: A(rmsNorm(vec(dst), vec(x), vec(gain), eps))}
}

func rmsNorm(dst, x, gain vector, eps float64) (inverseStd float64) {
	inverseStd = 1 / math.Sqrt(runSquares(dst, x)/float64(x.len)+eps)
	runRMSNorm(dst, x, gain, inverseStd)
	return inverseStd
}

// RMSNormBackward is to RMSNorm what LayerNormBackward is to LayerNorm.
func RMSNormBackward[A Float](dx, dGain, dy, x, gain []A, m Moments[A]) {
	rmsNormBackward(vec(dx), vec(dGain), vec(dy), vec(x), vec(gain), float64(m[2]))
}

func rmsNormBackward(dx, dGain, dy, x, gain vector, inverseStd float64) {
	products := runRMSNormSums(dx, dGain, dy, x, gain, inverseStd)
	runRMSNormBackward(dx, dGain, dy, x, gain, inverseStd, products/float64(x.len))
}
