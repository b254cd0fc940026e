package gemm

import (
	"math"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

// shapeGo calls four float32s or two float64s a vector.
var shapeGo = tileShape{rows: 4, vectors: 4, vectorBytes: 16}

// tilesGo is the micro-kernel in Go.
func tilesGo[A Float](t *tiles) {
	width := t.vectors * shapeGo.vectorBytes
	for panel := range t.panels {
		for i := range t.rows {
			for offset := 0; offset < width; offset += shapeGo.vectorBytes {
				a := unsafe.Add(t.a, i*t.aRow)
				b := unsafe.Add(t.b, panel*t.bPanel+offset)
				c := unsafe.Add(t.c, i*t.cRow+panel*width+offset)
				if kernels.Size[A]() == 4 {
					chains32(t, a, b, (*[4]float32)(c))
				} else {
					chains64(t, a, b, (*[2]float64)(c))
				}
			}
		}
	}
}

// chains64 runs the chains of one vector of C.
func chains64(t *tiles, a, b unsafe.Pointer, c *[2]float64) {
	var s0, s1 float64
	if t.add == 1 {
		s0, s1 = c[0], c[1]
	}
	for k := range t.depth {
		x, y := *(*float64)(unsafe.Add(a, k*t.aStep)), (*[2]float64)(unsafe.Add(b, k*t.bStep))
		s0, s1 = math.FMA(x, y[0], s0), math.FMA(x, y[1], s1)
	}
	c[0], c[1] = s0, s1
}

// chains32 runs the chains of one vector of C. It computes in float64, and falls
// back on fma32 for the rare step at which that could round wrongly.
func chains32(t *tiles, a, b unsafe.Pointer, c *[4]float32) {
	if t.add == 0 {
		*c = [4]float32{}
	}
	for k := range t.depth {
		x, y := *(*float32)(unsafe.Add(a, k*t.aStep)), (*[4]float32)(unsafe.Add(b, k*t.bStep))
		wide := float64(x)
		s0 := float64(wide*float64(y[0])) + float64(c[0])
		s1 := float64(wide*float64(y[1])) + float64(c[1])
		s2 := float64(wide*float64(y[2])) + float64(c[2])
		s3 := float64(wide*float64(y[3])) + float64(c[3])
		if mayBeTie(s0) || mayBeTie(s1) || mayBeTie(s2) || mayBeTie(s3) {
			for j := range c {
				c[j] = fma32(x, y[j], c[j])
			}
		} else {
			c[0], c[1], c[2], c[3] = float32(s0), float32(s1), float32(s2), float32(s3)
		}
	}
}

// mayBeTie reports whether s is halfway between two float32s, or is among their
// subnormals, where the halfway points have other bits. Only there can a sum
// that was rounded to s round to another float32 than the exact sum does.
func mayBeTie(s float64) bool {
	const dropped, half = 1<<29 - 1, 1 << 28 // of the bits that a float32 lacks
	const minNormal = (1023 - 126) << 52
	bits := math.Float64bits(s)
	return bits&dropped == half || bits<<1-1 < minNormal<<1
}

// fma32 returns x·y + z, rounded once.
//
// The product is exact in float64. The sum is rounded to odd: if it is inexact,
// it becomes the neighbour whose last bit is 1. That is never a float32's tie,
// and lies on the same side of each tie as the exact sum.
func fma32(x, y, z float32) float32 {
	product, addend := float64(float64(x)*float64(y)), float64(z)
	sum := product + addend
	rounded := sum - product
	lost := (product - (sum - rounded)) + (addend - rounded) // exact, or NaN if sum is not finite
	if bits := math.Float64bits(sum); bits&1 == 0 && math.Abs(lost) > 0 {
		if (lost > 0) == (sum > 0) {
			bits++
		} else {
			bits--
		}
		sum = math.Float64frombits(bits)
	}
	return float32(sum)
}
