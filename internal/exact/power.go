package exact

// Power returns xʸ for x from 0 to 1 and y >= 0. It takes 0⁰ to be 1.
func Power(x, y float64) float64 {
	if y == 0 || x == 1 {
		return 1
	}
	return Exp(float64(y * Log(x)))
}
