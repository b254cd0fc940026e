// Package exact has the few transcendental functions that gradfold needs, with
// the same bits on every machine. Those of package math are assembly on some
// architectures, and are compiled with fused multiply-adds on others.
package exact

import "math"

// Pow returns xⁿ for n >= 0, by repeated squaring.
func Pow(x float64, n int) float64 {
	result := 1.0
	for ; n > 0; n /= 2 {
		if n%2 == 1 {
			result *= x
		}
		x *= x
	}
	return result
}

// Exp returns eˣ, to within 2 units in the last place.
func Exp(x float64) float64 {
	switch {
	case x < -750:
		return 0
	case x > 710:
		return math.Inf(1)
	}
	// x = k·ln 2 + r. The high part of ln 2 is short, so that k·high is exact.
	const high = 0x1.62e42fep-1
	k := math.Round(x / math.Ln2)
	r := x - float64(k*high) - float64(k*(math.Ln2-high))
	series := 1.0
	for n := 16.0; n > 0; n-- {
		series = 1 + float64(series*r)/n
	}
	return math.Ldexp(series, int(k))
}

// Haversine returns (1 − cos πt)/2 for t from 0 to 1. It is exact at both ends.
func Haversine(t float64) float64 {
	if t > 0.5 {
		return 1 - Haversine(1-t)
	}
	// It is sin² of an angle of at most π/4, for which the series is short.
	x := float64(t * (math.Pi / 2))
	sin := float64(alternatingSeries(x, 18) * x)
	return float64(sin * sin)
}
