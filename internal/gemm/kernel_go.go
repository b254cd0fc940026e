package gemm

import (
	"math"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

// shapeGo has vectors of four float32s or two float64s.
var shapeGo = tileShape{rows: 4, vectors: 4, vectorBytes: 16}

// tilesGo is the micro-kernel in Go. It runs four chains side by side, in registers.
func tilesGo[A Float](t *tiles) {
	width := t.vectors * shapeGo.vectorBytes
	for panel := range t.panels {
		for i := range t.rows {
			a, b := unsafe.Add(t.a, i*t.aRow), unsafe.Add(t.b, panel*t.bPanel)
			c := unsafe.Add(t.c, i*t.cRow+panel*width)
			if t.add == 0 {
				clear(unsafe.Slice((*byte)(c), width))
			}
			for offset := 0; offset < width; {
				b, c := unsafe.Add(b, offset), unsafe.Add(c, offset)
				switch {
				case kernels.Size[A]() == 4:
					chains32(t, a, b, (*[4]float32)(c))
					offset += 16
				case width-offset >= 32:
					chains64(t, a, b, (*[4]float64)(c))
					offset += 32
				default:
					chain64(t, a, b, (*float64)(c))
					offset += 8
				}
			}
		}
	}
}

func chain64(t *tiles, a, b unsafe.Pointer, c *float64) {
	s := *c
	for k := range t.depth {
		s = math.FMA(*(*float64)(unsafe.Add(a, k*t.aStep)), *(*float64)(unsafe.Add(b, k*t.bStep)), s)
	}
	*c = s
}

func chains64(t *tiles, a, b unsafe.Pointer, c *[4]float64) {
	s0, s1, s2, s3, aStep, bStep := c[0], c[1], c[2], c[3], t.aStep, t.bStep
	for k := range t.depth {
		x, y := *(*float64)(unsafe.Add(a, k*aStep)), (*[4]float64)(unsafe.Add(b, k*bStep))
		s0, s1, s2, s3 = math.FMA(x, y[0], s0), math.FMA(x, y[1], s1), math.FMA(x, y[2], s2), math.FMA(x, y[3], s3)
	}
	c[0], c[1], c[2], c[3] = s0, s1, s2, s3
}

// chains32 leaves to fma32 the rare step that plainSteps cannot take.
func chains32(t *tiles, a, b unsafe.Pointer, c *[4]float32) {
	for k := plainSteps(t, 0, a, b, c); k < t.depth; k = plainSteps(t, k+1, a, b, c) {
		x, y := *(*float32)(unsafe.Add(a, k*t.aStep)), (*[4]float32)(unsafe.Add(b, k*t.bStep))
		for j := range c {
			c[j] = fma32(x, y[j], c[j])
		}
	}
}

// plainSteps takes the steps from k on in float64, rounding each to float32. It
// stops at the first for which rounding twice could be wrong, and returns its k.
func plainSteps(t *tiles, k int, a, b unsafe.Pointer, c *[4]float32) int {
	c0, c1, c2, c3, aStep, bStep, depth := c[0], c[1], c[2], c[3], t.aStep, t.bStep, t.depth
	for ; k < depth; k++ {
		x, y := float64(*(*float32)(unsafe.Add(a, k*aStep))), (*[4]float32)(unsafe.Add(b, k*bStep))
		s0 := float64(x*float64(y[0])) + float64(c0)
		s1 := float64(x*float64(y[1])) + float64(c1)
		s2 := float64(x*float64(y[2])) + float64(c2)
		s3 := float64(x*float64(y[3])) + float64(c3)
		if isTie(s0) || isTie(s1) || isTie(s2) || isTie(s3) || isTiny(s0) || isTiny(s1) || isTiny(s2) || isTiny(s3) {
			break
		}
		c0, c1, c2, c3 = float32(s0), float32(s1), float32(s2), float32(s3)
	}
	c[0], c[1], c[2], c[3] = c0, c1, c2, c3
	return k
}

// isTie reports whether s is halfway between two normal float32s: of the 29 bits
// that those lack, only the first is set. Only at such a point can a sum that was
// rounded to s round to another float32 than the exact sum does.
func isTie(s float64) bool { return uint32(math.Float64bits(s))<<3 == 1<<31 }

// isTiny reports whether s is among float32's subnormals, where the halfway points
// have other bits. The subtraction wraps 0 around, as that needs no care.
func isTiny(s float64) bool {
	const minNormal = (1023 - 126) << 52
	return math.Float64bits(s)<<1-1 < minNormal<<1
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
