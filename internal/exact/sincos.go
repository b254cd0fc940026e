package exact

import "math"

// SinCos returns the sine and the cosine of x. For |x| up to 1.6e9 each is within
// 4e-16 of the true value. Beyond that they belong to an angle that is within
// half a unit in the last place of x. Both are NaN unless x is finite.
func SinCos(x float64) (sin, cos float64) {
	if x == 0 {
		return x, 1
	}
	if math.Abs(x) > 1.6e9 {
		x = math.Mod(x, 2*math.Pi)
	}
	// x = k·π/2 + r. The first parts of π/2 are short, so that their products with k are exact.
	const first, second, third = 0x1.921fb4p0, 0x1.4442dp-24, 0x1.846988p-48
	const rest = math.Pi/2 - first - second - third
	k := math.Round(x / (math.Pi / 2))
	r := x - float64(k*first) - float64(k*second) - float64(k*third) - float64(k*rest)
	sin, cos = float64(r*alternatingSeries(r, 18)), alternatingSeries(r, 17)
	switch int64(k) & 3 {
	case 1:
		return cos, -sin
	case 2:
		return -sin, -cos
	case 3:
		return -cos, sin
	}
	return sin, cos
}

// alternatingSeries sums Taylor's series for |x| <= π/4, up to the power last or
// last+1. An even last gives sin(x)/x, and an odd one cos(x).
func alternatingSeries(x, last float64) float64 {
	series := 1.0
	for n := last; n > 0; n -= 2 {
		series = 1 - float64(series*x*x)/(n*(n+1))
	}
	return series
}
