package model

import (
	"math"

	"github.com/gradfold/gradfold/internal/exact"
)

// softmax replaces z with the softmax of scale·z. It returns the largest z, and
// the sum of exp(scale·(z − top)) by which it has divided.
func softmax(z []float32, scale float32) (top, total float32) {
	top = z[0] // subtracted, so that no exponential overflows
	for _, v := range z {
		if v > top {
			top = v
		}
	}
	scale *= octave * math.Log2E
	for i, v := range z {
		z[i] = power(float32((v - top) * scale))
	}
	total = sum(z)
	inverse := 1 / total
	for i := range z {
		z[i] *= inverse
	}
	return top, total
}

// The table has this many steps for each doubling.
const (
	octaveBits = 10
	octave     = 1 << octaveBits
)

// powers holds the bits of 2^(k/octave − 1), for k from 0 to octave − 1.
var powers = func() (bits [octave]uint32) {
	for k := range bits {
		bits[k] = math.Float32bits(float32(exact.Exp(float64(float64(k-octave) * (math.Ln2 / octave)))))
	}
	return bits
}()

// power returns 2^(x/octave) for x <= 0, to 3 parts in 10⁷. It reads a table,
// because a series would take a tenth of the whole step.
func power(x float32) float32 {
	// Anything smaller changes no sum, and would lead to subnormal numbers, which many CPUs are slow at.
	const least = -56 * octave
	if x < least {
		x = least
	}
	// Adding 1.5·2²³ rounds to a whole number k, which the sum holds in its last bits.
	const rounder = 0x1.8p23
	shifted := x + rounder
	k := int32(math.Float32bits(shifted) - math.Float32bits(rounder))
	nearest := math.Float32frombits(powers[k&(octave-1)] + uint32(k>>octaveBits+1)<<23) // the octaves go to the exponent
	return nearest * (1 + float32((x-(shifted-rounder))*(math.Ln2/octave)))
}

// softmaxBackward replaces the gradient d of softmax's result p with that of z.
func softmaxBackward(d, p []float32, scale float32) {
	p = p[:len(d)]
	mean := dot(d, p)
	for i, v := range d {
		d[i] = (v - mean) * p[i] * scale
	}
}
