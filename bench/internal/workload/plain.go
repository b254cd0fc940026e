package workload

import "math"

// Plain does the jobs with the loops that a careful Go programmer would write
// by hand: no allocation, no bounds check in a loop, constants worked out once
// a step, and the mean and the clip folded into the update. It does not unroll.
type Plain struct {
	Outcome

	sum     [][]float32
	batches Batches[float32]
	steps   int
}

// NewPlain starts from the set's initial weights.
func NewPlain(s Set, batches Batches[float32]) *Plain {
	return &Plain{
		Outcome: Outcome{Weights: Weights[float32](s), ExpAvg: Zeros[float32](s), ExpAvgSq: Zeros[float32](s)},
		sum:     Zeros[float32](s),
		batches: batches,
	}
}

// NewPlainAdder returns the Adder with the plain loop.
func NewPlainAdder(s Set, batches Batches[float32]) *Adder { return NewAdder(s, batches, addTo) }

// Step applies the first micro-batch as it is.
func (p *Plain) Step() { p.adamW(p.batches[0], 1) }

// Window averages the micro-batches, clips and steps.
func (p *Plain) Window() {
	for i, g := range p.batches[0] {
		copy(p.sum[i], g)
	}
	for _, batch := range p.batches[1:] {
		for i, g := range batch {
			addTo(p.sum[i], g)
		}
	}
	squares := 0.0
	for _, sum := range p.sum {
		squares += sumOfSquares(sum)
	}
	scale := 1.0 / MicroBatches
	if norm := scale * math.Sqrt(squares); norm > MaxNorm {
		scale *= MaxNorm / norm
	}
	p.adamW(p.sum, float32(scale))
}

func (p *Plain) adamW(gradients [][]float32, scale float32) {
	p.steps++
	rate := float32(LearningRate / (1 - math.Pow(Beta1, float64(p.steps))))
	unbias := float32(1 / math.Sqrt(1-math.Pow(Beta2, float64(p.steps))))
	for i, g := range gradients {
		adamWTensor(p.Weights[i], p.ExpAvg[i], p.ExpAvgSq[i], g, scale, rate, unbias)
	}
}

func adamWTensor(w, m, v, gradient []float32, scale, rate, unbias float32) {
	w, m, v = w[:len(gradient)], m[:len(gradient)], v[:len(gradient)]
	for i, g := range gradient {
		g *= scale
		mean := Beta1*m[i] + (1-Beta1)*g
		square := Beta2*v[i] + (1-Beta2)*g*g
		m[i], v[i] = mean, square
		w[i] = (1-LearningRate*WeightDecay)*w[i] - rate*mean/(float32(math.Sqrt(float64(square)))*unbias+Eps)
	}
}

func addTo(dst, src []float32) {
	src = src[:len(dst)]
	for i := range dst {
		dst[i] += src[i]
	}
}

func sumOfSquares(values []float32) float64 {
	sum := 0.0
	for _, x := range values {
		sum += float64(x) * float64(x)
	}
	return sum
}
