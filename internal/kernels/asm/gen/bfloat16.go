package main

import "math"

// A bfloat16 is the upper half of a float32. A load widens it exactly. A store
// adds 16 random bits to the lower half and then drops that half, which rounds
// up with a probability that keeps the expected value.
//
// The bits are seed + noiseStep·address/2, modulo 2¹⁶, where the address is the
// element's and the seed is the operand's. Op.Seed, in package kernels, chooses a
// seed that cancels the address of the array.

const (
	bfloat16Size = 2
	bfloat16Max  = 0x1.fep127

	// noiseStep is 2¹⁶ over the golden ratio, which spreads the bits of
	// neighbouring elements as evenly as any step can.
	noiseStep = 0x9e37
)

// bfloat16 changes the operand's element type.
func (o *operand) bfloat16() *operand {
	o.size = bfloat16Size
	return o
}

func (o *operand) isBFloat16() bool { return o.size == bfloat16Size }

// storeRounded stores v as a bfloat16. It saturates, so nothing rounds to infinity.
func (o *operand) storeRounded(v value) {
	f := o.f
	if f.size == 8 { // A normal float64 may still be subnormal as a bfloat16.
		v = v.ifLess(f.number(math.Nextafter(0x1p-126, 0)), v.abs())
	}
	v = v.min(f.number(bfloat16Max))
	if !o.nonNegative {
		v = v.max(f.number(-bfloat16Max))
	}
	f.effect(opStoreRounded, o.number, v, f.compute(opNoise, o.number))
}
