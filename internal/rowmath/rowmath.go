// Package rowmath holds the arithmetic of a network's layers, one row at a time.
package rowmath

import (
	"math"

	"github.com/gradfold/gradfold/internal/exact"
	"github.com/gradfold/gradfold/internal/kernels"
)

type Float = kernels.Float
type Moments[A Float] = [3]A

func map1[A Float](dst, x []A, f func(x float64) float64) {
	for i := range dst {
		dst[i] = A(f(float64(x[i])))
	}
}
func map2[A Float](dst, a, b []A, f func(a, b float64) float64) {
	for i := range dst {
		dst[i] = A(f(float64(a[i]), float64(b[i])))
	}
}
func sigmoid(x float64) float64   { return 1 / (1 + exact.Exp(-x)) }
func silu(x float64) float64      { return x * sigmoid(x) }
func siluSlope(x float64) float64 { return sigmoid(x) * (1 + x*sigmoid(-x)) }
func cubic(x float64) float64     { return 1.5957691216057308 * x * (1 + 0.044715*x*x) }

func Add[A Float](dst, a, b []A)     { map2(dst, a, b, func(a, b float64) float64 { return a + b }) }
func Sub[A Float](dst, a, b []A)     { map2(dst, a, b, func(a, b float64) float64 { return a - b }) }
func Mul[A Float](dst, a, b []A)     { map2(dst, a, b, func(a, b float64) float64 { return a * b }) }
func Div[A Float](dst, a, b []A)     { map2(dst, a, b, func(a, b float64) float64 { return a / b }) }
func Max[A Float](dst, a, b []A)     { map2(dst, a, b, func(a, b float64) float64 { return max(a, b) }) }
func Shift[A Float](dst, x []A, c A) { map1(dst, x, func(x float64) float64 { return x + float64(c) }) }
func Scale[A Float](dst, x []A, c A) { map1(dst, x, func(x float64) float64 { return x * float64(c) }) }
func DivBy[A Float](dst, x []A, c A) { map1(dst, x, func(x float64) float64 { return x / float64(c) }) }
func Sum[A Float](x []A) (s float64) {
	for _, v := range x {
		s += float64(v)
	}
	return s
}
func Dot[A Float](a, b []A) (s float64) {
	for i := range a {
		s += float64(a[i] * b[i])
	}
	return s
}
func ReLU[A Float](dst, x []A) { map1(dst, x, func(x float64) float64 { return max(x, 0) }) }
func GELU[A Float](dst, x []A) {
	map1(dst, x, func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 })
}
func GELUTanh[A Float](dst, x []A) {
	map1(dst, x, func(x float64) float64 { return x * sigmoid(cubic(x)) })
}
func SiLU[A Float](dst, x []A)    { map1(dst, x, silu) }
func Sigmoid[A Float](dst, x []A) { map1(dst, x, sigmoid) }
func Tanh[A Float](dst, x []A)    { map1(dst, x, math.Tanh) }
func Exp[A Float](dst, x []A)     { map1(dst, x, exact.Exp) }
func Log[A Float](dst, x []A)     { map1(dst, x, exact.Log) }
func Sqrt[A Float](dst, x []A)    { map1(dst, x, math.Sqrt) }
func ReLUBackward[A Float](dx, dy, x []A) {
	map2(dx, dy, x, func(d, x float64) float64 {
		if x <= 0 {
			return 0
		}
		return d
	})
}
func GELUBackward[A Float](dx, dy, x []A) {
	map2(dx, dy, x, func(d, x float64) float64 {
		return d * (math.Erfc(-x/math.Sqrt2)/2 + x*exact.Exp(-x*x/2)/(math.Sqrt2*math.SqrtPi))
	})
}
func GELUTanhBackward[A Float](dx, dy, x []A) {
	map2(dx, dy, x, func(d, x float64) float64 {
		return d * sigmoid(cubic(x)) * (1 + x*sigmoid(-cubic(x))*1.5957691216057308*(1+3*0.044715*x*x))
	})
}
func SiLUBackward[A Float](dx, dy, x []A) {
	map2(dx, dy, x, func(d, x float64) float64 { return d * siluSlope(x) })
}
func SigmoidBackward[A Float](dx, dy, y []A) {
	map2(dx, dy, y, func(d, y float64) float64 { return d * y * (1 - y) })
}
func TanhBackward[A Float](dx, dy, y []A) {
	map2(dx, dy, y, func(d, y float64) float64 { return d * (1 - y*y) })
}
func SqrtBackward[A Float](dx, dy, y []A) {
	map2(dx, dy, y, func(d, y float64) float64 { return d / (2 * y) })
}
func SwiGLU[A Float](dst, gate, up []A) {
	map2(dst, gate, up, func(g, u float64) float64 { return float64(A(silu(g))) * u })
}
func SwiGLUBackward[A Float](dGate, dUp, dy, gate, up []A) {
	for i, d := range dy {
		g := float64(gate[i])
		dGate[i], dUp[i] = d*up[i]*A(siluSlope(g)), d*A(silu(g))
	}
}
func peakOf[A Float](x []A) A {
	peak := A(math.Inf(-1))
	for _, v := range x {
		peak = max(peak, v)
	}
	if math.IsInf(float64(peak), -1) {
		return 0
	}
	return peak
}
func Softmax[A Float](dst, x []A, scale A) {
	peak := float64(peakOf(x))
	map1(dst, x, func(x float64) float64 { return exact.Exp((x - peak) * float64(scale)) })
	if sum := Sum(dst); sum != 0 {
		DivBy(dst, dst, A(sum))
	}
}
func SoftmaxBackward[A Float](dx, dy, y []A, scale A) {
	dot := Dot(dy, y)
	map2(dx, dy, y, func(d, y float64) float64 { return float64(scale) * y * (d - dot) })
}
func LogSumExp[A Float](x []A) (peak A, logSum float64) {
	peak = peakOf(x)
	for _, v := range x {
		logSum += exact.Exp(float64(v) - float64(peak))
	}
	return peak, exact.Log(logSum)
}
func LogSoftmax[A Float](dst, x []A) {
	peak, logSum := LogSumExp(x)
	map1(dst, x, func(x float64) float64 { return x - float64(peak) - max(logSum, 0) })
}
func LogSoftmaxBackward[A Float](dx, dy, y []A) {
	sum := Sum(dy)
	map2(dx, dy, y, func(d, y float64) float64 { return d - exact.Exp(y)*sum })
}
func ScaledExp[A Float](dst, x []A, peak, factor, offset A) {
	map1(dst, x, func(x float64) float64 { return float64(factor)*exact.Exp(x-float64(peak)) + float64(offset) })
}
func BinaryCrossEntropy[A Float](dst, logits, targets []A) {
	map2(dst, logits, targets, func(x, t float64) float64 {
		if x >= 0 {
			t = 1 - t
		}
		loss := math.Log1p(exact.Exp(-math.Abs(x)))
		if t != 0 {
			loss += t * math.Abs(x)
		}
		return loss
	})
}
func BinaryCrossEntropyBackward[A Float](dLogits, dy, logits, targets []A) {
	for i, d := range dy {
		dLogits[i] = d * (A(sigmoid(float64(logits[i]))) - targets[i])
	}
}
func normalize[A Float](dst, x, gain, bias []A, mean, eps float64) Moments[A] {
	squares := 0.0
	for _, v := range x {
		squares += (float64(v) - mean) * (float64(v) - mean)
	}
	m := Moments[A]{A(mean), A(mean - float64(A(mean))), A(1 / math.Sqrt(squares/float64(len(x))+eps))}
	for i, v := range x {
		v = (v - m[0] - m[1]) * m[2]
		if gain != nil {
			v *= gain[i]
		}
		if bias != nil {
			v += bias[i]
		}
		dst[i] = v
	}
	return m
}
func LayerNorm[A Float](dst, x, gain, bias []A, eps float64) Moments[A] {
	return normalize(dst, x, gain, bias, Sum(x)/float64(len(x)), eps)
}
func RMSNorm[A Float](dst, x, gain []A, eps float64) Moments[A] {
	return normalize(dst, x, gain, nil, 0, eps)
}
func normBackward[A Float](dx, dGain, dy, x, gain []A, m Moments[A], centered A) {
	at := func(i int) (g, unit A) {
		g = dy[i]
		if gain != nil {
			g *= gain[i]
		}
		return g, (x[i] - m[0] - m[1]) * m[2]
	}
	var sum, dot float64
	for i := range x {
		g, unit := at(i)
		sum, dot = sum+float64(g), dot+float64(g*unit)
	}
	n := float64(len(x))
	for i := range x {
		g, unit := at(i)
		if dGain != nil {
			dGain[i] = dy[i] * unit
		}
		dx[i] = (g - centered*A(sum/n) - unit*A(dot/n)) * m[2]
	}
}
func LayerNormBackward[A Float](dx, dGain, dy, x, gain []A, m Moments[A]) {
	normBackward(dx, dGain, dy, x, gain, m, 1)
}
func RMSNormBackward[A Float](dx, dGain, dy, x, gain []A, m Moments[A]) {
	normBackward(dx, dGain, dy, x, gain, m, 0)
}
func Rotary[A Float](dst, x, cos, sin []A, inverse bool) {
	half := len(cos)
	for head := 0; head < len(x); head += 2 * half {
		for i, c := range cos {
			s, a, b := sin[i], x[head+i], x[head+half+i]
			if inverse {
				s = -s
			}
			dst[head+i], dst[head+half+i] = A(a*c)-A(b*s), A(b*c)+A(a*s)
		}
	}
}
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
func Dropout[A Float](dst, x []A, rate float64, key uint64, first uint32) {
	for i, v := range x {
		dst[i] = 0
		if float64(mix(mix(key)+uint64(first+uint32(i)))>>32) >= rate*0x1p32 {
			dst[i] = v * A(1/(1-rate))
		}
	}
}
