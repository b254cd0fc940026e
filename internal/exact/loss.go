package exact

import "math"

// Exp32 returns eˣ for x <= 0, to within a float32's last place. It takes a small
// part of Exp's time, which matters in a softmax. Below e⁻⁸⁷ it returns 0.
func Exp32(x float32) float32 {
	if x < -87 {
		return 0
	}
	// x = k·ln 2 + r. Adding and subtracting 1.5·2⁵² rounds to a whole number,
	// which the sum holds in its last bits.
	const rounder = 0x1.8p52
	shifted := float64(float64(x)*math.Log2E) + rounder
	r := float64(x) - float64((shifted-rounder)*math.Ln2)
	series := 1.0 / 40320
	for _, coefficient := range [...]float64{1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2, 1, 1} {
		series = float64(series*r) + coefficient
	}
	return float32(series * math.Float64frombits((math.Float64bits(shifted)+1023)<<52))
}

// Log returns the natural logarithm of x, with the special cases of [math.Log].
func Log(x float64) float64 {
	if !(x > 0 && x <= math.MaxFloat64) {
		return math.Log(x)
	}
	fraction, exp := math.Frexp(x)
	if fraction < math.Sqrt2/2 {
		fraction, exp = float64(2*fraction), exp-1
	}
	// ln f = 2·(s + s³/3 + s⁵/5 + …) for s = (f−1)/(f+1), which is below 0.18 here.
	s := (fraction - 1) / (fraction + 1)
	square, series := float64(s*s), 0.0
	for n := 21.0; n > 0; n -= 2 {
		series = float64(series*square) + 1/n
	}
	return float64(float64(exp)*math.Ln2) + float64(2*s*series)
}
