package kernels

import "math"

// The Go loops that move and scale gradients. The two that every micro-batch
// runs are unrolled, which the compiler does not do.

func copyGo[A Float](src, dst []A, scale A) {
	for ; len(src) >= 4 && len(dst) >= 4; src, dst = src[4:], dst[4:] {
		dst[0], dst[1], dst[2], dst[3] = src[0]*scale, src[1]*scale, src[2]*scale, src[3]*scale
	}
	dst = dst[:len(src)]
	for i, x := range src {
		dst[i] = x * scale
	}
}

func addGo[A Float](src, dst []A, scale A) {
	for ; len(src) >= 4 && len(dst) >= 4; src, dst = src[4:], dst[4:] {
		dst[0] += A(src[0] * scale)
		dst[1] += A(src[1] * scale)
		dst[2] += A(src[2] * scale)
		dst[3] += A(src[3] * scale)
	}
	dst = dst[:len(src)]
	for i, x := range src {
		dst[i] += A(x * scale)
	}
}

// gradient applies the pending scale.
func (op *Op[A]) gradient(x A) A { return A(A(x*op.K[KScale]) * op.K[KBoost]) }

func scaleGo[A Float](op *Op[A], gs, dst, plus []A) {
	dst, plus = dst[:len(gs)], plus[:len(gs)]
	for i, g := range gs {
		g = op.gradient(g)
		if op.has(ScalePlus) {
			g += plus[i]
		}
		dst[i] = g
	}
}

func fillGo[A Float](dst []A, value A) {
	for i := range dst {
		dst[i] = value
	}
}

func peakGo[A Float](xs []A) (peak float64) {
	for _, x := range xs {
		if m := math.Abs(float64(x)); m > peak {
			peak = m
		}
	}
	return peak
}

// exponentGo returns the largest element with its sign and fraction cleared,
// which is infinite if any element is not finite.
func exponentGo[A Float](xs []A) float64 {
	if Size[A]() == 4 {
		var top uint32
		for _, x := range xs {
			top = max(top, math.Float32bits(float32(x))&(0xff<<23))
		}
		return float64(math.Float32frombits(top))
	}
	var top uint64
	for _, x := range xs {
		top = max(top, math.Float64bits(float64(x))&(0x7ff<<52))
	}
	return math.Float64frombits(top)
}
