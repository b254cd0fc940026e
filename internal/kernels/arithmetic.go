package kernels

import (
	"math"
	"unsafe"
)

// The Go loops that move and scale gradients. Those that every micro-batch runs
// are unrolled, which the compiler does not do.

// eights cuts xs into arrays, which can be indexed without bounds checks.
func eights[A Float](xs []A) (whole [][8]A, rest []A) {
	n := len(xs) / 8
	if n > 0 {
		whole = unsafe.Slice((*[8]A)(xs), n)
	}
	return whole, xs[8*n:]
}

func copyGo[A Float](src, dst []A, scale A) {
	if scale == 1 {
		copy(dst, src)
		return
	}
	dst = dst[:len(src)]
	for i, x := range src {
		dst[i] = x * scale
	}
}

func addGo[A Float](src, dst []A, scale A) {
	from, src := eights(src)
	to, dst := eights(dst)
	to, dst = to[:len(from)], dst[:len(src)]
	for i := range from {
		s, d := &from[i], &to[i]
		d[0] += A(s[0] * scale)
		d[1] += A(s[1] * scale)
		d[2] += A(s[2] * scale)
		d[3] += A(s[3] * scale)
		d[4] += A(s[4] * scale)
		d[5] += A(s[5] * scale)
		d[6] += A(s[6] * scale)
		d[7] += A(s[7] * scale)
	}
	for i, x := range src {
		dst[i] += A(x * scale)
	}
}

// gradient applies the pending scale.
func (op *Op[A]) gradient(x A) A {
	if x = A(x * op.K[KScale]); op.has(Boosted) {
		return A(x * op.K[KBoost])
	}
	return x
}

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
