package exact

// Power returns xʸ for x >= 0, to within 2 + 6·|y·ln x| units in the last place.
// It takes 0⁰ to be 1.
func Power(x, y float64) float64 {
	if y == 0 || x == 1 {
		return 1
	}
	return Exp(float64(y * Log(x)))
}
